//! When a call will get a thread, if handlers first await something and then compute.
//!
//! Such calls all get their turn at once, and queue only later. So the work that has been let in is added up, and
//! taken to be done at the rate of the runtime's workers. That holds only while those workers are the bottleneck, and
//! not with `block_in_place` or several runtimes, so it is used only while the work done is about what they can do.

use std::ops::Range;

use crate::runtime::clock::{MILLISECOND, Tick};

/// The work done is measured over this long, and over several calls' time.
const MIN_WINDOW: u64 = 200 * MILLISECOND;
const MIN_CALLS: u64 = 8;
/// The percentages of the workers' time at which they are the bottleneck.
const SATURATED: Range<u64> = 70..130;

#[derive(Debug, Default)]
pub(super) struct Forecast {
    /// When the work that has been let in will be done.
    done_at: Tick,
    workers: u64,
    window_began: Tick,
    work_in_window: u64,
    is_saturated: bool,
}

impl Forecast {
    pub(super) fn turn(&mut self, now: Tick, cost: u64, workers: u64) -> Tick {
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
