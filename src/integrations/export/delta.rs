//! Computes how much counters and histograms have grown between two snapshots, for libraries that take increments and
//! not totals.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::{Labels, Observations, Read};
use crate::command::registry::Registry;
use crate::command::registry::removed::SnapshotReader;
use crate::metrics::Snapshot;

#[derive(Debug)]
pub(super) struct DeltaTracker {
    reader: SnapshotReader,
    latest: Arc<Snapshot>,
}

impl DeltaTracker {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { reader: SnapshotReader::new(registry), latest: Arc::default() }
    }

    /// Takes a snapshot, and returns the difference from the previous one.
    pub(super) fn advance(&mut self) -> Delta {
        let (now, removed) = self.reader.read();
        let now = Arc::new(now);
        Delta { before: mem::replace(&mut self.latest, now.clone()), removed, now }
    }
}

pub(super) struct Delta {
    pub(super) before: Arc<Snapshot>,
    removed: Snapshot,
    pub(super) now: Arc<Snapshot>,
}

/// How often each value was recorded, keyed by the value's `f64` bits. A counter uses a single key.
type ValueCounts = BTreeMap<u64, u64>;

impl Delta {
    pub(super) fn counter(&self, read: Read<u64>) -> impl Iterator<Item = (Labels<'_>, u64)> {
        self.increases(read, |count| vec![(0.0, count)]).map(|(labels, increase)| (labels, increase.values().sum()))
    }

    pub(super) fn histogram(&self, read: Read<Observations>) -> impl Iterator<Item = (Labels<'_>, Vec<(f64, u64)>)> {
        self.increases(read, |observed| observed.values).map(|(labels, increase)| {
            (labels, increase.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)).collect())
        })
    }

    /// Returns each series' increase: its current total, plus the final totals of removed commands with that name,
    /// minus its previous total.
    fn increases<T>(
        &self,
        read: Read<T>,
        values: fn(T) -> Vec<(f64, u64)>,
    ) -> impl Iterator<Item = (Labels<'_>, ValueCounts)> {
        let add = |counts: &mut ValueCounts, observed| {
            for (value, count) in values(observed) {
                *counts.entry(value.to_bits()).or_default() += count;
            }
        };
        let mut series = BTreeMap::<_, (Labels<'_>, ValueCounts, ValueCounts)>::new();
        for (labels, observed) in read(&self.before) {
            let (shown, before, _) = series.entry(series_key(&labels)).or_default();
            *shown = labels;
            add(before, observed);
        }
        for (labels, observed) in read(&self.now) {
            let (shown, _, after) = series.entry(series_key(&labels)).or_default();
            *shown = labels;
            add(after, observed);
        }
        // A command that was created and removed between two snapshots gets no series. Otherwise a flood of made-up
        // keys would leave a series for each key.
        for (labels, observed) in read(&self.removed) {
            if let Some((_, _, after)) = series.get_mut(&series_key(&labels)) {
                add(after, observed);
            }
        }
        series.into_values().map(|(labels, before, after)| (labels, checked_sub(&after, &before).unwrap_or(after)))
    }
}

/// Returns the labels without `group`, so that a command keeps its counts when it joins a group.
fn series_key<'a>(labels: &Labels<'a>) -> Labels<'a> {
    labels.iter().copied().filter(|(label, _)| *label != "group").collect()
}

/// Subtracts the counts. Returns `None` if any has fallen, which happens when a pool is removed and created again.
fn checked_sub(after: &ValueCounts, before: &ValueCounts) -> Option<ValueCounts> {
    let mut increase = after.clone();
    for (value, count) in before {
        let left = increase.get_mut(value)?;
        *left = left.checked_sub(*count)?;
    }
    Some(increase)
}
