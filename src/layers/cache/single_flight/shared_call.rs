//! One call that several callers share. Any of them can poll it, so it goes on if its leader is dropped.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use super::Key;
use super::entry::{Entry, Variants};
use super::load::LoadGuard;
use super::lookup::Lookup;
use super::status::CallStatus;
use super::store::InFlight;
use crate::call::{self, Attempt, Call, Detached};
use crate::command::Command;
use crate::context::RequestContext;
use crate::protocol::{Audience, Cacheable, Fit, Reuse, SendService};
use crate::runtime::sync::Mutex;

pub(super) struct SharedResult<A> {
    /// The original answer, or the panic. Only the leader takes it.
    pub(super) original: Mutex<Option<thread::Result<A>>>,
    /// Its outcome is counted by exactly one caller.
    pub(super) attempt: Attempt,
    /// The copy for the followers. `None` if they must make calls of their own.
    pub(super) entry: Option<Entry>,
    /// Whether a fallback supplied part of the answer or its body.
    pub(super) degraded: bool,
}

pub(super) type SharedCall<A> = Shared<BoxFuture<'static, Arc<SharedResult<A>>>>;

/// What a caller does after a miss.
pub(super) enum Role<S, Request, A> {
    Leader(SharedCall<A>, Arc<CallStatus>),
    /// The service and the request are returned, in case the follower cannot share the answer.
    Follower(SharedCall<A>, Fit, S, Request),
    /// An answer has just been stored, or this caller must not wait for the call in flight. It looks in the cache
    /// again, and otherwise calls the service by itself.
    LookAgain(S, Request),
}

/// Joins the key's call in flight, or starts one. `seen` holds the entries that the caller found but could not use.
pub(super) fn join_or_start<S, Request, P, K>(
    lookup: &Arc<Lookup<K, P::Query>>,
    seen: Option<&Variants>,
    inner: S,
    mut request: Request,
    call: &Call,
) -> Role<S, Request, Result<P::Response, P::Error>>
where
    S: SendService<Request>,
    Request: Send + 'static,
    P: Cacheable<S, Request>,
    K: Key,
{
    let (store, key, upload) = (&lookup.store, lookup.key.clone(), P::receive(&mut request).upload);
    // These are declared first so that they are dropped after the lock is released. Dropping the future takes the lock,
    // and the replaced call holds the user's values.
    let (future, _replaced);
    let mut calls = store.calls.lock();
    let current = calls.get(&key);
    if let Some(InFlight { status, handle, upload }) = current
        && !status.is_overdue(call.started(), store.load_time())
        && !upload.as_ref().is_some_and(|upload| upload.is_awaited())
        && let Some((future, first)) = handle.downcast_ref::<(WeakShared<_>, P::Query)>()
    {
        let fit = match seen.and_then(|seen| seen.first()) {
            _ if call::is_inside(&status.resource()) => Fit::No,
            _ if upload.as_ref().is_some_and(|upload| !upload.has_arrived()) => Fit::No,
            Some(earlier) if earlier.is_unshared() => Fit::No,
            earlier => P::fit(first, &lookup.query, earlier.and_then(|earlier| earlier.copy.downcast_ref())),
        };
        if fit == Fit::No {
            return Role::LookAgain(inner, request);
        }
        if let Some(future) = future.upgrade() {
            status.follow();
            return Role::Follower(future, fit, inner, request);
        }
    }
    if store.storage.get(&key).is_some_and(|now| seen.is_none_or(|seen| !Arc::ptr_eq(seen, &now))) {
        return Role::LookAgain(inner, request);
    }

    let status = Arc::new(CallStatus::new(call.started(), current.map(|current| &*current.status), store.load_time()));
    let mut detached = Detached::new(call, status.resource());
    if lookup.audience != Audience::OneRequest {
        (detached.context, detached.deadline) = (None, None);
    }
    let load = LoadGuard::new(Command::<P>::new(call.command().clone()), lookup.clone(), status.clone());
    let (attempt, context) = (detached.attempt.clone(), detached.context.clone());
    future = run_shared(detached.call::<S, Request, P>(inner, request), attempt, context, load).boxed().shared();
    let handle = Box::new((future.downgrade().expect("the future has not been polled"), lookup.query.clone()));
    _replaced = calls.insert(key, InFlight { status: status.clone(), handle, upload });
    Role::Leader(future, status)
}

async fn run_shared<Request, P: Reuse<Request, A>, K: Key, A>(
    call: impl Future<Output = A>,
    attempt: Attempt,
    context: Option<RequestContext>,
    load: LoadGuard<P, K, P::Query>,
) -> Arc<SharedResult<A>> {
    let result = AssertUnwindSafe(call).catch_unwind().await;
    // Judging and copying run the user's code too, and its panic must not reach the other callers.
    let (original, entry, degraded) = {
        let mut finishing = pin!(AssertUnwindSafe(load.finish(result)).catch_unwind());
        // Reading a body runs the service's code, which must not see the context of whichever caller polls it.
        let finished = poll_fn(|cx| RequestContext::enter(context.clone(), || finishing.poll_unpin(cx)));
        finished.await.unwrap_or_else(|panic| (Err(panic), None, false))
    };
    Arc::new(SharedResult { original: Mutex::new(Some(original)), attempt, entry, degraded })
}
