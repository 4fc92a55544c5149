//! The replicas that discovery has listed, and the choice among them.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::{BoxStream, Fuse};
use futures_util::{FutureExt, StreamExt};
use slab::Slab;
use tokio::task::coop::unconstrained;
use tower::discover::Change;

use super::candidate::{Candidates, bit};
use super::replica::Replica;
use crate::runtime::clock::{self, Tick};

/// This many errors in a row eject a replica, as long as no more than half of them are out then.
const ERRORS_TO_EJECT: u64 = 5;
/// It takes this many to go past half. Chance gives five in a row to every replica of a service that often fails.
const ERRORS_TO_EJECT_MOST: u64 = 20;
/// So that a stream of changes that never pauses cannot hold a call for ever.
const MAX_CHANGES: usize = 10_000;

pub(super) type Changes<S> = BoxStream<'static, Change<String, (Arc<Replica>, S)>>;

pub(super) enum Unavailable {
    NoEndpoints,
    /// With the nanoseconds until the first probe, or zero if that is unknown.
    AllEjected(u64),
}

pub(super) struct Set<S> {
    changes: Fuse<Changes<S>>,
    indexes: HashMap<String, usize>,
    members: Slab<(Arc<Replica>, S)>,
    candidates: Candidates,
}

impl<S> Set<S> {
    pub(super) fn new(changes: Changes<S>) -> Self {
        Self { changes: changes.fuse(), indexes: HashMap::new(), members: Slab::new(), candidates: Candidates::new([]) }
    }

    /// Takes in the changes that discovery has ready. Calls drive this, so it needs no task.
    pub(super) fn update(&mut self) {
        let ready = std::iter::from_fn(|| unconstrained(self.changes.next()).now_or_never().flatten());
        let mut has_changed = false;
        for change in ready.take(MAX_CHANGES) {
            let gone = match change {
                Change::Insert(key, member) => self.indexes.insert(key, self.members.insert(member)),
                Change::Remove(key) => self.indexes.remove(&key),
            };
            drop(gone.map(|index| self.members.remove(index)));
            has_changed = true;
        }
        if has_changed {
            self.candidates = Candidates::new(self.members.iter().map(|(index, (replica, _))| (index, replica)));
        }
    }

    /// A replica's bit and stack. One in `tried` is chosen only if no other is available.
    pub(super) fn choose(&mut self, tried: u64) -> Result<(u64, &S), Unavailable> {
        loop {
            let chosen = self.candidates.choose(tried).or_else(|| self.candidates.choose(0));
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

    /// Errors that all replicas share are left to each one's breaker, which waits for more evidence.
    fn is_outlier(&self, errors: u64) -> bool {
        let is_answering = |other: &Replica| !other.is_ejected() && other.command.circuit().errors_in_a_row() == 0;
        let has_room = || self.replicas().filter(|other| other.is_ejected()).count() < self.members.len() / 2;
        errors >= ERRORS_TO_EJECT && (errors >= ERRORS_TO_EJECT_MOST || has_room()) && self.replicas().any(is_answering)
    }

    fn why_unavailable(&self) -> Unavailable {
        if self.members.is_empty() {
            return Unavailable::NoEndpoints;
        }
        let waits = self.replicas().filter_map(|replica| replica.command.circuit().status(Tick::now()).1);
        Unavailable::AllEjected(waits.min().map_or(0, clock::nanos))
    }
}
