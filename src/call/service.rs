use std::fmt;
use std::task::{Context, Poll};

use tower::Service;

use super::record::Record;
use super::{Call, Policy, ResponseFuture};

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

impl<L: Policy<S, Request>, S, Request> Service<Request> for Guarded<L, S> {
    type Response = L::Response;
    type Error = L::Error;
    type Future = ResponseFuture<L::Step>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    // Unless a stack is inlined whole, each layer copies the future of the next.
    #[allow(clippy::inline_always)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn call(&mut self, mut request: Request) -> Self::Future {
        let command = &self.layer.command().state;
        let mut record = Record::new();
        let mut call = Call::begin(command, &mut record);
        call.receive::<L::Protocol, _>(&mut request);
        let step = self.layer.start(&mut self.inner, request, &mut call);
        call.begun();
        ResponseFuture::new(command.clone(), record, step)
    }
}

impl<L: fmt::Debug, S: fmt::Debug> fmt::Debug for Guarded<L, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded").field("layer", &self.layer).field("inner", &self.inner).finish()
    }
}
