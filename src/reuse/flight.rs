//! One call that several callers share. Any of them polls it, so it outlives the one that started it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::thread;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use super::Key;
use super::lookup::Lookup;
use super::shelf::{Kept, Variants};
use super::store::{Listing, Status};
use crate::call::{self, Call, Detached};
use crate::clock::Tick;
use crate::protocol::{Audience, Cacheable, Reuse, SendService};
use crate::sync::Mutex;
use crate::{Command, Outcome};

/// What a shared call came to.
pub(super) struct Landing<A> {
    /// The answer itself, or the panic, which only the caller that started the call may have.
    pub(super) original: Mutex<Option<thread::Result<A>>>,
    /// The call's outcome, which exactly one caller counts as its own.
    pub(super) reports: Mutex<Option<Detached>>,
    /// `None` if the others must make calls of their own.
    pub(super) copy: Option<Kept>,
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
    /// An answer landed just now, or this code is itself part of the call in flight.
    LookAgain(S, Request),
}

/// Takes the call off the list, however it ends.
struct Listed<K: Key, Q> {
    lookup: Lookup<K, Q>,
    status: Arc<Status>,
}

impl<K: Key, Q> Drop for Listed<K, Q> {
    fn drop(&mut self) {
        self.lookup.store.land(&self.lookup.key, &self.status, None, |_| false);
    }
}

/// `seen` is what the caller found on the shelf, and could not use.
pub(super) fn board<S, Request, P, K>(
    lookup: &Lookup<K, P::Question>,
    seen: Option<&Variants>,
    inner: S,
    request: Request,
    call: &Call<'_>,
) -> Boarding<S, Request, Result<P::Response, P::Error>>
where
    S: SendService<Request>,
    Request: Send + 'static,
    P: Cacheable<S, Request>,
    K: Key,
{
    let (own_lookup, key) = (lookup.clone(), lookup.key.clone());
    // Its drop takes the lock, so it must outlive the guard if the key panics.
    let future;
    let mut flights = lookup.store.flights.lock();
    // Once its leader has left, a call may be hung, and callers that keep joining would keep it so for ever.
    if let Some(listing) = flights.get(&key).filter(|listing| listing.status.has_leader()) {
        if call::is_held(listing.status.key()) {
            return Boarding::LookAgain(inner, request);
        }
        if let Some(future) = listing.flight.downcast_ref().and_then(WeakShared::upgrade) {
            return Boarding::Follow(Flight { future, status: listing.status.clone() }, inner, request);
        }
    }
    if lookup.store.shelf.get(&key).is_some_and(|now| seen.is_none_or(|seen| !Arc::ptr_eq(seen, &now))) {
        return Boarding::LookAgain(inner, request);
    }

    let status = Arc::<Status>::default();
    let mut detached = Detached::new(call, status.key());
    if lookup.store.audience() == Audience::Everyone {
        (detached.context, detached.deadline) = (None, None);
    }
    let command = Command::<P>::new(call.command().clone());
    let listed = Listed { lookup: own_lookup, status: status.clone() };
    future = fly(detached.call(command.clone(), inner, request), command, listed).boxed().shared();
    let flight = Box::new(future.downgrade().expect("the future has not been polled"));
    let superseded = flights.remove_entry(&key);
    flights.insert(key, Listing { status: status.clone(), flight });
    drop(flights);
    drop(superseded);
    Boarding::Lead(Flight { future, status })
}

async fn fly<Request, P, K, A>(
    call: impl std::future::Future<Output = call::Landed<A>>,
    command: Command<P>,
    listed: Listed<K, P::Question>,
) -> Arc<Landing<A>>
where
    P: Reuse<Request, A>,
    K: Key,
{
    let (result, detached) = call.await;
    // Judging and copying run the user's code too, and its panic must not reach the other callers.
    let shelved = AssertUnwindSafe(shelve(result, detached.is_degraded(), command, listed)).catch_unwind();
    let (original, copy) = shelved.await.unwrap_or_else(|panic| (Err(panic), None));
    Arc::new(Landing { original: Mutex::new(Some(original)), reports: Mutex::new(Some(detached)), copy })
}

/// Gives the result back with a copy for the other callers, which is also kept if it is fit to be.
async fn shelve<Request, P, K, A>(
    result: thread::Result<A>,
    degraded: bool,
    command: Command<P>,
    listed: Listed<K, P::Question>,
) -> (thread::Result<A>, Option<Kept>)
where
    P: Reuse<Request, A>,
    K: Key,
{
    let Lookup { store, key, question, terms, .. } = &listed.lookup;
    let (original, copy, keep) = match result {
        Ok(answer) if !degraded || store.audience() == Audience::OneRequest => {
            let outcome = P::judge(&command.state.rules, &answer);
            let (answer, copy) = P::copy(answer, question.clone(), terms.max_body).await;
            let unanswered = outcome.is_unanswered();
            let copy = copy.map(|copy| Kept { copy: Arc::new(copy), at: Tick::now(), unanswered, degraded });
            (Ok(answer), copy, terms.keep_failures || (outcome == Outcome::Success && !degraded))
        }
        unshared => (unshared, None, false),
    };
    let kept = copy.clone().filter(|_| keep).map(|kept| (kept, terms.capacity));
    store.land(key, &listed.status, kept, |old| old.copy.downcast_ref().is_some_and(|old| P::answers(old, question)));
    (original, copy)
}
