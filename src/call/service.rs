use std::fmt;
use std::task::{Context, Poll};

use tower::Service;

use super::{Policy, ResponseFuture, Step};

/// The service `S` inside the layer `L`. Every layer's service is one of these, under an alias such as
/// [`Timeout`](crate::timeout::Timeout).
///
/// It is always ready. The wait for `S` happens inside the call, where a timeout covers it and an open
/// circuit skips it.
#[derive(Clone)]
pub struct Guarded<L, S> {
    layer: L,
    inner: S,
}

impl<L, S> Guarded<L, S> {
    pub(crate) fn new(layer: L, inner: S) -> Self {
        Self { layer, inner }
    }

    pub(crate) fn policy(&self) -> &L {
        &self.layer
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

impl<L, S: Service<Request>, Request: Through<L, S>> Service<Request> for Guarded<L, S> {
    type Response = Request::Response;
    type Error = Request::Error;
    type Future = ResponseFuture<Request::Step>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        Request::send(request, &self.layer, &mut self.inner)
    }
}

/// A request that can go through the layer `L` to the service `S`.
///
/// This is [`Policy`] with the request as `Self`, which makes rustc wait until it has inferred the request's type. If
/// it works on the bound any earlier, each layer makes that twelve times slower, and six layers take minutes.
pub trait Through<L, S>: Sized {
    type Response;
    type Error;
    type Step: Step<Response = Self::Response, Error = Self::Error>;

    fn send(request: Self, layer: &L, inner: &mut S) -> ResponseFuture<Self::Step>;
}

impl<L: Policy<S, Request>, S, Request> Through<L, S> for Request {
    type Response = L::Response;
    type Error = L::Error;
    type Step = L::Step;

    #[inline]
    fn send(request: Self, layer: &L, inner: &mut S) -> ResponseFuture<L::Step> {
        ResponseFuture::start(layer.command(), request, |request, call| layer.start(inner, request, call))
    }
}

impl<L: fmt::Debug, S: fmt::Debug> fmt::Debug for Guarded<L, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded").field("layer", &self.layer).field("inner", &self.inner).finish()
    }
}
