//! The layers that reject calls over a limit, and the code that they share.

pub mod adaptive;
mod permit;
pub mod priority;
pub mod rate_limit;
pub mod semaphore;
mod step;
mod streams;
mod turn;
mod yielding;

pub(crate) use self::permit::TryAcquire;
pub(crate) use self::step::PermitStep;
pub(crate) use self::yielding::{Arrival, YieldStep};
