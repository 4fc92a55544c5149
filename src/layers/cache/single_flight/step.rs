//! The step of both cache layers: a hit, a miss, or a call that bypasses the cache.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower::Service;

use super::entry::Hit;
use super::lookup::{Lookup, LookupRef};
use super::miss::Miss;
use super::{CacheConfig, Key, POLLED_AFTER_READY, Store};
use crate::call::{Call, Forward, Step};
use crate::protocol::{Access, Protocol, Reuse};

/// Invalidates a key when a write to it finishes, fails or is dropped. The box hides the key's type.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct WriteGuard(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>);

struct InvalidateOnDrop<K: Key>(Arc<Store<K>>, K);

impl<K: Key> Drop for InvalidateOnDrop<K> {
    fn drop(&mut self) {
        self.0.invalidate(&self.1);
    }
}

pin_project! {
    #[project = Projected]
    pub enum CacheStep<Request, F, A, K, Q> {
        Hit { hit: Option<Hit<A>> },
        Miss { miss: Box<Miss<Request, F, A, K, Q>> },
        Pass { #[pin] inner: F, guard: Option<WriteGuard> },
    }
}

impl<S, Request, Fut, E, P, T, X, K, Q> CacheStep<Request, Forward<S, Request, Fut, E, P>, Result<T, X>, K, Q>
where
    S: Service<Request, Future = Fut, Error = E> + Clone,
    P: Protocol<S, Request, Response = T, Error = X> + Reuse<Request, Result<T, X>, Query = Q>,
    K: Key,
{
    /// Calls the service without using the cache.
    #[inline]
    pub(crate) fn pass(inner: &mut S, request: Request) -> Self {
        Self::Pass { inner: Forward::start(inner, request), guard: None }
    }

    /// `config` is a function so that a hit does not have to read those settings.
    #[inline]
    pub(in crate::layers::cache) fn start(
        LookupRef { store, key, ttl, audience }: LookupRef<'_, K>,
        config: impl Fn() -> CacheConfig,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> Self
    where
        S: Send + 'static,
        Request: Send + 'static,
        Fut: Send,
        E: Send,
        T: Send,
        X: Send,
    {
        match P::access(&request, audience) {
            Access::Read => {}
            Access::Bypass => return Self::pass(inner, request),
            Access::Write => {
                let guard = Some(WriteGuard(Box::new(InvalidateOnDrop(store.clone(), key))));
                return Self::Pass { inner: Forward::start(inner, request), guard };
            }
        }
        let now = call.started();
        store.sweep_if_due(now, ttl, || config().stale_on_error);
        let seen = store.storage.get(&key);
        let mut fresh = seen.as_deref().unwrap_or_default().iter().filter(|entry| entry.is_usable(now, ttl, 0));
        match fresh.find_map(|entry| entry.hit(now, |copy, age| P::hit(copy, &request, age))) {
            None => {
                let query = P::query(&request, audience);
                let lookup = Lookup { store: store.clone(), key, query, ttl, audience, config: config() };
                Self::Miss { miss: Miss::start(lookup, seen.as_ref(), inner, request, call) }
            }
            hit => Self::Hit { hit },
        }
    }
}

impl<Request, F, P, T, X, K, Q> Step for CacheStep<Request, F, Result<T, X>, K, Q>
where
    F: Step<Response = T, Error = X, Protocol = P>,
    P: Reuse<Request, Result<T, X>, Query = Q>,
    K: Key,
{
    type Response = T;
    type Error = X;
    type Protocol = P;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        match self.project() {
            Projected::Hit { hit } => Poll::Ready(hit.take().expect(POLLED_AFTER_READY).deliver(call)),
            Projected::Miss { miss } => miss.poll(cx, call),
            Projected::Pass { inner, .. } => inner.poll(cx, call),
        }
    }
}
