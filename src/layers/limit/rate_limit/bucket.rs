//! A token bucket that is given its rate on each call, so that a new rate takes hold at once.

use crate::runtime::clock::{MAX_NANOS, Tick};

#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub(super) calls: u64,
    /// In nanoseconds.
    pub(super) period: u64,
    pub(super) burst: u64,
}

#[derive(Debug, Default)]
pub(super) struct Bucket {
    /// The calls made and not yet earned again, times `period`. Each nanosecond takes `calls` off, exactly.
    owed: u128,
    period: u64,
    at: Tick,
}

impl Bucket {
    /// Counts a call if that leaves at most `allowed` owed, or says how many nanoseconds it is too early.
    pub(super) fn take(&mut self, now: Tick, rate: Rate, allowed: u64) -> Result<(), u64> {
        let [calls, period, burst, allowed] = [rate.calls, rate.period, rate.burst, allowed].map(u128::from);
        if self.period != rate.period {
            let old = u128::from(std::mem::replace(&mut self.period, rate.period)).max(1);
            self.owed = self.owed / old * period + self.owed % old * period / old;
        }
        self.owed = self.owed.min(burst * period).saturating_sub(u128::from(now.since(self.at)) * calls);
        self.at = self.at.max(now);
        match (self.owed + period).saturating_sub(allowed * period) {
            0 => {
                self.owed += period;
                Ok(())
            }
            excess => Err(excess.div_ceil(calls).min(MAX_NANOS.into()) as u64),
        }
    }
}
