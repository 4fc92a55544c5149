//! Sends one batch to the service, and passes the answers to its callers.

use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{BoxFuture, Either, select};
use futures_util::{FutureExt, TryFutureExt};
use tower::Service;

use super::NoAnswer;
use super::queue::{PendingBatch, WaitersByKey};
use crate::call::{Call, Forward, Guarded, Inner, Policy, Scope};
use crate::command::Command;
use crate::context::RequestContext;
use crate::error::{Error, ErrorKind, Panicked};
use crate::outcome::Action;
use crate::protocol::{Fallible, Plain, SendService};

pub(super) type Items<K, V> = Vec<(K, Result<V, Error>)>;

/// Calls the batch service, given the keys and the number of callers.
type SendKeys<K, V> = dyn Fn(Vec<K>, usize) -> BoxFuture<'static, Result<Items<K, V>, Error>> + Send + Sync;

/// The batch service with its type erased, so that users can name the type of a `Collapser`.
pub(super) struct Backend<K, V> {
    pub(super) command: Command,
    send: Box<SendKeys<K, V>>,
}

impl<K: Hash + Eq + Clone + Send + 'static, V: Clone + Send + 'static> Backend<K, V> {
    pub(super) fn new<S: SendService<Vec<K>> + Fallible<Vec<K>> + Sync>(
        command: Command,
        service: S,
        read: fn(&Command, S::Response) -> Items<K, V>,
    ) -> Self {
        let own = command.clone();
        let send = move |keys, callers| {
            let command = own.clone();
            let mut service = Guarded::new(BatchPolicy { command: command.clone(), callers }, service.clone());
            service.call(keys).map_ok(move |reply| read(&command, reply)).boxed()
        };
        Self { command, send: Box::new(send) }
    }

    /// Waits until the batch is due, sends it, and answers its callers. `context` is the batch's own context, which
    /// only a global collapser has.
    pub(super) async fn run(self: Arc<Self>, pending: PendingBatch<K, V>, context: Option<RequestContext>) {
        let mut by_key = pending.wait().await;
        by_key.retain(|_, waiters| {
            waiters.callers.retain(|(caller, _)| !caller.is_closed());
            !waiters.callers.is_empty()
        });
        if by_key.is_empty() {
            return;
        }
        let scope: Scope = by_key.values().flat_map(|waiters| &waiters.callers).map(|(_, scope)| scope).collect();
        let Some(result) = scope.run(self.send_while_awaited(&mut by_key)).await else { return };

        let (items, failure) = result.map_or_else(|error| (Vec::new(), Some(error)), |items| (items, None));
        for (key, answer) in items {
            if let Some(waiters) = by_key.remove(&key) {
                waiters.send(answer, context.as_ref());
            }
        }
        for waiters in by_key.into_values() {
            waiters.send(
                Err(failure.clone().unwrap_or_else(|| NoAnswer::Missing.into_error(&self.command))),
                context.as_ref(),
            );
        }
    }

    /// Sends the batch and returns the service's reply, or `None` as soon as every caller has left.
    async fn send_while_awaited(&self, by_key: &mut WaitersByKey<K, V>) -> Option<Result<Items<K, V>, Error>> {
        let mut keys: Vec<_> = by_key.iter().map(|(key, waiters)| (waiters.arrival, key.clone())).collect();
        keys.sort_unstable_by_key(|(arrival, _)| *arrival);
        let keys: Vec<_> = keys.into_iter().map(|(_, key)| key).collect();
        let callers: Vec<_> = by_key.values_mut().flat_map(|waiters| &mut waiters.callers).collect();
        self.command.state.count_batch(keys.len());

        let count = callers.len();
        let reply = pin!(AssertUnwindSafe(async { (self.send)(keys, count).await }).catch_unwind());
        let all_left = pin!(async {
            for (caller, _) in callers {
                caller.closed().await;
            }
        });
        let Either::Left((reply, _)) = select(reply, all_left).await else { return None };
        let rules = &self.command.state.rules;
        Some(reply.unwrap_or_else(|panic| Err(rules.error(ErrorKind::Failure).with_source(Panicked::new(&*panic)))))
    }
}

/// The outermost layer of a batch. It counts the batch as one call of the command, even if the batch service has no
/// layers.
struct BatchPolicy {
    command: Command,
    callers: usize,
}

impl<S: Fallible<Keys> + Clone, Keys> Policy<S, Keys> for BatchPolicy {
    type Protocol = Plain;
    type Response = S::Response;
    type Error = Error;
    type Step = Inner<S, Keys, Plain>;

    fn command(&self) -> &Command {
        &self.command
    }

    fn start(&self, inner: &mut S, keys: Keys, call: &Call) -> Self::Step {
        // The metrics count every caller, but the request's log needs the action only once.
        call.act(Action::Collapsed);
        (1..self.callers).for_each(|_| self.command.state.count_action(call.started(), Action::Collapsed));
        Forward::start(inner, keys)
    }
}
