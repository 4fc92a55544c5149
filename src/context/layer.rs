use std::task::{Context, Poll};

use tower::Service;
use tower_layer::Layer;

use super::{RequestContext, Scoped};

/// Gives each call a fresh [`RequestContext`]. Make it the outermost layer of a server.
///
/// The context is current from `call` until the response's head is returned. If the body calls commands while it
/// streams, pass it the handle from [`RequestContext::current`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RequestContextLayer;

impl RequestContextLayer {
    /// Creates the layer.
    #[must_use]
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for RequestContextLayer {
    type Service = RequestContextService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RequestContextService { inner }
    }
}

/// The service of [`RequestContextLayer`].
#[derive(Clone, Debug)]
pub struct RequestContextService<S> {
    inner: S,
}

impl<S> RequestContextService<S> {
    /// Returns a reference to the inner service.
    pub fn get_ref(&self) -> &S {
        &self.inner
    }

    /// Returns a mutable reference to the inner service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Consumes this service and returns the inner service.
    pub fn into_inner(self) -> S {
        self.inner
    }
}

impl<S: Service<Request>, Request> Service<Request> for RequestContextService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Scoped<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let context = RequestContext::new();
        let future = context.sync_scope(|| self.inner.call(request));
        Scoped::new(Some(context), None, future)
    }
}
