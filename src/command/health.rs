//! What a command remembers of how its service answers, to judge the calls that were cut short.
//!
//! Unlike the rolling window, this lasts through any idleness.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::settings::{Arg, Setting, Tuning};

/// No shorter wait is abnormal.
const MIN_OVERDUE: u64 = 100 * MILLISECOND;

/// The nanoseconds that timeouts give a call.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) own: Option<u64>,
    /// That of another command in this process. A remote caller can allow as little as it likes.
    pub(crate) enclosing: Option<u64>,
}

/// Threads share these, so a success writes only what has changed enough to matter.
#[derive(Default)]
pub(crate) struct Responsiveness {
    /// When the latest call that succeeded reached the service.
    last_success: AtomicU64,
    /// How long the slowest of the latest successes took. Zero before the first.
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
        // A call that took any time at all also speaks for those that started at the same tick.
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

    /// Whether a timeout has come since the latest success.
    #[inline]
    pub(crate) fn is_timing_out(&self) -> bool {
        self.is_timing_out.load(Relaxed)
    }

    /// Calls that were under way by then do not count: they say nothing of a service that has just hung.
    pub(crate) fn has_succeeded_since(&self, since: Tick) -> bool {
        self.last_success.load(Relaxed) > since.0
    }

    /// Whether the service has kept a call waiting abnormally long.
    pub(crate) fn is_overdue(&self, since: Tick, waited: u64, timeouts: Timeouts, tuning: &Tuning) -> bool {
        if let abandoned_after @ 1.. = tuning.get(Setting::HealthAbandonedAfter, Arg::NONE) {
            return waited >= abandoned_after;
        }
        let threshold = match (self.slowest.load(Relaxed), timeouts.own) {
            (0, own) => {
                let own = own.unwrap_or_else(|| tuning.get(Setting::TimeoutDuration, Arg::NONE));
                own.min(timeouts.enclosing.unwrap_or(own)) / 2
            }
            // Twice a slow service's time can be more than any caller waits.
            (slowest, Some(timeout)) if slowest < timeout => (slowest * 2).min(slowest.midpoint(timeout)),
            (slowest, _) => slowest * 2,
        };
        waited >= threshold.max(MIN_OVERDUE) && !self.has_succeeded_since(since)
    }
}
