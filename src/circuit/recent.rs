use std::collections::VecDeque;

use crate::metrics::{Health, Sample};

/// The latest calls in order, for terms that count calls and not time.
#[derive(Debug, Default)]
pub(super) struct Recent {
    /// Whether each call was an error, and whether it was slow.
    calls: VecDeque<(bool, bool)>,
    pub(super) health: Health,
    pub(super) errors_in_a_row: u64,
}

impl Recent {
    pub(super) fn push(&mut self, sample: &Sample, keep: u64) {
        self.errors_in_a_row = if sample.error { self.errors_in_a_row + 1 } else { 0 };
        if keep > 0 {
            self.calls.push_back((sample.error, sample.slow));
            self.health.calls += 1;
            self.health.errors += u64::from(sample.error);
            self.health.slow += u64::from(sample.slow);
        }
        while self.health.calls > keep
            && let Some((error, slow)) = self.calls.pop_front()
        {
            self.health.calls -= 1;
            self.health.errors -= u64::from(error);
            self.health.slow -= u64::from(slow);
        }
    }
}
