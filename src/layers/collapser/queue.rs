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
pub(super) struct Waiters<V> {
    pub(super) arrival: usize,
    pub(super) callers: Vec<(oneshot::Sender<Reply<V>>, Scope)>,
}

impl<V: Clone> Waiters<V> {
    pub(super) fn tell(self, answer: Result<V, Error>, context: Option<&RequestContext>) {
        let answers = std::iter::repeat_n(answer, self.callers.len());
        for ((caller, _), answer) in self.callers.into_iter().zip(answers) {
            // This fails only if the caller has left.
            drop(caller.send(Reply { answer, context: context.cloned() }));
        }
    }
}

pub(super) type WaitersByKey<K, V> = HashMap<K, Waiters<V>>;

/// A collapser's settings as one call found them.
#[derive(Clone, Copy)]
pub(super) struct BatchConfig {
    /// In nanoseconds, and above zero.
    pub(super) window: u64,
    pub(super) max_batch: u64,
}

/// The batch that still takes callers.
struct Open<K, V> {
    number: u64,
    leaves_at: Tick,
    by_key: WaitersByKey<K, V>,
    task: oneshot::Sender<WaitersByKey<K, V>>,
}

impl<K, V> Open<K, V> {
    fn leave(self) {
        // If the task is gone, its callers learn so from this drop.
        drop(self.task.send(self.by_key));
    }
}

struct State<K, V> {
    first_call: Option<Tick>,
    opened: u64,
    open: Option<Open<K, V>>,
}

pub(super) struct Queue<K, V>(Mutex<State<K, V>>);

impl<K, V> Queue<K, V> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { first_call: None, opened: 0, open: None })))
    }

    /// Adds a caller. If that opens a batch, somebody must run it.
    pub(super) fn join(
        self: &Arc<Self>,
        key: K,
        caller: oneshot::Sender<Reply<V>>,
        config: BatchConfig,
    ) -> Option<PendingBatch<K, V>>
    where
        K: Hash + Eq,
    {
        let (now, caller, mut pending) = (Tick::now(), (caller, Scope::of_caller()), None);
        let mut guard = self.0.lock();
        let state = &mut *guard;
        // A task that is late, perhaps on a runtime that nobody drives, must not hold up new callers.
        let overdue = state.open.take_if(|open| now >= open.leaves_at);
        let open = state.open.get_or_insert_with(|| {
            let first_call = *state.first_call.get_or_insert(now);
            let leaves_at = now + (config.window - now.since(first_call) % config.window);
            let (task, by_key) = oneshot::channel();
            state.opened += 1;
            pending = Some((state.opened, leaves_at, by_key));
            Open { number: state.opened, leaves_at, by_key: HashMap::new(), task }
        });
        let arrival = open.by_key.len();
        open.by_key.entry(key).or_insert(Waiters { arrival, callers: Vec::new() }).callers.push(caller);
        let full = state.open.take_if(|open| open.by_key.len() as u64 >= config.max_batch);
        drop(guard);

        overdue.into_iter().chain(full).for_each(Open::leave);
        pending.map(|(number, at, by_key)| PendingBatch { queue: self.clone(), number, at, by_key })
    }

    /// Cancels the batch that has not left yet, and returns its callers.
    pub(super) fn cancel(&self) -> WaitersByKey<K, V> {
        let open = self.0.lock().open.take();
        open.map(|open| open.by_key).unwrap_or_default()
    }
}

/// A task's claim on one batch. However the task ends, the batch takes no more callers.
pub(super) struct PendingBatch<K, V> {
    queue: Arc<Queue<K, V>>,
    number: u64,
    at: Tick,
    by_key: oneshot::Receiver<WaitersByKey<K, V>>,
}

impl<K, V> PendingBatch<K, V> {
    /// Waits until the batch is full or due. It is empty if it was cancelled.
    pub(super) async fn wait(mut self) -> WaitersByKey<K, V> {
        if let Ok(by_key) = timeout_at(self.at.to_instant(), &mut self.by_key).await {
            return by_key.unwrap_or_default();
        }
        self.close();
        (&mut self.by_key).await.unwrap_or_default()
    }

    fn close(&self) {
        let open = self.queue.0.lock().open.take_if(|open| open.number == self.number);
        if let Some(open) = open {
            open.leave();
        }
    }
}

impl<K, V> Drop for PendingBatch<K, V> {
    fn drop(&mut self) {
        self.close();
    }
}
