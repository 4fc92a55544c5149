use std::collections::VecDeque;

use crate::metrics::{Health, Sample};

/// The latest calls, for the rules that look at a number of calls instead of a span of time.
#[derive(Debug, Default)]
pub(super) struct RecentCalls {
    /// The totals before each call. Subtracting an entry from `totals` gives the health since that call.
    before: VecDeque<Health>,
    totals: Health,
    /// The errors since the latest success.
    pub(super) in_a_row: Health,
}

impl RecentCalls {
    pub(super) fn push(&mut self, sample: &Sample, keep: u64) {
        self.in_a_row = if sample.error { self.in_a_row.with(sample) } else { Health::default() };
        self.before.push_back(self.totals);
        self.before.drain(..self.before.len().saturating_sub(keep as usize));
        self.totals = self.totals.with(sample);
    }

    /// Returns the health of the last `calls` calls, or of all that are kept if there are fewer.
    pub(super) fn health(&self, calls: u64) -> Health {
        let first = self.before.len().saturating_sub(calls as usize);
        self.before.get(first).map_or_else(Health::default, |before| self.totals.since(*before))
    }
}
