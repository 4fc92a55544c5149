//! Shares one snapshot among the gauge callbacks of a collection, and updates counters and histograms from it.

use std::sync::Arc;

use opentelemetry::metrics::{Counter, Histogram};

use super::attributes;
use crate::command::registry::Registry;
use crate::integrations::export::delta::{Delta, DeltaTracker};
use crate::integrations::export::{Observations, Read};
use crate::metrics::Snapshot;
use crate::runtime::sync::Mutex;

/// A synchronous instrument, which is given increments. An observable counter would fall when a command is removed
/// and created again.
pub(super) enum Instrument {
    Counter(Counter<u64>, Read<u64>),
    Histogram(Histogram<f64>, Read<Observations>),
}

pub(super) struct Reader {
    instruments: Vec<Instrument>,
    latest: Mutex<ReaderState>,
}

struct ReaderState {
    tracker: DeltaTracker,
    snapshot: Arc<Snapshot>,
    /// The gauges that have read `snapshot`. The SDK does not announce a new collection, but one has begun when a
    /// gauge reads for the second time.
    read_by: Vec<&'static str>,
}

impl Reader {
    pub(super) fn new(registry: &Registry, instruments: Vec<Instrument>) -> Self {
        let latest =
            ReaderState { tracker: DeltaTracker::new(registry), snapshot: Arc::default(), read_by: Vec::new() };
        Self { instruments, latest: Mutex::new(latest) }
    }

    pub(super) fn snapshot_for(&self, gauge: &'static str) -> Arc<Snapshot> {
        let mut latest = self.latest.lock();
        if !latest.read_by.is_empty() && !latest.read_by.contains(&gauge) {
            latest.read_by.push(gauge);
            return latest.snapshot.clone();
        }
        // The snapshot is taken under the lock, so that concurrent collections get theirs in order and no call is
        // recorded twice.
        let delta = latest.tracker.advance();
        latest.snapshot = delta.now.clone();
        latest.read_by = vec![gauge];
        drop(latest);
        self.instruments.iter().for_each(|instrument| instrument.record(&delta));
        delta.now
    }
}

impl Instrument {
    fn record(&self, delta: &Delta) {
        match self {
            Self::Counter(counter, read) => {
                for (labels, increase) in delta.counter(*read).filter(|(_, increase)| *increase > 0) {
                    counter.add(increase, &attributes(&labels));
                }
            }
            Self::Histogram(histogram, read) => {
                for (labels, values) in delta.histogram(*read) {
                    let attributes = attributes(&labels);
                    for (value, count) in values {
                        (0..count).for_each(|_| histogram.record(value, &attributes));
                    }
                }
            }
        }
    }
}
