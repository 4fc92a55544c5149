//! Why a circuit opened.

use std::fmt;
use std::time::Duration;

use super::{Health, LatestError};

/// Why a circuit opened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opening {
    /// The rule that fired.
    pub rule: Rule,
    /// The command's latest error at that moment, if errors opened the circuit.
    pub latest_error: Option<LatestError>,
}

/// A rule that opens a circuit, with the figures that made it fire. It prints as "30 of 32 calls timed out, …".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The share of errors reached `breaker.error_percent`.
    #[non_exhaustive]
    ErrorPercent {
        /// The counts that the rule was applied to.
        health: Health,
        /// The threshold.
        percent: u64,
    },
    /// The share of slow calls reached `breaker.slow_percent`.
    #[non_exhaustive]
    SlowCalls {
        /// The counts that the rule was applied to.
        health: Health,
        /// The latency at which a call counts as slow.
        slow_call: Duration,
        /// The threshold.
        percent: u64,
    },
    /// Too many errors came in a row: `breaker.consecutive_failures`, or `breaker.min_calls` when there is little
    /// traffic.
    #[non_exhaustive]
    ErrorsInARow {
        /// The counts of the errors in that run.
        health: Health,
    },
    /// A probe failed, or was slow.
    FailedProbe,
    /// Somebody called [`Circuit::trip`](crate::command::Circuit::trip).
    Tripped,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ErrorPercent { health, percent } => {
                let Health { errors, calls, .. } = health;
                write!(
                    f,
                    "{errors} of {} {}, and the threshold is {percent}%",
                    count_of_calls(calls),
                    describe_errors(health)
                )
            }
            Self::SlowCalls { health: Health { slow, calls, .. }, slow_call, percent } => {
                let calls = count_of_calls(calls);
                write!(f, "{slow} of {calls} took {slow_call:?} or longer, and the threshold is {percent}%")
            }
            Self::ErrorsInARow { health } => {
                write!(f, "{} in a row {}", count_of_calls(health.errors), describe_errors(health))
            }
            Self::FailedProbe => f.write_str("a probe did not pass"),
            Self::Tripped => f.write_str("it was tripped by hand"),
        }
    }
}

fn count_of_calls(calls: u64) -> String {
    format!("{calls} call{}", if calls == 1 { "" } else { "s" })
}

/// Describes the errors, such as "timed out". If there are several kinds, each gets its count.
fn describe_errors(Health { errors, timeouts, rejections, .. }: Health) -> String {
    let failures = errors.saturating_sub(timeouts + rejections);
    let mut kinds = vec![(failures, "failed"), (timeouts, "timed out"), (rejections, "found no room")];
    kinds.retain(|(count, _)| *count > 0);
    match kinds[..] {
        [] => "failed".into(),
        [(_, verb)] => verb.into(),
        _ => kinds.iter().map(|(count, verb)| format!("{verb} ({count})")).collect::<Vec<_>>().join(" or "),
    }
}
