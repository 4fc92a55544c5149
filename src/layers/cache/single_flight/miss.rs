//! What a caller does after a miss: start a shared call, wait for one, or call the service by itself.

use std::marker::PhantomData;
use std::mem;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tower::Service;

use super::entry::{Entry, Hit, Variants};
use super::lookup::Lookup;
use super::shared_call::{self, Role, SharedCall};
use super::status::CallStatus;
use super::{Key, POLLED_AFTER_READY};
use crate::call::{self, Call, Forward, Step};
use crate::context::deadline;
use crate::outcome::{Action, Outcome};
use crate::protocol::{Fit, Protocol, Reuse};
use crate::runtime::timer::Timer;

/// Records it if the leader, the caller that started a shared call, is dropped before the call ends.
struct LeaderGuard(Option<Arc<CallStatus>>);

impl Drop for LeaderGuard {
    fn drop(&mut self) {
        self.0.as_deref().map(CallStatus::mark_leader_left);
    }
}

enum Stage<F, A> {
    Leading(SharedCall<A>, LeaderGuard),
    /// Waits for another caller's call. It holds an unstarted call of its own, in case it cannot share the answer. If
    /// there is a timer, it stops waiting after that many nanoseconds and starts its own call.
    Following(SharedCall<A>, F, Option<(Timer, u64)>),
    /// Another caller stored the answer just after the first lookup.
    Found(Option<Hit<A>>),
    /// Makes a call that is not shared. If it gave up on a shared call, it goes on polling that one too, so that the
    /// answer can still fill the cache.
    OwnCall(Pin<Box<F>>, Option<SharedCall<A>>),
    Taken,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Miss<Request, F, A, K, Q> {
    lookup: Arc<Lookup<K, Q>>,
    stage: Stage<F, A>,
    request: PhantomData<fn(Request)>,
}

impl<S, Request, Fut, E, P, T, X, K, Q> Miss<Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E>,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Query = Q>,
    K: Key,
{
    #[inline(never)]
    #[allow(clippy::unnecessary_box_returns, reason = "a hit's future then has no room to make for a miss")]
    pub(super) fn start(
        lookup: Lookup<K, Q>,
        seen: Option<&Variants>,
        inner: &S,
        request: Request,
        call: &Call,
    ) -> Box<Self>
    where
        S: Clone + Send + 'static,
        Request: Send + 'static,
        Fut: Send,
        E: Send,
        T: Send,
        X: Send,
    {
        let lookup = Arc::new(lookup);
        let stage = match shared_call::join_or_start::<S, Request, P, K>(&lookup, seen, inner.clone(), request, call) {
            Role::Leader(shared, status) => Stage::Leading(shared, LeaderGuard(Some(status))),
            Role::Follower(shared, fit, inner, request) => {
                call.enqueue();
                // If the answer may turn out not to be shareable, wait for only a tenth of the time that is left. The
                // caller then still has time for a call of its own.
                let deadline = deadline::current().filter(|_| fit == Fit::Unknown);
                let limit = deadline.map(|deadline| (Timer::default(), deadline.at.since(call.started()) / 10));
                Stage::Following(shared, Forward::later(inner, request), limit)
            }
            Role::LookAgain(inner, request) => match lookup.find::<Request, P, _>(false) {
                None => Stage::OwnCall(Box::pin(Forward::later(inner, request)), None),
                hit => Stage::Found(hit),
            },
        };
        Box::new(Self { lookup, stage, request: PhantomData })
    }
}

impl<Request, F, P, T, X, K, Q> Miss<Request, F, Result<T, X>, K, Q>
where
    F: Step<Response = T, Error = X, Protocol = P>,
    P: Reuse<Request, Result<T, X>, Query = Q>,
    K: Key,
{
    #[inline(never)]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        self.poll_fresh(cx, call).map(|answer| self.or_stale(answer, call))
    }

    fn poll_fresh(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        loop {
            let has_ended = match &mut self.stage {
                Stage::Leading(shared, leader) => {
                    let result = ready!(shared.poll_unpin(cx));
                    leader.0 = None;
                    if result.degraded {
                        call::mark_degraded();
                    }
                    let original = result.original.lock().take().expect("a call has one leader");
                    return Poll::Ready(original.unwrap_or_else(|panic| resume_unwind(panic)));
                }
                Stage::Following(shared, _, limit) => {
                    if let Poll::Ready(result) = shared.poll_unpin(cx) {
                        let reuse = |copy: &_, age| P::reuse(copy, &self.lookup.query, age, false);
                        if let Some(hit) = result.entry.as_ref().and_then(|entry| entry.hit(entry.stored_at, reuse)) {
                            // If the leader has left, this caller counts the call's real outcome in its place.
                            result.attempt.count_for(call);
                            return Poll::Ready(hit.deliver(call));
                        }
                        true
                    } else {
                        let Some((timer, length)) = limit else { return Poll::Pending };
                        ready!(timer.poll(cx, call.started() + *length, *length));
                        false
                    }
                }
                Stage::OwnCall(own, shared) => {
                    shared.take_if(|shared| shared.poll_unpin(cx).is_ready());
                    let answer = ready!(own.as_mut().poll(cx, call));
                    self.evict_on_bad_request(&answer, call);
                    return Poll::Ready(answer);
                }
                Stage::Found(hit) => return Poll::Ready(hit.take().expect(POLLED_AFTER_READY).deliver(call)),
                Stage::Taken => unreachable!("{POLLED_AFTER_READY}"),
            };
            if let Stage::Following(shared, own, _) = mem::replace(&mut self.stage, Stage::Taken) {
                call.dequeue();
                self.stage = Stage::OwnCall(Box::pin(own), (!has_ended).then_some(shared));
            }
        }
    }

    /// A call that is not shared stores nothing. But a bad request, such as "not found", still removes the old entry.
    fn evict_on_bad_request(&self, answer: &Result<T, X>, call: &Call) {
        if P::supersedes(answer) && P::judge(&call.command().rules, answer) == Outcome::BadRequest {
            let Lookup { store, key, config, .. } = &*self.lookup;
            store.update(key, None, None, |old: &Entry| self.lookup.is_answered_by::<Request, P, _>(old), config);
        }
    }

    /// Replaces a failure with an expired entry, if `stale_on_error` allows that.
    fn or_stale(&self, answer: Result<T, X>, call: &Call) -> Result<T, X> {
        if self.lookup.config.stale_on_error == 0 || !P::judge(&call.command().rules, &answer).is_unanswered() {
            return answer;
        }
        let Some(stale) = self.lookup.find::<Request, P, _>(true) else { return answer };
        call.fall_back();
        call.act(Action::StaleServed);
        stale.answer
    }
}
