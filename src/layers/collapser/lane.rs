//! Where the calls that may share a batch gather until it leaves.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::timeout_at;

use crate::call::Scope;
use crate::context::RequestContext;
use crate::error::Error;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

/// What a caller is told.
pub(super) struct Reply<V> {
    pub(super) answer: Result<V, Error>,
    /// The context of a global batch, whose log is also the caller's.
    pub(super) context: Option<RequestContext>,
}

/// The callers that wait for one key.
pub(super) struct Party<V> {
    pub(super) arrival: usize,
    pub(super) callers: Vec<(oneshot::Sender<Reply<V>>, Scope)>,
}

impl<V: Clone> Party<V> {
    pub(super) fn tell(self, answer: Result<V, Error>, context: Option<&RequestContext>) {
        let answers = std::iter::repeat_n(answer, self.callers.len());
        for ((caller, _), answer) in self.callers.into_iter().zip(answers) {
            // This fails only if the caller has left.
            drop(caller.send(Reply { answer, context: context.cloned() }));
        }
    }
}

pub(super) type Parties<K, V> = HashMap<K, Party<V>>;

/// A collapser's settings as one call found them.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// In nanoseconds, and above zero.
    pub(super) window: u64,
    pub(super) max_batch: u64,
}

/// The batch that still takes callers.
struct Open<K, V> {
    number: u64,
    leaves_at: Tick,
    parties: Parties<K, V>,
    task: oneshot::Sender<Parties<K, V>>,
}

impl<K, V> Open<K, V> {
    fn leave(self) {
        // If the task is gone, its callers learn so from this drop.
        drop(self.task.send(self.parties));
    }
}

struct State<K, V> {
    first_call: Option<Tick>,
    opened: u64,
    open: Option<Open<K, V>>,
}

pub(super) struct Lane<K, V>(Mutex<State<K, V>>);

impl<K, V> Lane<K, V> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { first_call: None, opened: 0, open: None })))
    }

    /// Seats a caller. If that opens a batch, somebody must see to its departure.
    pub(super) fn join(
        self: &Arc<Self>,
        key: K,
        caller: oneshot::Sender<Reply<V>>,
        terms: Terms,
    ) -> Option<Departure<K, V>>
    where
        K: Hash + Eq,
    {
        let (now, caller, mut departure) = (Tick::now(), (caller, Scope::of_caller()), None);
        let mut guard = self.0.lock();
        let state = &mut *guard;
        // A task that is late, perhaps on a runtime that nobody drives, must not hold up new callers.
        let overdue = state.open.take_if(|open| now >= open.leaves_at);
        let open = state.open.get_or_insert_with(|| {
            let first_call = *state.first_call.get_or_insert(now);
            let leaves_at = now + (terms.window - now.since(first_call) % terms.window);
            let (task, parties) = oneshot::channel();
            state.opened += 1;
            departure = Some((state.opened, leaves_at, parties));
            Open { number: state.opened, leaves_at, parties: HashMap::new(), task }
        });
        let arrival = open.parties.len();
        open.parties.entry(key).or_insert(Party { arrival, callers: Vec::new() }).callers.push(caller);
        let full = state.open.take_if(|open| open.parties.len() as u64 >= terms.max_batch);
        drop(guard);

        overdue.into_iter().chain(full).for_each(Open::leave);
        departure.map(|(number, at, parties)| Departure { lane: self.clone(), number, at, parties })
    }

    /// Calls off the batch that has not left yet, and returns its callers.
    pub(super) fn call_off(&self) -> Parties<K, V> {
        let open = self.0.lock().open.take();
        open.map(|open| open.parties).unwrap_or_default()
    }
}

/// A task's claim on one batch. However the task ends, the batch takes no more callers.
pub(super) struct Departure<K, V> {
    lane: Arc<Lane<K, V>>,
    number: u64,
    at: Tick,
    parties: oneshot::Receiver<Parties<K, V>>,
}

impl<K, V> Departure<K, V> {
    /// Waits until the batch is full or due. It is empty if it was called off.
    pub(super) async fn wait(mut self) -> Parties<K, V> {
        if let Ok(parties) = timeout_at(self.at.to_instant(), &mut self.parties).await {
            return parties.unwrap_or_default();
        }
        self.close();
        (&mut self.parties).await.unwrap_or_default()
    }

    fn close(&self) {
        let open = self.lane.0.lock().open.take_if(|open| open.number == self.number);
        if let Some(open) = open {
            open.leave();
        }
    }
}

impl<K, V> Drop for Departure<K, V> {
    fn drop(&mut self) {
        self.close();
    }
}
