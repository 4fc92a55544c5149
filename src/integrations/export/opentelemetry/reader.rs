//! One snapshot for all the callbacks of a collection, and the counts and histograms that follow from it.

use std::sync::Arc;

use opentelemetry::metrics::{Counter, Histogram};

use super::attributes;
use crate::command::registry::Registry;
use crate::integrations::export::growth::{Growth, Tracker};
use crate::integrations::export::{Read, Seen};
use crate::metrics::Snapshot;
use crate::runtime::sync::Mutex;

/// An instrument that is told what is new. An observed counter would fall when a command is made again.
pub(super) enum Instrument {
    Counter(Counter<u64>, Read<u64>),
    Histogram(Histogram<f64>, Read<Seen>),
}

pub(super) struct Reader {
    instruments: Vec<Instrument>,
    latest: Mutex<Latest>,
}

struct Latest {
    tracker: Tracker,
    snapshot: Arc<Snapshot>,
    /// The SDK does not say when a collection begins, but a gauge that asks again shows it.
    read_by: Vec<&'static str>,
}

impl Reader {
    pub(super) fn new(registry: &Registry, instruments: Vec<Instrument>) -> Self {
        let latest = Latest { tracker: Tracker::new(registry), snapshot: Arc::default(), read_by: Vec::new() };
        Self { instruments, latest: Mutex::new(latest) }
    }

    pub(super) fn snapshot_for(&self, gauge: &'static str) -> Arc<Snapshot> {
        let mut latest = self.latest.lock();
        if !latest.read_by.is_empty() && !latest.read_by.contains(&gauge) {
            latest.read_by.push(gauge);
            return latest.snapshot.clone();
        }
        // Taken under the lock, so that two readers' snapshots are in order and no call is recorded twice.
        let growth = latest.tracker.advance();
        latest.snapshot = growth.now.clone();
        latest.read_by = vec![gauge];
        drop(latest);
        self.instruments.iter().for_each(|instrument| instrument.record(&growth));
        growth.now
    }
}

impl Instrument {
    fn record(&self, growth: &Growth) {
        match self {
            Self::Counter(counter, read) => {
                for (labels, gain) in growth.counter(*read).filter(|(_, gain)| *gain > 0) {
                    counter.add(gain, &attributes(&labels));
                }
            }
            Self::Histogram(histogram, read) => {
                for (labels, values) in growth.histogram(*read) {
                    let attributes = attributes(&labels);
                    for (value, count) in values {
                        (0..count).for_each(|_| histogram.record(value, &attributes));
                    }
                }
            }
        }
    }
}
