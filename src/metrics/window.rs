//! A rolling window over totals that only grow.
//!
//! Calls add to lifetime totals instead of buckets, so moving the window cannot lose a count. The window is divided
//! into slices, and the first call of each slice saves the totals as a checkpoint. A rolling count is the lifetime
//! count minus its value at the oldest checkpoint in the window.

use std::collections::VecDeque;

use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::{Acquire, Release};

pub(super) struct Window<T> {
    slice_end: AtomicU64,
    checkpoints: Mutex<Checkpoints<T>>,
}

struct Checkpoints<T> {
    span: u64,
    slices: usize,
    totals: VecDeque<(Tick, T)>,
}

impl<T> Window<T> {
    pub(super) fn new(span: u64, slices: usize) -> Self {
        let totals = VecDeque::with_capacity(slices);
        Self { slice_end: AtomicU64::new(0), checkpoints: Mutex::new(Checkpoints { span, slices, totals }) }
    }

    pub(super) fn set_span(&self, span: u64) {
        let mut checkpoints = self.checkpoints.lock();
        if checkpoints.span != span {
            checkpoints.span = span;
            self.slice_end.store(0, Release);
        }
    }

    /// Moves the window up to `now`, and returns whether a new slice began. Call this before adding to the totals.
    #[inline]
    pub(super) fn advance(&self, now: Tick, totals: impl FnOnce() -> T) -> bool {
        now.0 >= self.slice_end.load(Acquire) && self.begin_slice(now, totals)
    }

    #[cold]
    #[inline(never)]
    fn begin_slice(&self, now: Tick, totals: impl FnOnce() -> T) -> bool {
        let mut checkpoints = self.checkpoints.lock();
        if now.0 < self.slice_end.load(Acquire) {
            return false;
        }
        if checkpoints.totals.len() == checkpoints.slices {
            // If the span has grown, the oldest checkpoint may still be needed. Then merge the two oldest slices.
            let expired = now.since(checkpoints.totals[0].0) >= checkpoints.span;
            checkpoints.totals.remove(usize::from(!expired));
        }
        checkpoints.totals.push_back((now, totals()));
        self.slice_end.store((now + checkpoints.span.div_ceil(checkpoints.slices as u64)).0, Release);
        true
    }

    /// Calls `read` with the totals at the start of the window, or with `None` if the window is empty.
    pub(super) fn read<R>(&self, now: Tick, read: impl FnOnce(Option<&T>) -> R) -> R {
        let checkpoints = self.checkpoints.lock();
        let oldest = checkpoints.totals.iter().find(|(start, _)| now.since(*start) < checkpoints.span);
        read(oldest.map(|(_, totals)| totals))
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use super::*;

    /// Uses the time as the totals, so that a checkpoint shows when it was made.
    fn advance(window: &Window<u64>, now: u64) -> bool {
        window.advance(Tick(now), || now)
    }

    fn start(window: &Window<u64>, now: u64) -> Option<u64> {
        window.read(Tick(now), |checkpoint| Some(*checkpoint?))
    }

    #[test]
    fn a_slice_begins_once_and_lasts_its_share_of_the_span() {
        let window = Window::new(100, 4);
        assert_eq!([1_000, 1_000, 1_024, 1_025].map(|now| advance(&window, now)), [true, false, false, true]);
        assert_eq!([1_099, 1_100, 1_125].map(|now| start(&window, now)), [Some(1_000), Some(1_025), None]);
    }

    #[test]
    fn a_call_that_loses_the_race_to_begin_a_slice_leaves_no_checkpoint() {
        let window = Window::new(100, 4);
        advance(&window, 1_000);
        assert!(!window.begin_slice(Tick(1_001), || 1_001));
        assert_eq!(start(&window, 1_100), None);
    }

    #[test]
    fn only_a_new_span_ends_the_slice_early() {
        let window = Window::new(100, 4);
        advance(&window, 1_000);
        window.set_span(100);
        assert!(!advance(&window, 1_001));
        window.set_span(8);
        assert_eq!([1_002, 1_003, 1_004].map(|now| advance(&window, now)), [true, false, true]);
    }

    #[test]
    fn a_window_that_grows_keeps_its_start_and_no_more_checkpoints_than_slices() {
        let window = Window::new(100, 4);
        assert_eq!([1_000, 1_025, 1_050, 1_075].map(|now| advance(&window, now)), [true; 4]);
        window.set_span(400);
        assert_eq!([1_100, 1_200].map(|now| advance(&window, now)), [true; 2]);
        assert_eq!([1_399, 1_400].map(|now| start(&window, now)), [Some(1_000), Some(1_075)]);
        assert_eq!(window.checkpoints.lock().totals.len(), 4);
    }
}
