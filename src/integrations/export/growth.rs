//! What counters and histograms have gained between two readings, for libraries that are told and do not ask.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::{Labels, Read, Seen};
use crate::command::registry::Registry;
use crate::command::registry::removed::SnapshotReader;
use crate::metrics::Snapshot;

#[derive(Debug)]
pub(super) struct Tracker {
    reader: SnapshotReader,
    latest: Arc<Snapshot>,
}

impl Tracker {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { reader: SnapshotReader::new(registry), latest: Arc::default() }
    }

    pub(super) fn advance(&mut self) -> Growth {
        let (now, removed) = self.reader.read();
        let now = Arc::new(now);
        Growth { before: mem::replace(&mut self.latest, now.clone()), removed, now }
    }
}

pub(super) struct Growth {
    pub(super) before: Arc<Snapshot>,
    removed: Snapshot,
    pub(super) now: Arc<Snapshot>,
}

/// How often each value was seen, by the value's bits. A counter has only one value.
type Tally = BTreeMap<u64, u64>;

impl Growth {
    pub(super) fn counter(&self, read: Read<u64>) -> impl Iterator<Item = (Labels<'_>, u64)> {
        self.gains(read, |count| vec![(0.0, count)]).map(|(labels, gain)| (labels, gain.values().sum()))
    }

    pub(super) fn histogram(&self, read: Read<Seen>) -> impl Iterator<Item = (Labels<'_>, Vec<(f64, u64)>)> {
        self.gains(read, |seen| seen.values).map(|(labels, gain)| {
            (labels, gain.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)).collect())
        })
    }

    /// A name's gain is what it has now, plus what its removed commands ended with, minus what it had before.
    fn gains<T>(&self, read: Read<T>, values: fn(T) -> Vec<(f64, u64)>) -> impl Iterator<Item = (Labels<'_>, Tally)> {
        let add = |tally: &mut Tally, seen| {
            for (value, count) in values(seen) {
                *tally.entry(value.to_bits()).or_default() += count;
            }
        };
        let mut series = BTreeMap::<_, (Labels<'_>, Tally, Tally)>::new();
        for (labels, seen) in read(&self.before) {
            let (shown, before, _) = series.entry(identity(&labels)).or_default();
            *shown = labels;
            add(before, seen);
        }
        for (labels, seen) in read(&self.now) {
            let (shown, _, after) = series.entry(identity(&labels)).or_default();
            *shown = labels;
            add(after, seen);
        }
        // A name that came and went gets no series, or a flood of made-up keys would leave one for each.
        for (labels, seen) in read(&self.removed) {
            if let Some((_, _, after)) = series.get_mut(&identity(&labels)) {
                add(after, seen);
            }
        }
        series.into_values().map(|(labels, before, after)| (labels, minus(&after, &before).unwrap_or(after)))
    }
}

/// A command that joins a group keeps its counts.
fn identity<'a>(labels: &Labels<'a>) -> Labels<'a> {
    labels.iter().copied().filter(|(label, _)| *label != "group").collect()
}

/// `None` if the counts have started afresh unseen, as those of a pool do that is made again.
fn minus(after: &Tally, before: &Tally) -> Option<Tally> {
    let mut gain = after.clone();
    for (value, count) in before {
        let left = gain.get_mut(value)?;
        *left = left.checked_sub(*count)?;
    }
    Some(gain)
}
