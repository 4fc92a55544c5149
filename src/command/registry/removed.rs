//! Keeps removed commands until an exporter has read their last counts.

use std::mem;
use std::sync::{Arc, Weak};

use super::Registry;
use crate::command::State;
use crate::metrics::Snapshot;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

/// How many removed commands may wait for one reader.
const MAX_UNREAD: usize = 1_024;

type Queue = Mutex<Vec<Arc<State>>>;

#[derive(Default)]
pub(super) struct Removals(Mutex<Vec<Weak<Queue>>>);

impl Removals {
    pub(super) fn push(&self, state: &Arc<State>) {
        for queue in self.0.lock().iter().filter_map(Weak::upgrade) {
            let mut queue = queue.lock();
            if queue.len() < MAX_UNREAD {
                queue.push(state.clone());
            }
        }
    }
}

/// Takes snapshots, and also sees the commands that were removed between them.
#[derive(Debug)]
pub(crate) struct SnapshotReader {
    registry: Registry,
    removed: Arc<Queue>,
}

impl SnapshotReader {
    pub(crate) fn new(registry: &Registry) -> Self {
        let removed = Arc::default();
        let mut queues = registry.removals.0.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&removed));
        Self { registry: registry.clone(), removed }
    }

    /// Returns a snapshot of the registry, and one of the commands that were removed since the last read. No command
    /// is in both.
    pub(crate) fn read(&self) -> (Snapshot, Snapshot) {
        let commands = self.registry.commands.lock();
        let (states, removed): (Vec<_>, _) =
            (commands.values().cloned().collect(), mem::take(&mut *self.removed.lock()));
        drop(commands);
        let commands = removed.iter().map(|state| state.snapshot(Tick::now())).collect();
        (self.registry.snapshot_of(&states), Snapshot { commands, ..Snapshot::default() })
    }
}
