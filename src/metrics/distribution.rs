//! Records values into log-linear bins, for a lifetime and a rolling histogram.

use std::array;
// These are std's atomics even under shuttle. They are plain counters, so their interleavings are not worth
// exploring.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Histogram;
use super::histogram::{BINS, bin_of};
use super::window::Window;
use crate::runtime::clock::Tick;
use crate::runtime::sync::ThreadLocal;

/// The window has few slices, because each slice stores a copy of the bins in use.
const SLICES: usize = 4;

/// The number of bins for latencies under 65 µs. Each thread has its own copy of these bins, because contention on a
/// shared cache line would slow such quick calls noticeably. A copy of all bins would take too much memory.
const LOW_BINS: usize = bin_of(1 << 11);

/// The totals at the start of a slice, from the first bin in use to the last. Only the low 32 bits of each are kept,
/// which is enough to compute differences.
struct BinTotals {
    first: usize,
    counts: Box<[u32]>,
}

impl BinTotals {
    fn new(totals: &[u64; BINS]) -> Self {
        let end = totals.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        let first = totals.iter().position(|count| *count > 0).unwrap_or(end);
        Self { first, counts: totals[first..end].iter().map(|&count| count as u32).collect() }
    }

    fn added_since(&self, bin: usize, total: u64) -> u64 {
        let then = self.counts.get(bin.wrapping_sub(self.first)).copied().unwrap_or(0);
        (total as u32).wrapping_sub(then).into()
    }
}

pub(crate) struct Distribution {
    low: ThreadLocal<Box<[AtomicU64; LOW_BINS]>>,
    high: Box<[AtomicU64; BINS - LOW_BINS]>,
    window: Window<BinTotals>,
}

#[cold]
#[expect(clippy::unnecessary_box_returns, reason = "it is what `get_or` keeps")]
fn zeroed<const N: usize>() -> Box<[AtomicU64; N]> {
    Box::new(array::from_fn(|_| AtomicU64::new(0)))
}

impl Distribution {
    pub(crate) fn new(span: u64) -> Self {
        Self { low: ThreadLocal::new(), high: zeroed(), window: Window::new(span, SLICES) }
    }

    pub(crate) fn set_span(&self, span: u64) {
        self.window.set_span(span);
    }

    #[inline]
    pub(crate) fn record(&self, now: Tick, value: u64) {
        self.window.advance(now, || BinTotals::new(&self.totals()));
        let bin = bin_of(value);
        if bin < LOW_BINS {
            // Only this thread writes here, so a load and a store can replace an atomic add.
            let count = &self.low.get_or(zeroed)[bin];
            count.store(count.load(Relaxed) + 1, Relaxed);
        } else {
            self.high[bin - LOW_BINS].fetch_add(1, Relaxed);
        }
    }

    fn totals(&self) -> [u64; BINS] {
        let mut totals = [0; BINS];
        let add = |totals: &mut [u64], bins: &[AtomicU64]| {
            totals.iter_mut().zip(bins).for_each(|(total, count)| *total += count.load(Relaxed));
        };
        self.low.iter().for_each(|bins| add(&mut totals, &**bins));
        add(&mut totals[LOW_BINS..], &*self.high);
        totals
    }

    /// Returns the lifetime histogram and the rolling histogram.
    pub(crate) fn read(&self, now: Tick) -> (Histogram, Histogram) {
        let (mut lifetime, mut rolling) = (Histogram::default(), Histogram::default());
        self.window.read(now, |start| {
            for (bin, &total) in self.totals().iter().enumerate().filter(|(_, total)| **total > 0) {
                lifetime.push(bin, total);
                rolling.push(bin, start.map_or(0, |start| start.added_since(bin, total)));
            }
        });
        (lifetime, rolling)
    }
}
