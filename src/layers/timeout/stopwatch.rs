//! Tells a call that blocked its thread past the deadline from one that was only polled late.
//!
//! That takes the time on both sides of each `call` and poll. The coarse clock gives it at a fraction of
//! the precise one's cost, and the precise one is read only when the coarse one has moved.

use crate::runtime::clock::Tick;

pub(super) struct Stopwatch(coarsetime::Instant);

impl Stopwatch {
    #[inline]
    pub(super) fn start() -> Self {
        Self(coarsetime::Instant::now_without_cache_update())
    }

    /// Whether the thread has been busy since `start`, right through the deadline or for as long as the timeout.
    #[inline]
    pub(super) fn blocked_past(self, deadline: Tick, started: Tick) -> bool {
        let now = coarsetime::Instant::now_without_cache_update();
        now != self.0 && overran(now.duration_since(self.0).as_nanos(), deadline, deadline.since(started))
    }
}

#[cold]
fn overran(busy: u64, deadline: Tick, length: u64) -> bool {
    /// How far the coarse clock can be off.
    const COARSE_TICK: u64 = 10_000_000;
    let late = Tick::now().since(deadline);
    late > 0 && (late <= busy + COARSE_TICK.min(busy / 2) || busy >= length + COARSE_TICK) && !is_paused()
}

/// Real time says nothing of a deadline on a paused clock.
#[allow(clippy::disallowed_methods, reason = "this compares the two clocks")]
fn is_paused() -> bool {
    let (before, real) = (Tick::now(), std::time::Instant::now());
    while std::time::Instant::now() == real {}
    Tick::now() == before
}
