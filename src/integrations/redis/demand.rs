//! Estimates how many calls to lease in advance.

use crate::layers::limit::rate_limit::log::Rate;
use crate::runtime::clock::Tick;

/// A lease asks for about as many calls as arrived within this many nanoseconds.
const DEMAND_SPAN: u64 = 100_000_000;

/// A lease takes at most a fiftieth of the quota in advance, so that little of the quota is held unused.
const MAX_BATCH_DIVISOR: u64 = 50;

/// Counts the calls in the current span and in the one before it.
#[derive(Debug, Default)]
pub(super) struct Demand {
    span: u64,
    current: u64,
    previous: u64,
}

impl Demand {
    pub(super) fn count(&mut self, now: Tick) {
        self.advance(now).current += 1;
    }

    fn advance(&mut self, now: Tick) -> &mut Self {
        let span = now.0 / DEMAND_SPAN;
        if span > self.span {
            *self = Self { span, current: 0, previous: if span == self.span + 1 { self.current } else { 0 } };
        }
        self
    }

    /// Returns how many calls to lease in advance. That is zero for a key that is seldom called.
    pub(super) fn batch(&mut self, now: Tick, rate: Rate) -> u64 {
        let Self { current, previous, .. } = *self.advance(now);
        current.max(previous).saturating_sub(1).min(rate.limit() / MAX_BATCH_DIVISOR)
    }
}
