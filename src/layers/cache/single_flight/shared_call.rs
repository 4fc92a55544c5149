//! One call that several callers share. Any of them polls it, so it outlives the one that started it.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use super::Key;
use super::entry::{Entry, Variants};
use super::load::Load;
use super::lookup::Lookup;
use super::status::Status;
use super::store::InFlight;
use crate::call::{self, Attempt, Call, Detached};
use crate::command::Command;
use crate::context::RequestContext;
use crate::protocol::{Audience, Cacheable, Fit, Reuse, SendService};
use crate::runtime::sync::Mutex;

pub(super) struct SharedResult<A> {
    /// The answer itself, or the panic, which only the caller that started the call may have.
    pub(super) original: Mutex<Option<thread::Result<A>>>,
    /// Its outcome is counted by exactly one caller.
    pub(super) attempt: Attempt,
    /// `None` if the others must make calls of their own.
    pub(super) entry: Option<Entry>,
    /// Whether a fallback had a part in the answer or its body.
    pub(super) degraded: bool,
}

pub(super) type SharedCall<A> = Shared<BoxFuture<'static, Arc<SharedResult<A>>>>;

/// What a caller that found no entry is to do.
pub(super) enum Role<S, Request, A> {
    Leader(SharedCall<A>, Arc<Status>),
    /// The service and the request come back, in case the answer turns out not to be for sharing.
    Follower(SharedCall<A>, Fit, S, Request),
    /// An answer was stored just now, or the call in flight is not one to wait for.
    LookAgain(S, Request),
}

/// Joins the key's call in flight, or starts one. `seen` is what the caller found under the key, and could not use.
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
    // Declared before the guard: the future's drop takes the lock, and the other call holds the user's values.
    let (future, _replaced);
    let mut calls = store.calls.lock();
    let current = calls.get(&key);
    if let Some(InFlight { status, handle, upload }) = current
        && !status.is_overdue(call.started(), store.usual_load())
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

    let status = Arc::new(Status::new(call.started(), current.map(|current| &*current.status), store.usual_load()));
    let mut detached = Detached::new(call, status.resource());
    if lookup.audience != Audience::OneRequest {
        (detached.context, detached.deadline) = (None, None);
    }
    let load = Load::new(Command::<P>::new(call.command().clone()), lookup.clone(), status.clone());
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
    load: Load<P, K, P::Query>,
) -> Arc<SharedResult<A>> {
    let result = AssertUnwindSafe(call).catch_unwind().await;
    // Judging and copying run the user's code too, and its panic must not reach the other callers.
    let (original, entry, degraded) = {
        let mut finishing = pin!(AssertUnwindSafe(load.finish(result)).catch_unwind());
        // A body is made while it is read, so it must not see the context of whoever happens to poll.
        let finished = poll_fn(|cx| RequestContext::enter(context.clone(), || finishing.poll_unpin(cx)));
        finished.await.unwrap_or_else(|panic| (Err(panic), None, false))
    };
    Arc::new(SharedResult { original: Mutex::new(Some(original)), attempt, entry, degraded })
}
