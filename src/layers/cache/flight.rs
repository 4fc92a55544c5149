//! One call that several callers share. Any of them polls it, so it outlives the one that started it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use super::Key;
use super::lookup::Lookup;
use super::shelf::{Kept, Unshared, Variants};
use super::store::{Listing, Status};
use crate::call::{self, Attempt, Call, Detached, Scope};
use crate::command::Command;
use crate::context::RequestContext;
use crate::outcome::Outcome;
use crate::protocol::{Audience, Cacheable, Reuse, SendService};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

/// What a shared call came to.
pub(super) struct Landing<A> {
    /// The answer itself, or the panic, which only the caller that started the call may have.
    pub(super) original: Mutex<Option<thread::Result<A>>>,
    /// Its outcome is counted by exactly one caller.
    pub(super) attempt: Attempt,
    /// `None` if the others must make calls of their own.
    pub(super) copy: Option<Kept>,
    /// Whether a fallback had a part in the answer or its body.
    pub(super) degraded: bool,
}

type Future<A> = BoxFuture<'static, Arc<Landing<A>>>;

pub(super) struct Flight<A> {
    pub(super) future: Shared<Future<A>>,
    pub(super) status: Arc<Status>,
}

/// What a caller that missed the shelf is to do.
pub(super) enum Boarding<S, Request, A> {
    Lead(Flight<A>),
    /// The service and the request come back, in case the answer turns out not to be for sharing.
    Follow(Flight<A>, S, Request),
    /// An answer landed just now, or the call in flight is not one to wait for.
    LookAgain(S, Request),
}

/// Takes the call off the list, however it ends.
struct Listed<K: Key, Q> {
    lookup: Lookup<K, Q>,
    status: Arc<Status>,
}

impl<K: Key, Q> Drop for Listed<K, Q> {
    fn drop(&mut self) {
        // A panic from the key would leak an answer that is being returned. A listing that stays behind is dead, and
        // the key's next call replaces it.
        let _ =
            catch_unwind(AssertUnwindSafe(|| self.lookup.store.land(&self.lookup.key, &self.status, None, |_| false)));
    }
}

/// `seen` is what the caller found on the shelf, and could not use.
pub(super) fn board<S, Request, P, K>(
    lookup: &Lookup<K, P::Question>,
    seen: Option<&Variants>,
    inner: S,
    mut request: Request,
    call: &Call,
) -> Boarding<S, Request, Result<P::Response, P::Error>>
where
    S: SendService<Request>,
    Request: Send + 'static,
    P: Cacheable<S, Request>,
    K: Key,
{
    let (own_lookup, key) = (lookup.clone(), lookup.key.clone());
    let upload = P::receive(&mut request).upload;
    // Its drop takes the lock, so it must outlive the guard if the key panics.
    let future;
    let mut flights = lookup.store.flights.lock();
    if let Some(listing) = flights.get(&key).filter(|listing| !listing.is_stalled())
        && let Some((future, first)) = listing.flight.downcast_ref::<(WeakShared<_>, P::Question)>()
    {
        let earlier = seen.and_then(|seen| seen.first()).map(|kept| &kept.copy);
        if call::is_inside(&listing.status.resource())
            || listing.upload.as_ref().is_some_and(|upload| !upload.has_arrived())
            || earlier.is_some_and(|copy| copy.is::<Unshared>())
            || !P::may_share(first, &lookup.question, earlier.and_then(|copy| copy.downcast_ref()))
        {
            return Boarding::LookAgain(inner, request);
        }
        if let Some(future) = future.upgrade() {
            listing.status.follow();
            return Boarding::Follow(Flight { future, status: listing.status.clone() }, inner, request);
        }
    }
    if lookup.store.shelf.get(&key).is_some_and(|now| seen.is_none_or(|seen| !Arc::ptr_eq(seen, &now))) {
        return Boarding::LookAgain(inner, request);
    }

    let status = Arc::<Status>::default();
    let mut detached = Detached::new(call, status.resource());
    if lookup.store.audience() == Audience::Everyone {
        (detached.context, detached.deadline) = (None, None);
    }
    let command = Command::<P>::new(call.command().clone());
    let listed = Listed { lookup: own_lookup, status: status.clone() };
    let (attempt, context) = (detached.attempt.clone(), detached.context.clone());
    future = fly(detached.call::<S, Request, P>(inner, request), attempt, context, command, listed).boxed().shared();
    let flight = Box::new((future.downgrade().expect("the future has not been polled"), lookup.question.clone()));
    let superseded = flights.remove_entry(&key);
    flights.insert(key, Listing { status: status.clone(), flight, upload });
    drop(flights);
    drop(superseded);
    Boarding::Lead(Flight { future, status })
}

async fn fly<Request, P, K, A>(
    call: impl std::future::Future<Output = A>,
    attempt: Attempt,
    context: Option<RequestContext>,
    command: Command<P>,
    listed: Listed<K, P::Question>,
) -> Arc<Landing<A>>
where
    P: Reuse<Request, A>,
    K: Key,
{
    let result = AssertUnwindSafe(call).catch_unwind().await;
    // Judging and copying run the user's code too, and its panic must not reach the other callers.
    let (original, copy, degraded) = {
        let mut shelving = pin!(AssertUnwindSafe(shelve(result, command, listed)).catch_unwind());
        // A body is made while it is read, so it must not see the context of whoever happens to poll.
        let shelved = poll_fn(|cx| RequestContext::enter(context.clone(), || shelving.poll_unpin(cx)));
        shelved.await.unwrap_or_else(|panic| (Err(panic), None, false))
    };
    Arc::new(Landing { original: Mutex::new(Some(original)), attempt, copy, degraded })
}

/// Gives the result back with a copy for the other callers, which is also kept if it is fit to be, and
/// whether it is degraded.
async fn shelve<Request, P, K, A>(
    result: thread::Result<A>,
    command: Command<P>,
    listed: Listed<K, P::Question>,
) -> (thread::Result<A>, Option<Kept>, bool)
where
    P: Reuse<Request, A>,
    K: Key,
{
    let Lookup { store, key, question, terms, .. } = &listed.lookup;
    let degraded = listed.status.is_degraded();
    let is_shareable = |degraded: bool| !degraded || store.audience() == Audience::OneRequest;
    let answer = match result {
        Ok(answer) if is_shareable(degraded) => answer,
        unshared => return (unshared, None, degraded),
    };
    let outcome = P::judge(&command.state.rules, &answer);
    let scope = Scope::of_caller().inside(listed.status.resource());
    let (answer, copy) = scope.run(P::copy(answer, question.clone(), terms.max_body)).await;
    let (degraded, unanswered) = (listed.status.is_degraded(), outcome.is_unanswered());
    let keep = |copy| Kept { copy, at: Tick::now(), unanswered, degraded };
    let copy = copy.filter(|_| is_shareable(degraded)).map(|copy| keep(Arc::new(copy)));
    let kept = match &copy {
        Some(copy) => (terms.keep_failures || (outcome == Outcome::Success && !degraded)).then(|| copy.clone()),
        None => (listed.status.is_followed() && !unanswered && !degraded).then(|| keep(Arc::new(Unshared))),
    };
    store.land(key, &listed.status, kept.map(|kept| (kept, terms.capacity)), |old| {
        old.copy.is::<Unshared>() || old.copy.downcast_ref().is_some_and(|old| P::answers(old, question))
    });
    (Ok(answer), copy, degraded)
}
