//! How many calls to lease ahead of need.

use crate::layers::limit::rate_limit::log::Rate;
use crate::runtime::clock::Tick;

/// A lease asks for as many calls as were asked for in about this many nanoseconds.
const DEMAND_SPAN: u64 = 100_000_000;

/// A lease holds at most this part of a quota in advance, so that little lies idle.
const MAX_BATCH_PART: u64 = 50;

/// Counts the calls in the current span and in the one before it.
#[derive(Debug, Default)]
pub(super) struct Demand {
    span: u64,
    current: u64,
    previous: u64,
}

impl Demand {
    pub(super) fn count(&mut self, now: Tick) {
        self.at(now).current += 1;
    }

    fn at(&mut self, now: Tick) -> &mut Self {
        let span = now.0 / DEMAND_SPAN;
        if span > self.span {
            *self = Self { span, current: 0, previous: if span == self.span + 1 { self.current } else { 0 } };
        }
        self
    }

    /// The calls to lease ahead of need. A key that is called now and then gets none.
    pub(super) fn batch(&mut self, now: Tick, rate: Rate) -> u64 {
        let Self { current, previous, .. } = *self.at(now);
        current.max(previous).saturating_sub(1).min(rate.limit() / MAX_BATCH_PART)
    }
}
