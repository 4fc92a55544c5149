//! Keeps a registry's recent changes. Circuits and settings have separate limits, so that a flood of one kind cannot
//! push out the changes that explain an outage.

#![cfg_attr(not(feature = "dashboard"), allow(dead_code, reason = "only the dashboard reads all of it"))]

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use super::CircuitState::{Closed, HalfOpen, Open};
use super::{Change, ChangeKind};

/// How many entries are kept in each of `settings` and `past_circuits`.
const MAX_ENTRIES: usize = 256;
/// Bounds `not_closed`. A command can be removed while its circuit is open, and its entry would then stay for ever.
const MAX_NOT_CLOSED: usize = 10_000;

/// A change, with the probes that followed it if it opened a circuit.
#[derive(Clone)]
pub(crate) struct TimelineEntry {
    pub(crate) change: Arc<Change>,
    /// When the circuit opened, if it was open before this change.
    pub(crate) open_since: Option<SystemTime>,
    pub(crate) failed_probes: u64,
    /// The state changes of the latest failed probe, and of the probe that has begun since, if any.
    pub(crate) probes: Vec<Arc<Change>>,
}

impl TimelineEntry {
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
    /// The sequence number of the latest change.
    pub(crate) sequence: u64,
    /// Every change that is not a circuit's: settings, refused updates and outages of a shared quota.
    settings: VecDeque<TimelineEntry>,
    past_circuits: VecDeque<TimelineEntry>,
    /// The latest entry of each circuit that is not in the plain closed state, by command.
    not_closed: HashMap<Arc<str>, TimelineEntry>,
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
    pub(super) fn record(&mut self, kind: ChangeKind) -> Arc<Change> {
        self.sequence += 1;
        let change = Arc::new(Change { sequence: self.sequence, at: SystemTime::now(), kind });
        let ChangeKind::Circuit { command, from, to, .. } = &change.kind else {
            push_bounded(&mut self.settings, TimelineEntry::new(change.clone(), None));
            return change;
        };
        if let (Open | HalfOpen, Open | HalfOpen, Some(outage)) = (from, to, self.not_closed.get_mut(command)) {
            outage.add_probe(change.clone(), *to == Open);
        } else {
            let before = self.archive(command).filter(|_| from.is_open());
            let entry = TimelineEntry::new(change.clone(), before);
            if *to == Closed {
                push_bounded(&mut self.past_circuits, entry);
            } else {
                self.insert_not_closed(command, entry);
            }
        }
        change
    }

    /// Returns all entries, oldest first.
    pub(crate) fn entries(&self) -> Vec<&TimelineEntry> {
        let mut entries: Vec<_> =
            self.settings.iter().chain(&self.past_circuits).chain(self.not_closed.values()).collect();
        entries.sort_unstable_by_key(|entry| entry.change.sequence);
        entries
    }

    /// Returns all changes, oldest first, including those of the probes that are kept.
    pub(super) fn changes(&self) -> Vec<Arc<Change>> {
        let entries = self.entries().into_iter();
        let mut changes: Vec<_> =
            entries.flat_map(|entry| entry.probes.iter().chain([&entry.change])).cloned().collect();
        changes.sort_unstable_by_key(|change| change.sequence);
        changes
    }

    fn insert_not_closed(&mut self, command: &Arc<str>, entry: TimelineEntry) {
        if self.not_closed.len() == MAX_NOT_CLOSED
            && let Some((least_recent, _)) = self.not_closed.iter().min_by_key(|(_, entry)| entry.last_sequence())
        {
            self.archive(&least_recent.clone());
        }
        self.not_closed.insert(command.clone(), entry);
    }

    /// Moves a circuit's entry from `not_closed` to `past_circuits`, and returns when its outage began.
    fn archive(&mut self, command: &str) -> Option<SystemTime> {
        let entry = self.not_closed.remove(command)?;
        let began = entry.open_since.unwrap_or(entry.change.at);
        push_bounded(&mut self.past_circuits, entry);
        Some(began)
    }
}

fn push_bounded(latest: &mut VecDeque<TimelineEntry>, entry: TimelineEntry) {
    if latest.len() == MAX_ENTRIES {
        latest.pop_front();
    }
    latest.push_back(entry);
}
