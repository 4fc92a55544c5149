//! Lets a rate limit stop a keyed layer from evicting a command whose spent quota still matters.

use crate::runtime::clock::Tick;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// The time until which a command must not be evicted, even if it is idle. It is stored as an extension of the
/// command's state.
#[derive(Debug, Default)]
pub(crate) struct Retention(AtomicU64);

impl Retention {
    #[inline]
    pub(crate) fn extend(&self, until: Tick) {
        self.0.fetch_max(until.0, Relaxed);
    }

    pub(crate) fn is_retained(&self, now: Tick) -> bool {
        now.0 < self.0.load(Relaxed)
    }
}
