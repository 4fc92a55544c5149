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
struct WaitList {
    limit: Arg,
    calls: BTreeMap<Ticket, Waker>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    /// Empty lists are removed.
    lists: Vec<WaitList>,
    issued: u64,
}

impl Queue {
    pub(crate) fn len(&self) -> u64 {
        self.lists.iter().map(|list| list.calls.len() as u64).sum()
    }

    pub(crate) fn push(&mut self, limit: Arg) -> Ticket {
        self.issued += 1;
        let (ticket, waker) = (Ticket(self.issued), Waker::noop().clone());
        match self.lists.iter_mut().find(|list| list.limit == limit) {
            Some(list) => drop(list.calls.insert(ticket, waker)),
            None => self.lists.push(WaitList { limit, calls: BTreeMap::from([(ticket, waker)]) }),
        }
        ticket
    }

    pub(crate) fn waker_mut(&mut self, ticket: Ticket) -> Option<&mut Waker> {
        self.lists.iter_mut().find_map(|list| list.calls.get_mut(&ticket))
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        let waker = self.lists.iter_mut().find_map(|list| list.calls.remove(&ticket));
        self.lists.retain(|list| !list.calls.is_empty());
        waker
    }

    /// Removes calls, oldest first, while `take` gets a permit under their limit. Returns their wakers.
    pub(crate) fn serve(&mut self, take: impl Fn(Arg) -> bool) -> Vec<Waker> {
        let first = |list: &WaitList| list.calls.keys().next().copied();
        let mut served = Vec::new();
        loop {
            self.lists.sort_unstable_by_key(first);
            let Some(ticket) = self.lists.iter().find(|list| take(list.limit)).and_then(first) else { return served };
            served.extend(self.remove(ticket));
        }
    }
}
