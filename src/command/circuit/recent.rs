use std::collections::VecDeque;

use crate::metrics::{Health, Sample};

/// The latest calls in order, for terms that count calls and not time.
#[derive(Debug, Default)]
pub(super) struct Recent {
    /// The totals before each call, so that a window of any length is one subtraction.
    before: VecDeque<Health>,
    totals: Health,
    /// The errors since the latest success.
    pub(super) in_a_row: Health,
}

impl Recent {
    pub(super) fn push(&mut self, sample: &Sample, keep: u64) {
        self.in_a_row = if sample.error { self.in_a_row.with(sample) } else { Health::default() };
        self.before.push_back(self.totals);
        self.before.drain(..self.before.len().saturating_sub(keep as usize));
        self.totals = self.totals.with(sample);
    }

    /// The health of at most this many latest calls.
    pub(super) fn health(&self, calls: u64) -> Health {
        let first = self.before.len().saturating_sub(calls as usize);
        self.before.get(first).map_or_else(Health::default, |before| self.totals.since(*before))
    }
}
