use crate::settings::Tuning;
use crate::sync::atomic::{AtomicU64, Ordering};

/// A count of calls that each caller checks against its own limit.
///
/// It is written on every call, so it has a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct Permits {
    taken: AtomicU64,
}

impl Permits {
    #[inline]
    pub(crate) fn try_take(&self, limit: u64) -> bool {
        self.taken
            .fetch_update(Ordering::Acquire, Ordering::Relaxed, |taken| (taken < limit).then_some(taken + 1))
            .is_ok()
    }

    #[inline]
    pub(crate) fn give_back(&self) {
        self.taken.fetch_sub(1, Ordering::Release);
    }

    pub(crate) fn waiting(&self) -> u64 {
        0
    }

    pub(crate) fn adaptive_limit(&self, _: &Tuning) -> Option<u64> {
        None
    }

    #[inline]
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Ordering::Relaxed)
    }
}
