//! The way of a caller that found no entry to answer it.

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
use super::status::Status;
use super::{Key, OVER};
use crate::call::{self, Call, Forward, Step};
use crate::context::deadline;
use crate::outcome::{Action, Outcome};
use crate::protocol::{Fit, Protocol, Reuse};
use crate::runtime::timer::Timer;

/// Tells the others when the caller that started a shared call leaves before its end.
struct Leader(Option<Arc<Status>>);

impl Drop for Leader {
    fn drop(&mut self) {
        self.0.as_deref().map(Status::leader_leaves);
    }
}

enum Stage<F, A> {
    Leading(SharedCall<A>, Leader),
    /// With a call of its own, which has not started, in case the answer is not for sharing. If there is a timer, it
    /// starts that call after so many nanoseconds.
    Following(SharedCall<A>, F, Option<(Timer, u64)>),
    /// The answer was stored between two looks.
    Found(Option<Hit<A>>),
    /// A shared call that it has stopped waiting for is kept going, so that it can still fill the cache.
    Alone(Pin<Box<F>>, Option<SharedCall<A>>),
    Between,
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
    #[allow(clippy::unnecessary_box_returns, reason = "the path of a hit must not make room for one")]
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
            Role::Leader(shared, status) => Stage::Leading(shared, Leader(Some(status))),
            Role::Follower(shared, fit, inner, request) => {
                call.enqueue();
                // A wait that may come to nothing must leave the caller nearly all of its time for a call of its own.
                let deadline = deadline::current().filter(|_| fit == Fit::Unknown);
                let limit = deadline.map(|deadline| (Timer::default(), deadline.at.since(call.started()) / 10));
                Stage::Following(shared, Forward::later(inner, request), limit)
            }
            Role::LookAgain(inner, request) => match lookup.find::<Request, P, _>(false) {
                None => Stage::Alone(Box::pin(Forward::later(inner, request)), None),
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
                        if let Some(hit) = result.entry.as_ref().and_then(|entry| entry.hit(entry.at, reuse)) {
                            // With the leader gone, the call's real outcome would otherwise never be counted.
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
                Stage::Alone(own, shared) => {
                    shared.take_if(|shared| shared.poll_unpin(cx).is_ready());
                    let answer = ready!(own.as_mut().poll(cx, call));
                    self.forget_if_refused(&answer, call);
                    return Poll::Ready(answer);
                }
                Stage::Found(hit) => return Poll::Ready(hit.take().expect(OVER).deliver(call)),
                Stage::Between => unreachable!("{OVER}"),
            };
            if let Stage::Following(shared, own, _) = mem::replace(&mut self.stage, Stage::Between) {
                call.dequeue();
                self.stage = Stage::Alone(Box::pin(own), (!has_ended).then_some(shared));
            }
        }
    }

    /// A call that went alone keeps nothing, but its "not found" still outdates what was kept before it.
    fn forget_if_refused(&self, answer: &Result<T, X>, call: &Call) {
        if P::supersedes(answer) && P::judge(&call.command().rules, answer) == Outcome::BadRequest {
            let Lookup { store, key, config, .. } = &*self.lookup;
            store.update(key, None, None, |old: &Entry| self.lookup.is_answered_by::<Request, P, _>(old), config);
        }
    }

    /// An expired entry in place of an answer that failed, if the cache allows that.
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
