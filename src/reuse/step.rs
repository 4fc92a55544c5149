//! One caller's way through a cache.

use std::mem;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use pin_project_lite::pin_project;
use tower::Service;

use super::flight::{self, Boarding, Flight};
use super::shelf::{Kept, Variants};
use super::{Key, Store, Terms};
use crate::Action;
use crate::call::{self, Call, Forward, Step};
use crate::clock::Tick;
use crate::protocol::{Asked, Protocol, Reuse};

/// What one request asks of one cache.
#[derive(Clone)]
pub struct Lookup<K, Q> {
    pub(super) store: Arc<Store<K>>,
    pub(super) key: K,
    pub(super) question: Q,
    pub(super) terms: Terms,
}

/// An answer made from a kept one.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Hit<A> {
    answer: A,
    unanswered: bool,
    degraded: bool,
}

impl<A> Hit<A> {
    #[inline]
    fn of<Request, P: Reuse<Request, A>>(
        kept: &Kept,
        question: &P::Question,
        now: Tick,
        on_error: bool,
    ) -> Option<Self> {
        let answer = P::reuse(kept.copy.downcast_ref()?, question, Duration::from_nanos(now.since(kept.at)), on_error)?;
        Some(Self { answer, unanswered: kept.unanswered, degraded: kept.degraded })
    }

    #[inline]
    fn find<Request, P: Reuse<Request, A>>(
        variants: Option<&Variants>,
        question: &P::Question,
        now: Tick,
        max_age: u64,
        on_error: bool,
    ) -> Option<Self> {
        let mut young = variants?.iter().filter(|kept| now.since(kept.at) < max_age);
        young.find_map(|kept| Self::of::<Request, P>(kept, question, now, on_error))
    }

    #[inline]
    fn deliver(self, at: Tick, call: &mut Call<'_>) -> A {
        call.hit(at, self.unanswered);
        if self.degraded {
            call::mark_degraded();
        }
        self.answer
    }
}

/// Tells the others when the caller that started a shared call is gone.
struct Leading<A>(Flight<A>);

impl<A> Drop for Leading<A> {
    fn drop(&mut self) {
        self.0.status.leader_leaves();
    }
}

enum Stage<S, Request, F, A> {
    Leading(Leading<A>),
    Following(Flight<A>, S, Request),
    Alone(Pin<Box<F>>),
    Between,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Miss<S, Request, F, A, K, Q> {
    lookup: Lookup<K, Q>,
    stage: Stage<S, Request, F, A>,
}

/// Outdates a key when a write to it ends, however it ends.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Outdate(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>);

struct OutdateKey<K: Key>(Arc<Store<K>>, K);

impl<K: Key> Drop for OutdateKey<K> {
    fn drop(&mut self) {
        self.0.invalidate(&self.1);
    }
}

pin_project! {
    #[project = Projected]
    pub enum ReuseStep<S, Request, F, A, K, Q> {
        Hit { hit: Option<Hit<A>> },
        Miss { miss: Box<Miss<S, Request, F, A, K, Q>> },
        Pass { #[pin] inner: F, outdate: Option<Outdate> },
    }
}

impl<S, Request, Fut, E, P, T, X, K, Q> ReuseStep<S, Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E> + Clone,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Question = Q>,
    K: Key,
{
    /// Goes round the cache.
    #[inline]
    pub(crate) fn pass(inner: &mut S, request: Request) -> Self {
        Self::Pass { inner: Forward::start(inner, request), outdate: None }
    }

    #[inline]
    pub(crate) fn start(
        store: &Arc<Store<K>>,
        key: K,
        terms: Terms,
        inner: &mut S,
        request: Request,
        call: &mut Call<'_>,
    ) -> Self
    where
        S: Send + 'static,
        Request: Send + 'static,
        Fut: Send,
        E: Send,
        T: Send,
        X: Send,
        Q: Clone,
    {
        let question = match P::ask(&request, terms.audience) {
            Asked::Reads(question) => question,
            Asked::Bypasses => return Self::pass(inner, request),
            Asked::Writes => {
                let outdate = Some(Outdate(Box::new(OutdateKey(store.clone(), key))));
                return Self::Pass { inner: Forward::start(inner, request), outdate };
            }
        };
        let seen = store.shelf.get(&key);
        if let Some(hit) = Hit::find::<Request, P>(seen.as_ref(), &question, call.started(), terms.ttl, false) {
            return Self::Hit { hit: Some(hit) };
        }
        let lookup = Lookup { store: store.clone(), key, question, terms };
        let stage = match flight::board::<S, Request, P, K>(&lookup, seen.as_ref(), inner.clone(), request, call) {
            Boarding::Lead(flight) => Stage::Leading(Leading(flight)),
            Boarding::Follow(flight, inner, request) => Stage::Following(flight, inner, request),
            Boarding::LookAgain(inner, request) => {
                let seen = store.shelf.get(&lookup.key);
                match Hit::find::<Request, P>(seen.as_ref(), &lookup.question, call.started(), terms.ttl, false) {
                    Some(hit) => return Self::Hit { hit: Some(hit) },
                    None => Stage::Alone(Box::pin(Forward::later(inner, request))),
                }
            }
        };
        Self::Miss { miss: Box::new(Miss { lookup, stage }) }
    }
}

impl<S, Request, Fut, E, P, T, X, K, Q> Miss<S, Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E>,
    Fut: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Question = Q>,
    K: Key,
{
    fn poll(&mut self, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Result<T, X>> {
        loop {
            let landing = match &mut self.stage {
                Stage::Leading(Leading(flight)) | Stage::Following(flight, ..) => ready!(flight.future.poll_unpin(cx)),
                Stage::Alone(inner) => return inner.as_mut().poll(cx, call),
                Stage::Between => unreachable!("a step is not polled after it is ready"),
            };
            let claim = |call: &mut Call<'_>| {
                let reports = landing.reports.lock().take();
                reports.map(|reports| reports.rejoin(call)).is_some()
            };
            if let Stage::Leading(_) = self.stage {
                claim(call);
                let original = landing.original.lock().take().expect("a call has one leader");
                return Poll::Ready(original.unwrap_or_else(|panic| resume_unwind(panic)));
            }
            let Stage::Following(flight, inner, request) = mem::replace(&mut self.stage, Stage::Between) else {
                continue;
            };
            let now = Tick::now();
            match landing
                .copy
                .as_ref()
                .and_then(|kept| Hit::of::<Request, P>(kept, &self.lookup.question, kept.at, false))
            {
                // With the leader gone, the call's real outcome would otherwise never be counted.
                Some(hit) if !flight.status.has_leader() && claim(call) => return Poll::Ready(hit.answer),
                Some(hit) => return Poll::Ready(hit.deliver(now, call)),
                None => self.stage = Stage::Alone(Box::pin(Forward::later(inner, request))),
            }
        }
    }

    /// An expired entry in place of an answer that failed, if the cache allows that.
    fn or_stale(&self, answer: Result<T, X>, call: &mut Call<'_>) -> Result<T, X> {
        let Lookup { store, key, question, terms } = &self.lookup;
        if terms.stale_on_error == 0 || !P::judge(&call.command().rules, &answer).is_unanswered() {
            return answer;
        }
        let max_age = terms.ttl + terms.stale_on_error;
        let Some(stale) = Hit::find::<Request, P>(store.shelf.get(key).as_ref(), question, Tick::now(), max_age, true)
        else {
            return answer;
        };
        call.fall_back();
        call.act(Action::StaleServed);
        stale.answer
    }
}

impl<S, Request, Fut, E, P, T, X, K, Q> Step
    for ReuseStep<S, Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E>,
    Fut: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Question = Q>,
    K: Key,
{
    type Response = T;
    type Error = X;
    type Protocol = P;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Result<T, X>> {
        match self.project() {
            Projected::Hit { hit } => {
                Poll::Ready(hit.take().expect("a step is not polled after it is ready").deliver(call.started(), call))
            }
            Projected::Miss { miss } => miss.poll(cx, call).map(|answer| miss.or_stale(answer, call)),
            Projected::Pass { inner, .. } => inner.poll(cx, call),
        }
    }
}
