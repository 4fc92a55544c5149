//! Tracks the highest recent value. Recording a value that is not a new peak usually costs only two loads.

use std::collections::VecDeque;
// A stale read only sends a value to the lock, so shuttle has nothing to explore.
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

pub(super) const MINUTE: u64 = 60_000 * MILLISECOND;

/// A value counts for the span that is asked for, and for at most a twentieth of the window longer.
#[derive(Default)]
pub(super) struct Peak {
    /// Until `slice_end`, values up to this one need not be recorded.
    latest: AtomicU64,
    slice_end: AtomicU64,
    window: AtomicU64,
    /// Each value that is higher than all later ones, with the end of its slice. The highest is first.
    maxima: Mutex<VecDeque<(Tick, u64)>>,
}

impl Peak {
    pub(super) fn set_span(&self, window: u64) {
        if self.window.swap(window, Relaxed) != window {
            self.slice_end.store(0, Release);
        }
    }

    #[inline]
    pub(super) fn note(&self, now: Tick, value: u64) {
        if now.0 >= self.slice_end.load(Acquire) || value > self.latest.load(Relaxed) {
            self.push(now, value);
        }
    }

    #[cold]
    #[inline(never)]
    fn push(&self, now: Tick, value: u64) {
        let window = self.window.load(Relaxed);
        let slice_end = now + (window.min(MINUTE) / 20).max(MILLISECOND);
        let mut maxima = self.maxima.lock();
        while maxima.back().is_some_and(|(_, lower)| *lower <= value) {
            maxima.pop_back();
        }
        while maxima.front().is_some_and(|(end, _)| now.since(*end) >= window.max(MINUTE)) {
            maxima.pop_front();
        }
        maxima.push_back((slice_end, value));
        self.latest.store(value, Relaxed);
        self.slice_end.store(slice_end.0, Release);
    }

    pub(super) fn in_window(&self, now: Tick) -> Option<u64> {
        self.within(now, self.window.load(Relaxed))
    }

    /// Returns the highest value of the last `span`, which must not exceed the longer of the window and a minute.
    pub(super) fn within(&self, now: Tick, span: u64) -> Option<u64> {
        self.maxima.lock().iter().find(|(end, _)| now.since(*end) < span).map(|(_, value)| *value)
    }
}
