//! Collects calls into a batch until the batch is full or due.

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

/// The reply to one caller.
pub(super) struct KeyReply<V> {
    pub(super) answer: Result<V, Error>,
    /// The context of a global batch. Its log is copied to the caller's context.
    pub(super) context: Option<RequestContext>,
}

/// The callers that wait for one key.
pub(super) struct KeyWaiters<V> {
    /// The key's position in the batch, by order of arrival.
    pub(super) arrival: usize,
    pub(super) callers: Vec<(oneshot::Sender<KeyReply<V>>, Scope)>,
}

impl<V: Clone> KeyWaiters<V> {
    pub(super) fn send(self, answer: Result<V, Error>, context: Option<&RequestContext>) {
        let answers = std::iter::repeat_n(answer, self.callers.len());
        for ((caller, _), answer) in self.callers.into_iter().zip(answers) {
            // This fails only if the caller has left.
            drop(caller.send(KeyReply { answer, context: context.cloned() }));
        }
    }
}

pub(super) type WaitersByKey<K, V> = HashMap<K, KeyWaiters<V>>;

/// A collapser's settings at the time of one call.
#[derive(Clone, Copy)]
pub(super) struct BatchConfig {
    /// In nanoseconds, and above zero.
    pub(super) window: u64,
    pub(super) max_batch: u64,
}

/// The batch that new callers join.
struct OpenBatch<K, V> {
    number: u64,
    due_at: Tick,
    by_key: WaitersByKey<K, V>,
    task: oneshot::Sender<WaitersByKey<K, V>>,
}

impl<K, V> OpenBatch<K, V> {
    fn dispatch(self) {
        // If the task is gone, this drops the callers' senders, which fails their calls.
        drop(self.task.send(self.by_key));
    }
}

struct QueueState<K, V> {
    first_call: Option<Tick>,
    opened: u64,
    open: Option<OpenBatch<K, V>>,
}

pub(super) struct BatchQueue<K, V>(Mutex<QueueState<K, V>>);

impl<K, V> BatchQueue<K, V> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(QueueState { first_call: None, opened: 0, open: None })))
    }

    /// Adds a caller. If that opens a new batch, returns the batch, which must then be run in a task.
    pub(super) fn join(
        self: &Arc<Self>,
        key: K,
        caller: oneshot::Sender<KeyReply<V>>,
        config: BatchConfig,
    ) -> Option<PendingBatch<K, V>>
    where
        K: Hash + Eq,
    {
        let (now, caller, mut pending) = (Tick::now(), (caller, Scope::of_caller()), None);
        let mut guard = self.0.lock();
        let state = &mut *guard;
        // A batch's task can be late, for example on a runtime that nobody drives. New callers must not wait for it.
        let overdue = state.open.take_if(|open| now >= open.due_at);
        let open = state.open.get_or_insert_with(|| {
            let first_call = *state.first_call.get_or_insert(now);
            let due_at = now + (config.window - now.since(first_call) % config.window);
            let (task, by_key) = oneshot::channel();
            state.opened += 1;
            pending = Some((state.opened, due_at, by_key));
            OpenBatch { number: state.opened, due_at, by_key: HashMap::new(), task }
        });
        let arrival = open.by_key.len();
        open.by_key.entry(key).or_insert(KeyWaiters { arrival, callers: Vec::new() }).callers.push(caller);
        let full = state.open.take_if(|open| open.by_key.len() as u64 >= config.max_batch);
        drop(guard);

        overdue.into_iter().chain(full).for_each(OpenBatch::dispatch);
        pending.map(|(number, due_at, by_key)| PendingBatch { queue: self.clone(), number, due_at, by_key })
    }

    /// Cancels the open batch, and returns its callers.
    pub(super) fn cancel(&self) -> WaitersByKey<K, V> {
        let open = self.0.lock().open.take();
        open.map(|open| open.by_key).unwrap_or_default()
    }
}

/// The handle through which a task receives its batch. Dropping it closes the batch to new callers.
pub(super) struct PendingBatch<K, V> {
    queue: Arc<BatchQueue<K, V>>,
    number: u64,
    due_at: Tick,
    by_key: oneshot::Receiver<WaitersByKey<K, V>>,
}

impl<K, V> PendingBatch<K, V> {
    /// Waits until the batch is full or due, and returns its callers. A cancelled batch has none.
    pub(super) async fn wait(mut self) -> WaitersByKey<K, V> {
        if let Ok(by_key) = timeout_at(self.due_at.to_instant(), &mut self.by_key).await {
            return by_key.unwrap_or_default();
        }
        self.close();
        (&mut self.by_key).await.unwrap_or_default()
    }

    fn close(&self) {
        let open = self.queue.0.lock().open.take_if(|open| open.number == self.number);
        if let Some(open) = open {
            open.dispatch();
        }
    }
}

impl<K, V> Drop for PendingBatch<K, V> {
    fn drop(&mut self) {
        self.close();
    }
}
