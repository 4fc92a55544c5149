//! The replicas that discovery has listed, and the choice among them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slab::Slab;
use tower::discover::Change;

use super::candidate::{Candidates, bit};
use super::discovery::{Changes, Endpoint};
use super::replica::Replica;
use crate::runtime::clock::{self, Tick};
use crate::settings::SettingsError;

/// This many errors in a row eject a replica, provided that no more than half of all replicas are then ejected.
const ERRORS_TO_EJECT: u64 = 5;
/// Ejecting more than half takes this many. If a service often fails, each replica has five errors in a row by chance.
const ERRORS_TO_EJECT_MOST: u64 = 20;

pub(super) enum Unavailable {
    NoEndpoints,
    /// No endpoint's stack could be built. This is the reason for one of them.
    AllInvalid(SettingsError),
    /// Holds the nanoseconds until the first probe, or zero if that is unknown.
    AllEjected(u64),
}

pub(super) struct Set<S> {
    /// `None` while a call polls the stream, and after the stream has ended.
    pub(super) changes: Option<Changes<S>>,
    indexes: HashMap<String, usize>,
    members: Slab<(Arc<Replica>, S)>,
    /// The endpoints that are left out because their stacks could not be built.
    invalid: BTreeMap<String, SettingsError>,
    /// `None` after a change, until the next choice.
    candidates: Option<Candidates>,
}

impl<S> Set<S> {
    pub(super) fn new(changes: Changes<S>) -> Self {
        let (indexes, members, invalid) = Default::default();
        Self { changes: Some(changes), indexes, members, invalid, candidates: None }
    }

    /// Returns the member that the change removes or replaces, for the caller to drop when it holds no lock.
    pub(super) fn apply(&mut self, change: Change<String, Endpoint<S>>) -> Option<(Arc<Replica>, S)> {
        let (Change::Insert(key, _) | Change::Remove(key)) = &change;
        let removed = self.indexes.remove(key).map(|index| self.members.remove(index));
        self.invalid.remove(key);
        self.candidates = None;
        match change {
            Change::Insert(key, Ok(member)) => _ = self.indexes.insert(key, self.members.insert(member)),
            Change::Insert(key, Err(error)) => _ = self.invalid.insert(key, error),
            Change::Remove(_) => {}
        }
        removed
    }

    pub(super) fn first_error(&self) -> Option<SettingsError> {
        self.invalid.values().next().cloned()
    }

    /// Chooses a replica, and returns its bit and its stack. A replica in `tried` is chosen only if no other is
    /// available.
    pub(super) fn choose(&mut self, tried: u64) -> Result<(u64, &S), Unavailable> {
        loop {
            let replicas = self.members.iter().map(|(index, (replica, _))| (index, replica));
            let candidates = self.candidates.get_or_insert_with(|| Candidates::new(replicas));
            let chosen = candidates.choose(tried).or_else(|| candidates.choose(0));
            let index = chosen.ok_or_else(|| self.why_unavailable())?;
            let replica = &self.members[index].0;
            if self.is_outlier(replica.command.circuit().errors_in_a_row()) {
                replica.command.circuit().eject();
            } else {
                replica.note_chosen();
                return Ok((bit(index), &self.members[index].1));
            }
        }
    }

    fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.members.iter().map(|(_, (replica, _))| &**replica)
    }

    /// A replica is an outlier only if another is answering. Errors that all replicas share are left to their breakers.
    fn is_outlier(&self, errors: u64) -> bool {
        let is_answering = |other: &Replica| !other.is_ejected() && other.command.circuit().errors_in_a_row() == 0;
        let has_room = || self.replicas().filter(|other| other.is_ejected()).count() < self.members.len() / 2;
        errors >= ERRORS_TO_EJECT && (errors >= ERRORS_TO_EJECT_MOST || has_room()) && self.replicas().any(is_answering)
    }

    fn why_unavailable(&self) -> Unavailable {
        if self.members.is_empty() {
            return self.first_error().map_or(Unavailable::NoEndpoints, Unavailable::AllInvalid);
        }
        let waits = self.replicas().filter_map(|replica| replica.command.circuit().status(Tick::now()).1);
        Unavailable::AllEjected(waits.min().map_or(0, clock::nanos))
    }
}
