//! The calls that still count against a rate. Each method takes the rate, so a new rate applies at once.

use smallvec::SmallVec;

use crate::runtime::clock::{MAX_NANOS, Tick};

/// Calls that are less than `period / SLICES` apart can share a run, which bounds a log's length.
const SLICES: u64 = 60;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    pub(crate) calls: u64,
    /// In nanoseconds.
    pub(crate) period: u64,
    /// The size of the token bucket, or zero for a sliding window.
    pub(crate) burst: u64,
}

impl Rate {
    /// The most calls that can start at once.
    #[inline]
    pub(crate) fn limit(self) -> u64 {
        if self.burst == 0 { self.calls } else { self.burst }
    }

    /// The longest that a call can count, in nanoseconds.
    #[inline]
    pub(crate) fn memory(self) -> u64 {
        if self.burst == 0 { self.period } else { self.time_to_earn(u128::from(self.burst) * u128::from(self.period)) }
    }

    /// `owed` is in calls times `period`, so that each nanosecond takes exactly `calls` off it.
    pub(crate) fn time_to_earn(self, owed: u128) -> u64 {
        owed.div_ceil(self.calls.into()).min(MAX_NANOS.into()) as u64
    }
}

/// Consecutive calls that all count as made at the time of the last. It is packed, so that two runs need no allocation.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Run {
    at: Tick,
    /// The calls in this run and all before it.
    total: u32,
}

/// For a window, the runs of the last period, oldest first. For a bucket, one run: what was owed at its time.
///
/// No run is empty, so a log stays valid when its rate changes from a window to a bucket or back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log(SmallVec<[Run; 2]>);

impl Log {
    /// Counts a call if `allowed` has room for it and for the calls `ahead` of it. Otherwise returns the nanoseconds
    /// until there is room.
    #[inline]
    pub(crate) fn take(&mut self, now: Tick, rate: Rate, allowed: u64, ahead: u64) -> Result<(), u64> {
        if rate.burst > 0 {
            return self.take_token(now, rate, allowed, ahead);
        }
        self.check(now, rate.period, allowed, ahead)?;
        self.record(now, 1, rate.period);
        Ok(())
    }

    /// Returns what `take` would return for a window, but counts no call.
    #[inline]
    pub(crate) fn check(&mut self, now: Tick, period: u64, allowed: u64, ahead: u64) -> Result<(), u64> {
        self.expire(now, period);
        if self.total() + ahead < allowed { Ok(()) } else { Err(self.time_to_room(now, period, allowed, ahead)) }
    }

    /// Refunds a call that was counted at this time, if it still counts.
    pub(crate) fn refund(&mut self, at: Tick, rate: Rate) {
        if rate.burst > 0 {
            if let Some(&run) = self.0.last().filter(|run| { run.at } <= at) {
                self.replace(Run { total: run.total - 1, ..run });
            }
            return;
        }
        let index = self.0.partition_point(|run| { run.at } < at);
        let before = index.checked_sub(1).map_or(0, |index| self.0[index].total);
        // A call's run is less than a slice later than the call. A later run does not hold this call.
        if self.0.get(index).is_some_and(|run| run.at.since(at) <= rate.period / SLICES) {
            self.0[index..].iter_mut().for_each(|run| run.total -= 1);
            if self.0[index].total == before {
                self.0.remove(index);
            }
        }
    }

    /// Whether no call counts any more, so that the log can be discarded.
    #[inline]
    pub(crate) fn is_idle(&self, now: Tick, rate: Rate) -> bool {
        match rate.burst {
            0 => self.0.last().is_none_or(|run| now.since(run.at) >= rate.period),
            _ => self.owed(now, rate) == 0,
        }
    }

    #[inline]
    pub(crate) fn total(&self) -> u64 {
        self.0.last().map_or(0, |run| run.total.into())
    }

    /// The time and the number of calls of each run.
    #[cfg(feature = "redis")]
    pub(crate) fn runs(&self) -> impl Iterator<Item = (Tick, u32)> {
        self.0.iter().scan(0, |before, run| Some((run.at, run.total - std::mem::replace(before, run.total))))
    }

    #[inline]
    pub(crate) fn expire(&mut self, now: Tick, period: u64) {
        let expired = self.0.iter().take_while(|run| now.since(run.at) >= period).count();
        if expired > 0 {
            let calls = self.0[expired - 1].total;
            self.0.drain(..expired);
            self.0.iter_mut().for_each(|run| run.total -= calls);
        }
    }

    #[inline]
    pub(crate) fn record(&mut self, now: Tick, calls: u32, period: u64) {
        let total = (self.total() as u32).saturating_add(calls);
        match &mut *self.0 {
            // Another thread may have read the clock later and still come first.
            [.., last] if now <= { last.at } => last.total = total,
            [.., before, last] if now.since(before.at) < period / SLICES => *last = Run { at: now, total },
            _ => self.0.push(Run { at: now, total }),
        }
    }

    /// Each group of `allowed` calls ahead takes a whole period. The remaining calls wait for the oldest runs to
    /// expire.
    fn time_to_room(&self, now: Tick, period: u64, allowed: u64, ahead: u64) -> u64 {
        let excess = (self.total() + ahead % allowed + 1).saturating_sub(allowed);
        let run = self.0.iter().find(|run| excess > 0 && u64::from(run.total) >= excess);
        let expiry = run.map_or(0, |run| (run.at + period).since(now));
        (ahead / allowed).saturating_mul(period).saturating_add(expiry).min(MAX_NANOS)
    }

    fn replace(&mut self, run: Run) {
        self.0.clear();
        self.0.extend((run.total > 0).then_some(run));
    }

    fn owed(&self, now: Tick, rate: Rate) -> u128 {
        let earned = self.0.last().map_or(0, |run| u128::from(now.since(run.at)) * u128::from(rate.calls));
        (u128::from(self.total()) * u128::from(rate.period)).saturating_sub(earned)
    }

    fn take_token(&mut self, now: Tick, rate: Rate, allowed: u64, ahead: u64) -> Result<(), u64> {
        let period = u128::from(rate.period);
        let (owed, most) = (self.owed(now, rate), u128::from(rate.burst) * period);
        let mut run = match self.0.last() {
            // This happens only after the rate has changed.
            _ if owed > most => Run { at: now, total: rate.burst as u32 },
            // Whole periods are taken off, which keeps the count small and loses no fraction.
            Some(run) if owed > 0 => {
                let periods = now.since(run.at) / rate.period;
                Run { at: run.at + periods * rate.period, total: run.total - (periods * rate.calls) as u32 }
            }
            _ => Run { at: now, total: 0 },
        };
        let excess = (owed.min(most) + u128::from(ahead + 1) * period).saturating_sub(u128::from(allowed) * period);
        run.total = run.total.saturating_add((excess == 0).into());
        self.replace(run);
        if excess == 0 { Ok(()) } else { Err(rate.time_to_earn(excess)) }
    }
}
