//! Exact per-thread counters, with a rolling window over their sums.

use std::array;

use super::window::Window;
use crate::runtime::clock::Tick;
use crate::runtime::sync::ThreadLocal;
use crate::runtime::sync::atomic::{AtomicU64, Ordering};

const SLICES: usize = 20;

/// One thread's counters, on cache lines of their own.
#[repr(align(64))]
pub(crate) struct ThreadCounters<const N: usize>([AtomicU64; N]);

impl<const N: usize> ThreadCounters<N> {
    #[inline]
    pub(crate) fn add(&self, index: usize, amount: u64) {
        // Only this thread writes here, so a load and a store can replace an atomic add.
        let cell = &self.0[index];
        cell.store(cell.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Release);
    }
}

pub(crate) struct Counters<const N: usize> {
    threads: ThreadLocal<Box<ThreadCounters<N>>>,
    window: Window<[u64; N]>,
}

impl<const N: usize> Counters<N> {
    pub(crate) fn new(span: u64) -> Self {
        Self { threads: ThreadLocal::new(), window: Window::new(span, SLICES) }
    }

    pub(crate) fn set_span(&self, span: u64) {
        self.window.set_span(span);
    }

    /// Moves the window up to `now`, and returns whether a new slice began. Call this before counting.
    #[inline]
    pub(crate) fn advance(&self, now: Tick) -> bool {
        self.window.advance(now, || self.totals(array::from_fn(|index| index)))
    }

    #[inline]
    pub(crate) fn local(&self) -> &ThreadCounters<N> {
        self.threads.get().map_or_else(|| self.new_local(), |local| &**local)
    }

    #[cold]
    #[inline(never)]
    fn new_local(&self) -> &ThreadCounters<N> {
        self.threads.get_or(|| Box::new(ThreadCounters(array::from_fn(|_| AtomicU64::new(0)))))
    }

    pub(crate) fn totals<const M: usize>(&self, indices: [usize; M]) -> [u64; M] {
        self.threads.iter().fold([0; M], |sums, local| {
            array::from_fn(|at| sums[at].wrapping_add(local.0[indices[at]].load(Ordering::Acquire)))
        })
    }

    /// Returns the lifetime and the rolling values of the counters at `indices`.
    pub(crate) fn read<const M: usize>(&self, now: Tick, indices: [usize; M]) -> ([u64; M], [u64; M]) {
        self.window.read(now, |start| {
            let totals = self.totals(indices);
            let rolling = |start: &[u64; N]| array::from_fn(|at| totals[at].wrapping_sub(start[indices[at]]));
            (totals, start.map_or([0; M], rolling))
        })
    }
}
