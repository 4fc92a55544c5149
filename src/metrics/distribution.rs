//! Records values into log-linear bins, for a lifetime and a rolling histogram.

use std::array;

use super::Histogram;
use super::histogram::{BINS, bin_of};
use super::window::Window;
use crate::clock::Tick;
// These only ever count, so shuttle has nothing to explore in a thousand of them.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Few, because each holds a copy of every bin.
const SLICES: usize = 4;

pub(crate) struct Distribution {
    bins: Box<[AtomicU64; BINS]>,
    /// Marks keep the low half of each count, which is enough to take differences.
    window: Window<[u32; BINS]>,
}

impl Distribution {
    pub(crate) fn new(span: u64) -> Self {
        Self { bins: Box::new(array::from_fn(|_| AtomicU64::new(0))), window: Window::new(span, SLICES) }
    }

    pub(crate) fn set_span(&self, span: u64) {
        self.window.set_span(span);
    }

    #[inline]
    pub(crate) fn record(&self, now: Tick, value: u64) {
        self.window.advance(now, || array::from_fn(|bin| self.bins[bin].load(Relaxed) as u32));
        self.bins[bin_of(value)].fetch_add(1, Relaxed);
    }

    /// The lifetime and the rolling histogram.
    pub(crate) fn read(&self, now: Tick) -> (Histogram, Histogram) {
        let (mut lifetime, mut rolling) = (Histogram::default(), Histogram::default());
        self.window.read(now, |start| {
            for (bin, count) in self.bins.iter().map(|count| count.load(Relaxed)).enumerate() {
                if count > 0 {
                    lifetime.push(bin, count);
                    rolling.push(bin, start.map_or(0, |start| (count as u32).wrapping_sub(start[bin]).into()));
                }
            }
        });
        (lifetime, rolling)
    }
}
