//! A rolling window over totals that only grow.
//!
//! Calls add to lifetime totals and never to a bucket, so rotation cannot lose a count. The first call
//! of each slice marks what the totals were, and a rolling figure is the total less the oldest mark.

use std::collections::VecDeque;

use crate::clock::Tick;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

pub(super) struct Window<T> {
    slice_end: AtomicU64,
    marks: Mutex<Marks<T>>,
}

struct Marks<T> {
    span: u64,
    slices: usize,
    totals: VecDeque<(Tick, T)>,
}

impl<T> Window<T> {
    pub(super) fn new(span: u64, slices: usize) -> Self {
        let totals = VecDeque::with_capacity(slices);
        Self { slice_end: AtomicU64::new(0), marks: Mutex::new(Marks { span, slices, totals }) }
    }

    pub(super) fn set_span(&self, span: u64) {
        let mut marks = self.marks.lock();
        if marks.span != span {
            marks.span = span;
            self.slice_end.store(0, Release);
        }
    }

    /// Call this before adding to the totals. Returns whether a slice began.
    #[inline]
    pub(super) fn advance(&self, now: Tick, totals: impl FnOnce() -> T) -> bool {
        now.0 >= self.slice_end.load(Acquire) && self.begin_slice(now, totals)
    }

    #[cold]
    #[inline(never)]
    fn begin_slice(&self, now: Tick, totals: impl FnOnce() -> T) -> bool {
        let mut marks = self.marks.lock();
        if now.0 < self.slice_end.load(Acquire) {
            return false;
        }
        if marks.totals.len() == marks.slices {
            // A mark still inside a window that has grown is merged into the one before it.
            let expired = now.since(marks.totals[0].0) >= marks.span;
            marks.totals.remove(usize::from(!expired));
        }
        marks.totals.push_back((now, totals()));
        self.slice_end.store((now + marks.span.div_ceil(marks.slices as u64)).0, Release);
        true
    }

    /// Reads with the totals as they were when the window began, or `None` if it is empty.
    pub(super) fn read<R>(&self, now: Tick, read: impl FnOnce(Option<&T>) -> R) -> R {
        let marks = self.marks.lock();
        let oldest = marks.totals.iter().find(|(start, _)| now.since(*start) < marks.span);
        read(oldest.map(|(_, totals)| totals))
    }
}
