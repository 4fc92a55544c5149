use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime;
use tokio::sync::oneshot;
use tower::{BoxError, Service};
use tracing::Instrument;

use super::batch::Backend;
use super::future::JoinState;
use super::queue::{BatchConfig, BatchQueue, KeyReply};
use super::{NoAnswer, ResponseFuture};
use crate::command::{Command, Warning};
use crate::context::{LayerId, RequestContext};
use crate::error::{Error, ErrorKind};
use crate::settings::{Arg, Setting};

/// The resolution of tokio's timer, in nanoseconds.
const SHORTEST_WINDOW: u64 = 1_000_000;

/// A service that looks up one key, and combines many such calls into one call to a batch service. See the
/// [module](super).
///
/// Clones share their batches. The service is always ready.
pub struct Collapser<K, V> {
    backend: Arc<Backend<K, V>>,
    id: LayerId,
    /// The queue that all requests share. If this is `None`, each request has its own queue.
    global: Option<Arc<BatchQueue<K, V>>>,
    window: Arg,
    max_batch: Arg,
}

/// One request's queue. An open batch keeps the context alive, so this is dropped with waiting callers only by
/// `RequestContext::end`.
struct RequestQueue<K, V: Clone>(Arc<BatchQueue<K, V>>, Command);

impl<K, V: Clone> Drop for RequestQueue<K, V> {
    fn drop(&mut self) {
        for waiters in self.0.cancel().into_values() {
            waiters.send(Err(NoAnswer::ContextEnded.into_error(&self.1)), None);
        }
    }
}

impl<K: Hash + Eq + Clone + Send + 'static, V: Clone + Send + 'static> Collapser<K, V> {
    /// Creates a collapser around `batch`, a service that answers with pairs of key and value, such as a `HashMap`.
    #[must_use]
    pub fn new<S>(command: &Command, batch: S) -> Self
    where
        S: Service<Vec<K>, Future: Send, Error: Into<BoxError> + Send> + Clone + Send + Sync + 'static,
        S::Response: IntoIterator<Item = (K, V)>,
    {
        Self::with(Backend::new(command.mount(Setting::CollapserEnabled), batch, |_, reply| {
            reply.into_iter().map(|(key, value)| (key, Ok(value))).collect()
        }))
    }

    /// Like [`new`](Self::new), for a service that answers with pairs of key and `Result`. An item's error fails only
    /// the callers of its key.
    #[must_use]
    pub fn with_item_errors<S, E>(command: &Command, batch: S) -> Self
    where
        S: Service<Vec<K>, Future: Send, Error: Into<BoxError> + Send> + Clone + Send + Sync + 'static,
        S::Response: IntoIterator<Item = (K, Result<V, E>)>,
        E: Into<BoxError> + 'static,
    {
        Self::with(Backend::new(command.mount(Setting::CollapserEnabled), batch, |command, reply| {
            let adopt = |error| command.state.rules.adopt_error(error, |_| ErrorKind::Failure);
            reply.into_iter().map(|(key, item)| (key, item.map_err(adopt))).collect()
        }))
    }

    fn with(backend: Backend<K, V>) -> Self {
        Self {
            backend: Arc::new(backend),
            id: LayerId::default(),
            global: None,
            window: Arg::NONE,
            max_batch: Arg::NONE,
        }
    }

    /// Lets the calls of all requests share batches. A key's value must then depend only on the key, and not on who
    /// asks.
    ///
    /// Each batch runs in a fresh context, without any caller's values, cache entries, span or task-locals. The
    /// batch's log is copied to each caller's log.
    #[must_use]
    pub fn global(mut self) -> Self {
        self.global = Some(BatchQueue::new());
        self
    }

    /// Sets the time between batches, which is the longest that a call waits for others. The default is 10 ms. A
    /// shorter window than 1 ms is treated as 1 ms.
    #[must_use]
    pub fn window(mut self, window: Duration) -> Self {
        self.window = self.backend.command.arg(Setting::CollapserWindow, window);
        self
    }

    /// Sets how many distinct keys fill a batch. A full batch is sent at once. The default is 1,000.
    ///
    /// # Panics
    ///
    /// If `keys` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn max_batch(mut self, keys: usize) -> Self {
        self.max_batch = self.backend.command.arg(Setting::CollapserMaxBatch, keys);
        self
    }

    pub(super) fn join(&self, key: K) -> oneshot::Receiver<KeyReply<V>> {
        let tuning = &self.backend.command.state.tuning;
        let window = tuning.get(Setting::CollapserWindow, self.window).max(SHORTEST_WINDOW);
        let (queue, max_batch) = match self.queue() {
            Some(queue) => (queue, tuning.get(Setting::CollapserMaxBatch, self.max_batch)),
            None => (BatchQueue::new(), 1),
        };
        let (caller, reply) = oneshot::channel();
        if let Some(pending) = queue.join(key, caller, BatchConfig { window, max_batch }) {
            let backend = self.backend.clone();
            if self.global.is_some() {
                let context = RequestContext::new();
                tokio::spawn(context.scope(backend.run(pending, Some(context.clone()))));
            } else {
                tokio::spawn(RequestContext::carry_without_deadline(backend.run(pending, None)).in_current_span());
            }
        }
        reply
    }

    /// Returns the queue that this call should join, or `None` if it must be sent alone.
    fn queue(&self) -> Option<Arc<BatchQueue<K, V>>> {
        let command = &self.backend.command;
        if !command.state.is(Setting::CollapserEnabled) {
            return None;
        }
        let of_request = |context: &RequestContext| {
            context.layer_state(&self.id, || RequestQueue::<K, V>(BatchQueue::new(), command.clone()))
        };
        let queue = self.global.clone().or_else(|| Some(RequestContext::with_current(of_request)?.0.clone()));
        if queue.is_none() && command.state.is_first(Warning::NoContext) {
            tracing::warn!(
                command = ?command.name(),
                "the collapser has no RequestContext, so it sends each key alone; add a RequestContextLayer to the server, or make it global",
            );
        }
        queue
    }
}

impl<K: Hash + Eq + Clone + Send + 'static, V: Clone + Send + 'static> Service<K> for Collapser<K, V> {
    type Response = V;
    type Error = Error;
    type Future = ResponseFuture<K, V>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, key: K) -> Self::Future {
        let has_queue = self.global.is_some() || RequestContext::with_current(|_| ()).is_some();
        let state = if has_queue && runtime::Handle::try_current().is_ok() {
            JoinState::Joined(self.join(key))
        } else {
            JoinState::Deferred(Some(Box::new((self.clone(), key))))
        };
        ResponseFuture { command: self.backend.command.clone(), state }
    }
}

impl<K, V> Clone for Collapser<K, V> {
    fn clone(&self) -> Self {
        Self { backend: self.backend.clone(), id: self.id.clone(), global: self.global.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Collapser<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collapser")
            .field("command", &self.backend.command)
            .field("global", &self.global.is_some())
            .finish_non_exhaustive()
    }
}
