//! Predicts when a call will get a thread, for handlers that await something before they compute.
//!
//! The first poll of such a call comes promptly, and the call queues only after its await. The forecast therefore adds
//! up the work that has been admitted, and assumes that the runtime's workers do it at their full rate. That is wrong
//! unless those workers are the bottleneck, and also with `block_in_place` or several runtimes. For that reason, the
//! forecast is used only while the measured work is close to the workers' capacity.

use std::ops::Range;

use crate::runtime::clock::{MILLISECOND, Tick};

/// Work is measured over at least `MIN_WINDOW`, and over at least the cost of `MIN_CALLS` calls.
const MIN_WINDOW: u64 = 200 * MILLISECOND;
const MIN_CALLS: u64 = 8;
/// The workers are the bottleneck if the measured work is within these percentages of their time.
const SATURATED: Range<u64> = 70..130;

#[derive(Debug, Default)]
pub(super) struct Forecast {
    /// When all admitted work is expected to be done.
    done_at: Tick,
    workers: u64,
    window_began: Tick,
    work_in_window: u64,
    is_saturated: bool,
}

impl Forecast {
    /// Returns when a call that is admitted now is expected to get a thread.
    pub(super) fn start_time(&mut self, now: Tick, cost: u64, workers: u64) -> Tick {
        let elapsed = now.since(self.window_began);
        if elapsed >= MIN_WINDOW.max(cost * MIN_CALLS) {
            self.is_saturated = SATURATED.contains(&(self.work_in_window / workers / (elapsed / 100)));
            (self.window_began, self.work_in_window) = (now, 0);
        }
        self.workers = workers;
        self.done_at = if self.is_saturated { self.done_at.max(now) } else { now };
        self.done_at
    }

    pub(super) fn record_start(&mut self, now: Tick, cost: u64) {
        self.done_at = self.done_at.max(now) + cost / self.workers.max(1);
    }

    pub(super) fn record_work(&mut self, spent: u64) {
        self.work_in_window += spent;
    }
}
