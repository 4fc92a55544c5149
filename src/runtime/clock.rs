//! Tokio's clock as plain integers, which fit in atomics and are cheap to compare.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The epoch is in the middle of the range, because a paused clock can be behind the clock that set the epoch.
const EPOCH_TICK: u64 = 1 << 62;

/// Longer spans are clamped to this, which is about 36 years. Adding a few spans therefore cannot overflow.
pub(crate) const MAX_NANOS: u64 = 1 << 60;

pub(crate) const MILLISECOND: u64 = 1_000_000;

/// A point on tokio's clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub(crate) u64);

impl Tick {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        Self::of(Instant::now())
    }

    #[inline]
    pub(crate) fn of(now: Instant) -> Self {
        let epoch = *EPOCH;
        match now.checked_duration_since(epoch) {
            Some(since) => Self(EPOCH_TICK + nanos(since)),
            None => Self(EPOCH_TICK - nanos(epoch - now)),
        }
    }

    /// Returns the nanoseconds since `earlier`, or zero if `earlier` is later.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn to_instant(self) -> Instant {
        match self.0.checked_sub(EPOCH_TICK) {
            Some(since) => *EPOCH + Duration::from_nanos(since),
            None => *EPOCH - Duration::from_nanos(EPOCH_TICK - self.0),
        }
    }
}

impl Add<u64> for Tick {
    type Output = Self;

    #[inline]
    fn add(self, nanos: u64) -> Self {
        Self(self.0 + nanos.min(MAX_NANOS))
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    if duration.as_secs() > MAX_NANOS / 1_000_000_000 {
        return MAX_NANOS;
    }
    duration.as_secs() * 1_000_000_000 + u64::from(duration.subsec_nanos())
}
