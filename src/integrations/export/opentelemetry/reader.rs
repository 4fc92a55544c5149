//! One snapshot for all the callbacks of a collection, and the histograms that follow from it.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use opentelemetry::metrics::Histogram;

use super::attributes;
use crate::command::registry::Registry;
use crate::integrations::export::{Read, Seen};
use crate::metrics::Snapshot;
use crate::runtime::sync::Mutex;

pub(super) struct Reader {
    registry: Registry,
    histograms: Vec<(Histogram<f64>, Read<Seen>)>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    snapshot: Arc<Snapshot>,
    /// The SDK does not say when a collection begins, but an instrument that asks again shows it.
    read_by: Vec<&'static str>,
}

impl Reader {
    pub(super) fn new(registry: &Registry, histograms: impl Iterator<Item = (Histogram<f64>, Read<Seen>)>) -> Self {
        Self { registry: registry.clone(), histograms: histograms.collect(), latest: Mutex::default() }
    }

    pub(super) fn snapshot_for(&self, instrument: &'static str) -> Arc<Snapshot> {
        let mut latest = self.latest.lock();
        if !latest.read_by.is_empty() && !latest.read_by.contains(&instrument) {
            latest.read_by.push(instrument);
            return latest.snapshot.clone();
        }
        // Taken under the lock, so that two readers' snapshots are in order and no call is recorded twice.
        let snapshot = Arc::new(self.registry.snapshot());
        let before = mem::replace(&mut *latest, Latest { snapshot: snapshot.clone(), read_by: vec![instrument] });
        drop(latest);
        self.record(&before.snapshot, &snapshot);
        snapshot
    }

    fn record(&self, before: &Snapshot, now: &Snapshot) {
        for (histogram, read) in &self.histograms {
            let before: HashMap<_, _> = read(before).into_iter().map(|(labels, seen)| (labels[0], seen)).collect();
            for (labels, seen) in read(now) {
                let attributes = attributes(&labels);
                let new = before.get(&labels[0]).and_then(|before| growth(before, &seen));
                for (value, count) in new.unwrap_or(seen.values) {
                    (0..count).for_each(|_| histogram.record(value, &attributes));
                }
            }
        }
    }
}

/// What `now` has seen since `before`, or `None` if it has started afresh, as a command does that is
/// removed and created again.
fn growth(before: &Seen, now: &Seen) -> Option<Vec<(f64, u64)>> {
    let mut new = now.values.clone();
    for (value, count) in &before.values {
        let at = new.binary_search_by(|(other, _)| other.total_cmp(value)).ok()?;
        new[at].1 = new[at].1.checked_sub(*count)?;
    }
    Some(new)
}
