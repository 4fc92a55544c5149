use std::fmt;
use std::future::{Ready, ready};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::Either;
use pin_project_lite::pin_project;
use tower::Service;
use tower::util::Oneshot;
use tower_layer::Layer;

use super::KeyedLayer;
use super::key::KeyOf;
use super::reject::{Reject, reject};
use super::table::{InUse, InvalidKey};
use crate::protocol::Plain;

/// The service of [`KeyedLayer`]. It is always ready: the wait for a key's stack happens inside the call.
pub struct Keyed<S, K, L, P = Plain> {
    layer: KeyedLayer<K, L, P>,
    inner: S,
}

impl<S, K, L, P> Keyed<S, K, L, P> {
    pub(super) fn new(layer: KeyedLayer<K, L, P>, inner: S) -> Self {
        Self { layer, inner }
    }

    /// The inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// The inner service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// The inner service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S, K, L, P, Request> Service<Request> for Keyed<S, K, L, P>
where
    S: Clone,
    K: KeyOf<Request>,
    L: Layer<S, Service: Service<Request, Response: 'static, Error: 'static>>,
    P: Reject,
{
    type Response = <L::Service as Service<Request>>::Response;
    type Error = <L::Service as Service<Request>>::Error;
    type Future = ResponseFuture<Either<Oneshot<L::Service, Request>, Ready<Result<Self::Response, Self::Error>>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let KeyedLayer { key, table, bounds } = &self.layer;
        let wrap = |stack: &L| stack.layer(self.inner.clone());
        let (service, in_use) = match table.with_stack(key.key(&request).as_deref(), *bounds, wrap) {
            Ok(found) => found,
            Err(InvalidKey { command, cause }) => match reject(&command, cause) {
                Some(answer) => return ResponseFuture { future: Either::Right(ready(answer)), _in_use: None },
                None => (wrap(table.shared_stack()), None),
            },
        };
        ResponseFuture { future: Either::Left(Oneshot::new(service, request)), _in_use: in_use }
    }
}

pin_project! {
    /// The future of [`Keyed`]. The call's key is not evicted while this future exists.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        future: F,
        _in_use: Option<InUse>,
    }
}

impl<F: Future> Future for ResponseFuture<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<S: Clone, K: Clone, L, P> Clone for Keyed<S, K, L, P> {
    fn clone(&self) -> Self {
        Self::new(self.layer.clone(), self.inner.clone())
    }
}

impl<S: fmt::Debug, K, L, P> fmt::Debug for Keyed<S, K, L, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed").field("layer", &self.layer).field("inner", &self.inner).finish()
    }
}
