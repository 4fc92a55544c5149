//! The changes that a registry keeps, so that none of one kind can crowd out what explains an outage.

#![cfg_attr(not(feature = "dashboard"), allow(dead_code, reason = "only the dashboard reads all of it"))]

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use super::CircuitState::{Closed, HalfOpen, Open};
use super::{Change, ChangeKind};

/// How many changes of settings are kept, and how many past changes of circuits.
const LATEST: usize = 256;
/// A command can be removed while its circuit is open, so those that are not closed need a bound too.
const NOT_CLOSED: usize = 10_000;

/// A change, with the probes that followed it if it opened a circuit.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) change: Arc<Change>,
    /// When the circuit opened, if it was open before this change.
    pub(crate) open_since: Option<SystemTime>,
    pub(crate) failed_probes: u64,
    /// The changes of the latest probe that failed, and of one that has begun since.
    pub(crate) probes: Vec<Arc<Change>>,
}

impl Entry {
    fn new(change: Arc<Change>, open_since: Option<SystemTime>) -> Self {
        Self { change, open_since, failed_probes: 0, probes: Vec::new() }
    }

    fn add_probe(&mut self, change: Arc<Change>, has_failed: bool) {
        if has_failed {
            self.failed_probes += 1;
            self.probes.drain(..self.probes.len().saturating_sub(1));
        }
        self.probes.push(change);
    }

    fn last_sequence(&self) -> u64 {
        self.probes.last().unwrap_or(&self.change).sequence
    }
}

#[derive(Clone)]
pub(crate) struct Timeline {
    /// When the registry was created.
    pub(crate) started: SystemTime,
    /// That of the latest change.
    pub(crate) sequence: u64,
    settings: VecDeque<Entry>,
    past_circuits: VecDeque<Entry>,
    not_closed: HashMap<Arc<str>, Entry>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            started: SystemTime::now(),
            sequence: 0,
            settings: VecDeque::new(),
            past_circuits: VecDeque::new(),
            not_closed: HashMap::new(),
        }
    }
}

impl Timeline {
    pub(super) fn enter(&mut self, kind: ChangeKind) -> Arc<Change> {
        self.sequence += 1;
        let change = Arc::new(Change { sequence: self.sequence, at: SystemTime::now(), kind });
        let ChangeKind::Circuit { command, from, to, .. } = &change.kind else {
            push(&mut self.settings, Entry::new(change.clone(), None));
            return change;
        };
        if let (Open | HalfOpen, Open | HalfOpen, Some(outage)) = (from, to, self.not_closed.get_mut(command)) {
            outage.add_probe(change.clone(), *to == Open);
        } else {
            let before = self.retire(command).filter(|_| from.is_open());
            let entry = Entry::new(change.clone(), before);
            if *to == Closed { push(&mut self.past_circuits, entry) } else { self.hold(command, entry) }
        }
        change
    }

    /// Oldest first.
    pub(crate) fn entries(&self) -> Vec<&Entry> {
        let mut entries: Vec<_> =
            self.settings.iter().chain(&self.past_circuits).chain(self.not_closed.values()).collect();
        entries.sort_unstable_by_key(|entry| entry.change.sequence);
        entries
    }

    /// Oldest first, with the probes that are kept.
    pub(super) fn changes(&self) -> Vec<Arc<Change>> {
        let entries = self.entries().into_iter();
        let mut changes: Vec<_> =
            entries.flat_map(|entry| entry.probes.iter().chain([&entry.change])).cloned().collect();
        changes.sort_unstable_by_key(|change| change.sequence);
        changes
    }

    fn hold(&mut self, command: &Arc<str>, entry: Entry) {
        if self.not_closed.len() == NOT_CLOSED
            && let Some((quietest, _)) = self.not_closed.iter().min_by_key(|(_, entry)| entry.last_sequence())
        {
            self.retire(&quietest.clone());
        }
        self.not_closed.insert(command.clone(), entry);
    }

    /// Moves the entry for a circuit's state into the past, and returns when its outage began.
    fn retire(&mut self, command: &str) -> Option<SystemTime> {
        let entry = self.not_closed.remove(command)?;
        let began = entry.open_since.unwrap_or(entry.change.at);
        push(&mut self.past_circuits, entry);
        Some(began)
    }
}

fn push(latest: &mut VecDeque<Entry>, entry: Entry) {
    if latest.len() == LATEST {
        latest.pop_front();
    }
    latest.push_back(entry);
}
