//! Whether a failed attempt is followed by another, and after how long.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use crate::error::{Error, ErrorKind};
use crate::runtime::{backoff, clock};
use crate::settings::{Arg, Setting, Tuning};

type Filter = Arc<dyn Fn(&Error) -> bool + Send + Sync>;

/// The arguments of one retry layer.
#[derive(Clone, Default)]
pub(super) struct RetryConfig {
    pub(super) max_attempts: Arg,
    pub(super) backoff: Arg,
    pub(super) max_backoff: Arg,
    pub(super) jitter: Arg,
    pub(super) only_if: Option<Filter>,
}

impl RetryConfig {
    /// Whether there may be another attempt after this many retries.
    pub(super) fn allows(&self, retries: u32, tuning: &Tuning) -> bool {
        tuning.is(Setting::RetryEnabled, Arg::NONE)
            && u64::from(retries) + 1 < tuning.get(Setting::RetryMaxAttempts, self.max_attempts)
    }

    /// The nanoseconds until the next attempt, or `None` if the call is not retried.
    pub(super) fn wait(&self, retries: u32, cause: &Error, pushback: Option<Duration>, tuning: &Tuning) -> Option<u64> {
        // Another command's rejection arrives as a failure of this command, so look at the whole chain.
        let mut causes = iter::successors(Some(cause as &dyn StdError), |&error| error.source())
            .filter_map(<dyn StdError>::downcast_ref::<Error>);
        if !self.allows(retries, tuning)
            || causes.clone().any(|cause| cause.kind() == ErrorKind::CircuitOpen)
            || self.only_if.as_ref().is_some_and(|only_if| !only_if(cause))
        {
            return None;
        }
        let cap = tuning.get(Setting::RetryMaxBackoff, self.max_backoff);
        let asked = causes.find_map(Error::retry_after).or(pushback).unwrap_or_default();
        let jitter = if tuning.is(Setting::RetryJitter, self.jitter) { fastrand::f64() } else { 0.0 };
        let own = backoff::doubled(tuning.get(Setting::RetryBackoff, self.backoff), retries, cap, jitter);
        // Callers that were all asked for the same wait must not all come back in the same instant.
        let spread = |asked: u64| asked + ((asked / 4) as f64 * jitter) as u64;
        (asked <= Duration::from_nanos(cap)).then(|| own.max(spread(clock::nanos(asked))))
    }
}

impl fmt::Debug for RetryConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryConfig").field("max_attempts", &self.max_attempts).finish_non_exhaustive()
    }
}
