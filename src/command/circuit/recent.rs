use std::collections::VecDeque;

use crate::metrics::{Health, Sample};

/// The latest calls in order, for terms that count calls and not time.
#[derive(Debug, Default)]
pub(super) struct Recent {
    /// The totals of errors and of slow calls before each call, so that a window of any length is one subtraction.
    before: VecDeque<(u64, u64)>,
    errors: u64,
    slow: u64,
    pub(super) errors_in_a_row: u64,
}

impl Recent {
    pub(super) fn push(&mut self, sample: &Sample, keep: u64) {
        self.errors_in_a_row = if sample.error { self.errors_in_a_row + 1 } else { 0 };
        self.before.push_back((self.errors, self.slow));
        self.before.drain(..self.before.len().saturating_sub(keep as usize));
        self.errors += u64::from(sample.error);
        self.slow += u64::from(sample.slow);
    }

    /// The health of at most this many latest calls.
    pub(super) fn health(&self, calls: u64) -> Health {
        let calls = self.before.len().min(calls as usize);
        self.before.get(self.before.len() - calls).map_or_else(Health::default, |(errors, slow)| Health {
            calls: calls as u64,
            errors: self.errors - errors,
            slow: self.slow - slow,
        })
    }
}
