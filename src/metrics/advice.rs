//! What a command would set, from what it has seen. Nothing here changes a setting.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Counts, Latency};
use crate::outcome::Outcome;

/// Fewer say too little of the slowest.
const MIN_ANSWERS: u64 = 100;
/// A busy machine or one lost packet can add as much to any call.
const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MIN_LIMIT: u64 = 10;

/// A suggested value or a warning about a timeout. It prints as sentences that give the reasoning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// A timeout that would leave room for the answers so far.
    #[non_exhaustive]
    Timeout {
        /// Twice `slowest`, rounded up, and at least 100 ms.
        suggested: Duration,
        /// The time that 99.9% of the answers stayed within.
        slowest: Duration,
        /// How many answers there were.
        answers: u64,
        /// How many calls timed out. Nobody knows how long those would have taken.
        timeouts: u64,
    },
    /// A concurrency limit that would leave room for the traffic so far.
    #[non_exhaustive]
    Limit {
        /// Twice `peak`, and at least 10.
        suggested: u64,
        /// The most calls that were in flight while the service was answering.
        peak: u64,
        /// How many calls a limit or a pool turned away, which kept the peak down.
        rejections: u64,
    },
    /// Callers give up before the timeout, so it does not fire.
    #[non_exhaustive]
    CallersLeaveFirst {
        /// The timeout.
        timeout: Duration,
        /// How many callers have given up since it last fired.
        callers: u64,
        /// The longest that one of them waited.
        longest_wait: Duration,
    },
    /// The timeout is longer than one around it, which fires first.
    #[non_exhaustive]
    EnclosingIsShorter {
        /// The timeout.
        timeout: Duration,
        /// The timeout around it.
        enclosing: Duration,
        /// The command that has that one.
        command: Arc<str>,
    },
}

impl Advice {
    /// Whether this is a flaw in the present settings, and not only a suggestion.
    #[must_use]
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::CallersLeaveFirst { .. } | Self::EnclosingIsShorter { .. })
    }

    /// A timeout and a limit, once there have been enough answers.
    pub(crate) fn suggest(answered: &Latency, peak: u64, counts: &Counts) -> Vec<Self> {
        let answers = answered.count();
        let Some(slowest) = answered.percentile(99.9).filter(|_| answers >= MIN_ANSWERS) else { return Vec::new() };
        let (slowest, timeouts) = (rounded_up(slowest), counts[Outcome::Timeout]);
        let rejections = counts[Outcome::SemaphoreFull] + counts[Outcome::PoolFull];
        vec![
            Self::Timeout { suggested: rounded_up(slowest * 2).max(MIN_TIMEOUT), slowest, answers, timeouts },
            Self::Limit { suggested: (peak * 2).max(MIN_LIMIT), peak, rejections },
        ]
    }
}

/// To two digits, since no more of a measured time would be the same again.
pub(crate) fn rounded_up(time: Duration) -> Duration {
    let nanos = crate::runtime::clock::nanos(time);
    Duration::from_nanos(nanos.next_multiple_of(10_u64.pow(nanos.max(10).ilog10() - 1)))
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout { suggested, slowest, answers, timeouts } => {
                let rule = if *slowest * 2 < MIN_TIMEOUT { "the least that is suggested" } else { "about twice that" };
                write!(f, "99.9% of {answers} answers came within {slowest:?}. A timeout of {suggested:?} is {rule}.")?;
                if *timeouts > 0 {
                    write!(f, " This leaves out the {timeouts} that timed out.")?;
                }
                Ok(())
            }
            Self::Limit { suggested, peak, rejections } => {
                let rule = if peak * 2 < MIN_LIMIT { "the least that is suggested" } else { "twice that" };
                write!(f, "Calls in flight peaked at {peak} while the service was answering.")?;
                write!(f, " A limit of {suggested} is {rule}.")?;
                if *rejections > 0 {
                    write!(f, " Demand may be higher, since {rejections} found no room.")?;
                }
                Ok(())
            }
            Self::CallersLeaveFirst { timeout, callers, longest_wait } => write!(
                f,
                "Callers do not wait for the timeout of {timeout:?}: {callers} gave up, all within {longest_wait:?}."
            ),
            Self::EnclosingIsShorter { timeout, enclosing, command } => write!(
                f,
                "The timeout of {timeout:?} is longer than the {enclosing:?} that {command:?} allows around it."
            ),
        }
    }
}
