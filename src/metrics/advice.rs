//! Suggests settings from a command's observed traffic. Nothing here changes a setting.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Counts, Latency};
use crate::outcome::Outcome;

/// With fewer answers than this, too little is known about the slowest ones.
const MIN_ANSWERS: u64 = 100;
/// The shortest timeout to suggest. A busy machine or one lost packet can add this much to any call.
const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MIN_LIMIT: u64 = 10;

/// A suggested value for a setting, or a warning about a timeout. It prints as sentences that give the reasoning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// A suggested timeout, which leaves a margin above the latency so far.
    #[non_exhaustive]
    Timeout {
        /// Twice `slowest`, rounded up, and at least 100 ms.
        suggested: Duration,
        /// The 99.9th percentile of the answers' latency.
        slowest: Duration,
        /// How many answers there were.
        answers: u64,
        /// How many calls timed out. They are not part of `slowest`, because their true latency is unknown.
        timeouts: u64,
    },
    /// A suggested concurrency limit, which leaves a margin above the traffic so far.
    #[non_exhaustive]
    Limit {
        /// Twice `peak`, and at least 10.
        suggested: u64,
        /// The most calls that were in flight while the service was answering.
        peak: u64,
        /// How many calls a limit or a pool rejected. If there were any, demand may be higher than `peak`.
        rejections: u64,
    },
    /// Callers give up before the timeout, so it does not fire.
    #[non_exhaustive]
    CallersLeaveFirst {
        /// The timeout.
        timeout: Duration,
        /// How many callers have given up since the timeout last fired.
        callers: u64,
        /// The longest that one of them waited.
        longest_wait: Duration,
    },
    /// The timeout is longer than an enclosing timeout, which fires first.
    #[non_exhaustive]
    EnclosingIsShorter {
        /// The timeout.
        timeout: Duration,
        /// The enclosing timeout.
        enclosing: Duration,
        /// The command that the enclosing timeout belongs to.
        command: Arc<str>,
    },
}

impl Advice {
    /// Returns whether this is a problem with the current settings, and not only a suggestion.
    #[must_use]
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::CallersLeaveFirst { .. } | Self::EnclosingIsShorter { .. })
    }

    /// Suggests a timeout and a limit, or nothing if there have been too few answers.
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

/// Rounds up to two significant digits. Further digits of a measured time are noise.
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
