//! The queue of calls that wait for a permit, in order of arrival.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::settings::Arg;

/// Identifies a waiting call. A ticket that is no longer in the queue has been given a permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// The calls that wait under the same limit. Each limit has its own list, so that calls under a lower limit do not
/// block calls under a higher one.
#[derive(Debug)]
struct Lane {
    limit: Arg,
    calls: BTreeMap<Ticket, Waker>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// Empty lists are removed.
    lanes: Vec<Lane>,
    issued: u64,
}

impl Queue {
    pub(crate) fn len(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.calls.len() as u64).sum()
    }

    pub(crate) fn push(&mut self, limit: Arg) -> Ticket {
        self.issued += 1;
        let (ticket, waker) = (Ticket(self.issued), Waker::noop().clone());
        match self.lanes.iter_mut().find(|lane| lane.limit == limit) {
            Some(lane) => drop(lane.calls.insert(ticket, waker)),
            None => self.lanes.push(Lane { limit, calls: BTreeMap::from([(ticket, waker)]) }),
        }
        ticket
    }

    pub(crate) fn waker_mut(&mut self, ticket: Ticket) -> Option<&mut Waker> {
        self.lanes.iter_mut().find_map(|lane| lane.calls.get_mut(&ticket))
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        let waker = self.lanes.iter_mut().find_map(|lane| lane.calls.remove(&ticket));
        self.lanes.retain(|lane| !lane.calls.is_empty());
        waker
    }

    /// Removes calls, oldest first, while `take` gets a permit under their limit. Returns their wakers.
    pub(crate) fn serve(&mut self, take: impl Fn(Arg) -> bool) -> Vec<Waker> {
        let first = |lane: &Lane| lane.calls.keys().next().copied();
        let mut served = Vec::new();
        loop {
            self.lanes.sort_unstable_by_key(first);
            let Some(ticket) = self.lanes.iter().find(|lane| take(lane.limit)).and_then(first) else { return served };
            served.extend(self.remove(ticket));
        }
    }
}
