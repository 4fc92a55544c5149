//! The way of a caller that found no answer on the shelf.

use std::marker::PhantomData;
use std::mem;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tower::Service;

use super::flight::{self, Boarding, Flight};
use super::lookup::{Hit, Lookup};
use super::shelf::Variants;
use super::{Key, OVER};
use crate::call::{self, Call, Forward, Step};
use crate::outcome::Action;
use crate::protocol::{Protocol, Reuse};
use crate::runtime::clock::Tick;

/// Tells the others when the caller that started a shared call is gone.
struct Leading<A>(Flight<A>);

impl<A> Drop for Leading<A> {
    fn drop(&mut self) {
        self.0.status.leader_leaves();
    }
}

enum Stage<F, A> {
    Leading(Leading<A>),
    /// With a call of its own, which has not started, in case the answer is not for sharing.
    Following(Flight<A>, F),
    /// The answer landed between two looks at the shelf.
    Found(Option<Hit<A>>),
    Alone(Pin<Box<F>>),
    Between,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Miss<Request, F, A, K, Q> {
    lookup: Lookup<K, Q>,
    stage: Stage<F, A>,
    request: PhantomData<fn(Request)>,
}

impl<S, Request, Fut, E, P, T, X, K, Q> Miss<Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E>,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Question = Q>,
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
        let stage = match flight::board::<S, Request, P, K>(&lookup, seen, inner.clone(), request, call) {
            Boarding::Lead(flight) => Stage::Leading(Leading(flight)),
            Boarding::Follow(flight, inner, request) => {
                call.enqueue();
                Stage::Following(flight, Forward::later(inner, request))
            }
            Boarding::LookAgain(inner, request) => {
                let seen = lookup.store.shelf.get(&lookup.key);
                match Hit::find::<Request, P>(seen.as_ref(), &lookup.question, call.started(), lookup.ttl, false) {
                    None => Stage::Alone(Box::pin(Forward::later(inner, request))),
                    hit => Stage::Found(hit),
                }
            }
        };
        Box::new(Self { lookup, stage, request: PhantomData })
    }
}

impl<Request, F, P, T, X, K, Q> Miss<Request, F, Result<T, X>, K, Q>
where
    F: Step<Response = T, Error = X, Protocol = P>,
    P: Reuse<Request, Result<T, X>, Question = Q>,
    K: Key,
{
    #[inline(never)]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        self.poll_fresh(cx, call).map(|answer| self.or_stale(answer, call))
    }

    fn poll_fresh(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        loop {
            let landing = match &mut self.stage {
                Stage::Leading(Leading(flight)) | Stage::Following(flight, ..) => ready!(flight.future.poll_unpin(cx)),
                Stage::Alone(inner) => return inner.as_mut().poll(cx, call),
                Stage::Found(hit) => return Poll::Ready(hit.take().expect(OVER).deliver(call)),
                Stage::Between => unreachable!("{OVER}"),
            };
            if let Stage::Leading(_) = self.stage {
                if landing.degraded {
                    call::mark_degraded();
                }
                let original = landing.original.lock().take().expect("a call has one leader");
                return Poll::Ready(original.unwrap_or_else(|panic| resume_unwind(panic)));
            }
            let Stage::Following(_, own) = mem::replace(&mut self.stage, Stage::Between) else {
                continue;
            };
            let fits = |kept| Hit::of::<Request, P>(kept, &self.lookup.question, kept.at, false);
            if let Some(hit) = landing.copy.as_ref().and_then(fits) {
                // With the leader gone, the call's real outcome would otherwise never be counted.
                landing.attempt.count_for(call);
                return Poll::Ready(hit.deliver(call));
            }
            call.dequeue();
            self.stage = Stage::Alone(Box::pin(own));
        }
    }

    /// An expired entry in place of an answer that failed, if the cache allows that.
    fn or_stale(&self, answer: Result<T, X>, call: &Call) -> Result<T, X> {
        let Lookup { store, key, question, ttl, terms } = &self.lookup;
        if terms.stale_on_error == 0 || !P::judge(&call.command().rules, &answer).is_unanswered() {
            return answer;
        }
        let max_age = ttl + terms.stale_on_error;
        let Some(stale) = Hit::find::<Request, P>(store.shelf.get(key).as_ref(), question, Tick::now(), max_age, true)
        else {
            return answer;
        };
        call.fall_back();
        call.act(Action::StaleServed);
        stale.answer
    }
}
