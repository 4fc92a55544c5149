//! Time and synchronisation, as the rest of the crate uses them.

pub(crate) mod backoff;
pub(crate) mod clock;
pub(crate) mod sync;
pub(crate) mod timer;
