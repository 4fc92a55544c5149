use std::fmt;
use std::ops::Index;

use super::Sample;
use crate::outcome::{Action, Outcome};

pub(super) const OUTCOMES: usize = Outcome::ALL.len();
pub(super) const COUNTS: usize = OUTCOMES + Action::ALL.len();

/// How often each [`Outcome`] and [`Action`] happened. Index it with either.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Counts(pub(super) [u64; COUNTS]);

impl Counts {
    /// Returns the number of calls that ended, which is the sum of all outcomes.
    #[must_use]
    pub fn calls(&self) -> u64 {
        self.0[..OUTCOMES].iter().sum()
    }

    /// Returns each outcome that happened at least once, with its count.
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, u64)> {
        Outcome::ALL.iter().map(|&outcome| (outcome, self[outcome])).filter(|(_, count)| *count > 0)
    }

    /// Returns each action that happened at least once, with its count.
    pub fn actions(&self) -> impl Iterator<Item = (Action, u64)> {
        Action::ALL.iter().map(|&action| (action, self[action])).filter(|(_, count)| *count > 0)
    }
}

impl Index<Outcome> for Counts {
    type Output = u64;

    fn index(&self, outcome: Outcome) -> &u64 {
        &self.0[outcome as usize]
    }
}

impl Index<Action> for Counts {
    type Output = u64;

    fn index(&self, action: Action) -> &u64 {
        &self.0[OUTCOMES + action as usize]
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.outcomes()).entries(self.actions()).finish()
    }
}

/// The counts from which the breaker decides. They cover the calls in the window that show whether the service is
/// healthy.
///
/// The counts are reset when the circuit closes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// Successes and errors.
    pub calls: u64,
    /// Failures and timeouts, and also rejections if the command counts them as errors.
    pub errors: u64,
    /// The errors that are timeouts.
    pub timeouts: u64,
    /// The errors that are rejections.
    pub rejections: u64,
    /// Calls that took `breaker.slow_call` or longer.
    pub slow: u64,
}

impl Health {
    /// Returns these counts with one more call added.
    pub(crate) fn with(self, sample: &Sample) -> Self {
        Self {
            calls: self.calls + 1,
            errors: self.errors + u64::from(sample.error),
            timeouts: self.timeouts + u64::from(sample.error && sample.outcome == Outcome::Timeout),
            rejections: self.rejections + u64::from(sample.error && !sample.outcome.is_fault()),
            slow: self.slow + u64::from(sample.slow),
        }
    }

    /// Returns these counts minus an earlier total.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls - earlier.calls,
            errors: self.errors - earlier.errors,
            timeouts: self.timeouts - earlier.timeouts,
            rejections: self.rejections - earlier.rejections,
            slow: self.slow - earlier.slow,
        }
    }

    /// Returns the percentage of calls that were errors, rounded down, or zero if there were no calls.
    #[must_use]
    pub fn error_percent(&self) -> u64 {
        (self.errors * 100).checked_div(self.calls).unwrap_or(0)
    }

    /// Returns the percentage of calls that were slow, rounded down, or zero if there were no calls.
    #[must_use]
    pub fn slow_percent(&self) -> u64 {
        (self.slow * 100).checked_div(self.calls).unwrap_or(0)
    }
}
