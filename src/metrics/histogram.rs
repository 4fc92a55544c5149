//! The histograms that snapshots contain, and how values map to their bins.

use std::fmt;
use std::time::Duration;

/// Each power of two has 32 bins, so a bin's middle is within 1/64 of every value in the bin.
const PRECISION: u32 = 5;
const MAX_VALUE: u64 = (1 << 35) - 1;
pub(super) const BINS: usize = bin_of(MAX_VALUE) + 1;

/// Latencies are binned in units of this many nanoseconds.
const UNIT: u64 = 32;

#[inline]
pub(super) const fn bin_of(value: u64) -> usize {
    let value = if value > MAX_VALUE { MAX_VALUE } else { value };
    let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (value >> shift) as usize
}

/// Returns the lowest value of a bin, and its width.
fn span_of(bin: u16) -> (u64, u64) {
    let shift = (bin >> PRECISION).saturating_sub(1);
    (u64::from(bin - (shift << PRECISION)) << shift, 1 << shift)
}

/// Returns the value to report for a bin, preferring a round number. Counts cluster at limits, which are usually round,
/// and a batch that is full at 100 must not be reported as 101.
fn roundest((low, width): (u64, u64)) -> u64 {
    let mut round = [1_000, 100, 50, 10].map(|step| low.next_multiple_of(step)).into_iter();
    if low.is_power_of_two() { low } else { round.find(|&round| round < low + width).unwrap_or(low + width / 2) }
}

/// How often each value was seen. Values up to 63 are exact, and larger ones are accurate to about 3%.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    bins: Vec<(u16, u64)>,
    count: u64,
}

impl Histogram {
    pub(super) fn push(&mut self, bin: usize, count: u64) {
        if count > 0 {
            self.bins.push((bin as u16, count));
            self.count += count;
        }
    }

    /// Returns how many values were seen.
    #[must_use]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Returns the value that `percent` percent of the values do not exceed, or `None` if there are no values.
    #[must_use]
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        self.span_at(percent).map(roundest)
    }

    /// Returns the mean, or `None` if there are no values.
    #[must_use]
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0)
            .then(|| self.iter().map(|(value, count)| value as f64 * count as f64).sum::<f64>() / self.count as f64)
    }

    /// Iterates over each value that was seen and its count, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.bins.iter().map(|&(bin, count)| (roundest(span_of(bin)), count))
    }

    fn span_at(&self, percent: f64) -> Option<(u64, u64)> {
        let rank = ((percent * self.count as f64 / 100.0).ceil() as u64).min(self.count);
        let mut seen = 0;
        let (bin, _) = self.bins.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(span_of(*bin))
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// How long calls took, accurate to 2% from 1 µs to 18 minutes. Longer calls count as 18 minutes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Latency {
    histogram: Histogram,
    sum: Duration,
}

impl Latency {
    /// Converts nanoseconds to the unit in which latencies are recorded.
    #[inline]
    pub(crate) fn units(nanos: u64) -> u64 {
        nanos / UNIT
    }

    pub(crate) fn new(histogram: Histogram, units: u64) -> Self {
        Self { histogram, sum: Duration::from_nanos(units) * UNIT as u32 }
    }

    /// Returns this latency without the calls in `part`. The result's sum is only as exact as the bins.
    pub(super) fn without(&self, part: &Histogram) -> Self {
        let mut rest = Self::default();
        for &(bin, count) in &self.histogram.bins {
            let taken = part.bins.binary_search_by_key(&bin, |(bin, _)| *bin).map_or(0, |at| part.bins[at].1);
            rest.histogram.push(bin.into(), count.saturating_sub(taken));
        }
        rest.sum = rest.mean().unwrap_or_default().mul_f64(rest.count() as f64);
        rest
    }

    /// Returns how many calls were timed.
    #[must_use]
    pub fn count(&self) -> u64 {
        self.histogram.count
    }

    /// Returns the total time of all calls.
    #[must_use]
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Returns the latency that `percent` percent of the calls did not exceed, or `None` if there were no calls.
    #[must_use]
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        self.histogram.span_at(percent).map(Self::middle)
    }

    /// Returns the mean, or `None` if there were no calls.
    #[must_use]
    pub fn mean(&self) -> Option<Duration> {
        let seconds: f64 = self.iter().map(|(latency, count)| latency.as_secs_f64() * count as f64).sum();
        (self.count() > 0).then(|| Duration::from_secs_f64(seconds / self.count() as f64))
    }

    /// Iterates over each latency that was seen and its count, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.histogram.bins.iter().map(|&(bin, count)| (Self::middle(span_of(bin)), count))
    }

    fn middle((low, width): (u64, u64)) -> Duration {
        Duration::from_nanos(low * UNIT + width * UNIT / 2)
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Latency");
        fields.field("count", &self.count());
        for (name, percent) in [("p50", 50.0), ("p99", 99.0), ("max", 100.0)] {
            if let Some(latency) = self.percentile(percent) {
                fields.field(name, &latency);
            }
        }
        fields.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::clock;

    #[test]
    fn every_latency_from_a_microsecond_to_minutes_reads_back_within_two_percent() {
        let mut nanos = 1_000;
        while nanos < 18 * 60 * 1_000_000_000 {
            let mut histogram = Histogram::default();
            histogram.push(bin_of(Latency::units(nanos)), 1);
            let read = clock::nanos(Latency::new(histogram, 0).percentile(50.0).unwrap());
            assert!(read.abs_diff(nanos) * 50 <= nanos, "{nanos} ns read back as {read} ns");
            nanos += nanos / 997;
        }
    }

    #[test]
    fn counts_that_are_usual_limits_read_back_exactly() {
        for count in (0..=64).chain([100, 128, 150, 200, 250, 256, 500, 512, 1_000, 1_024, 2_000, 5_000, 10_000]) {
            assert_eq!(roundest(span_of(bin_of(count) as u16)), count);
        }
    }

    #[test]
    fn bins_tile_the_whole_range() {
        let mut next = 0;
        for bin in 0..BINS {
            let (low, width) = span_of(bin as u16);
            assert_eq!((low, bin_of(low), bin_of(low + width - 1)), (next, bin, bin));
            next = low + width;
        }
        assert_eq!(bin_of(u64::MAX), BINS - 1);
    }
}
