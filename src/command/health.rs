//! Tracks how promptly a command's service answers, in order to judge calls that were cut short.
//!
//! Unlike the rolling window, this state does not expire while the command is idle.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::settings::{Arg, Setting, Tuning};

/// A shorter wait than this is never overdue by default.
const MIN_OVERDUE: u64 = 100 * MILLISECOND;

/// The timeouts that apply to a call, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) own: Option<u64>,
    /// The timeout of an enclosing command in this process. A remote caller's is ignored, since it can be arbitrarily
    /// short.
    pub(crate) enclosing: Option<u64>,
}

/// All threads share these fields, so a success writes a field only if its value has changed enough to matter.
#[derive(Default)]
pub(crate) struct Responsiveness {
    /// When the latest successful call reached the service.
    last_success: AtomicU64,
    /// The longest latency of recent successes, which decays with each success. Zero before the first success.
    slowest: AtomicU64,
    is_timing_out: AtomicBool,
}

impl Responsiveness {
    #[inline]
    pub(super) fn record(&self, sample: &Sample) {
        let is_timeout = match sample.outcome {
            Outcome::Success => false,
            Outcome::Timeout if sample.error => true,
            _ => return,
        };
        if self.is_timing_out() != is_timeout {
            self.is_timing_out.store(is_timeout, Relaxed);
        }
        if is_timeout {
            return;
        }
        // Add one nanosecond if the call took any time, so that it counts as later than calls that started on the same
        // tick.
        let reached = sample.at.0 - sample.waited.saturating_sub(1);
        if reached >= self.last_success.load(Relaxed) + MILLISECOND {
            self.last_success.fetch_max(reached, Relaxed);
        }
        let before = self.slowest.load(Relaxed);
        let slowest = sample.waited.max(before - before / 8).max(MIN_OVERDUE / 2);
        if slowest != before {
            self.slowest.store(slowest, Relaxed);
        }
    }

    /// Returns whether a call has timed out since the latest success.
    #[inline]
    pub(crate) fn is_timing_out(&self) -> bool {
        self.is_timing_out.load(Relaxed)
    }

    /// Returns whether a call that reached the service after `since` has succeeded. Earlier calls do not count, because
    /// they can still succeed after the service has begun to hang.
    pub(crate) fn has_succeeded_since(&self, since: Tick) -> bool {
        self.last_success.load(Relaxed) > since.0
    }

    /// Returns whether the service has kept a call waiting abnormally long.
    pub(crate) fn is_overdue(&self, since: Tick, waited: u64, timeouts: Timeouts, tuning: &Tuning) -> bool {
        if let abandoned_after @ 1.. = tuning.get(Setting::HealthAbandonedAfter, Arg::NONE) {
            return waited >= abandoned_after;
        }
        let threshold = match (self.slowest.load(Relaxed), timeouts.own) {
            (0, own) => {
                let own = own.unwrap_or_else(|| tuning.get(Setting::TimeoutDuration, Arg::NONE));
                own.min(timeouts.enclosing.unwrap_or(own)) / 2
            }
            // For a slow service, twice its latency can exceed the timeout, and no call would ever be overdue.
            (slowest, Some(timeout)) if slowest < timeout => (slowest * 2).min(slowest.midpoint(timeout)),
            (slowest, _) => slowest * 2,
        };
        waited >= threshold.max(MIN_OVERDUE) && !self.has_succeeded_since(since)
    }
}
