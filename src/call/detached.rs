//! Parts of a call that a layer starts itself: another attempt, or work that runs away from its caller.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{FutureExt, future};
use pin_project_lite::pin_project;
use tower::Service;

use super::record::Record;
use super::{Call, Forward, Inner, Resource, ResponseFuture, Scope};
use crate::context::RequestContext;
use crate::context::deadline::{self, Deadline};
use crate::protocol::Protocol;
use crate::runtime::clock::Tick;

/// A part of a call that has a report of its own, even if no layer of the command is further in.
#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Attempt(Call);

impl Attempt {
    pub(crate) fn new(call: &Call) -> Self {
        let record = Record::new(call.command(), Tick::now(), None);
        record.set_extent(call.extent());
        record.attach(call.record.clone());
        Self(Call { record })
    }

    pub(crate) fn start<S, Request, P>(self, mut inner: S, request: Request) -> ResponseFuture<Inner<S, Request, P>>
    where
        S: Service<Request> + Clone,
    {
        ResponseFuture::owning(self.0.record, || Forward::start(&mut inner, request))
    }

    /// Counts this attempt's outcome for `call`, if the attempt's own caller left before it ended. Only one call gets
    /// it.
    pub(crate) fn count_for(&self, call: &Call) {
        if let Some(report) = self.0.record.take_uncounted() {
            call.command().circuit().rename(self.0.id(), call.id());
            call.record.keep(report.ending, || report);
        }
    }
}

/// The inner part of a call, to be run on a pool's thread or shared between callers.
pub(crate) struct Detached {
    pub(crate) attempt: Attempt,
    scope: Scope,
    pub(crate) deadline: Option<Deadline>,
    pub(crate) context: Option<RequestContext>,
}

impl Detached {
    pub(crate) fn new(call: &Call, inside: Resource) -> Self {
        let attempt = Attempt::new(call);
        attempt.0.enqueue();
        Self {
            attempt,
            scope: Scope::of_calls(inside),
            deadline: deadline::current(),
            context: RequestContext::current(),
        }
    }

    /// Readies, calls, polls and drops the service as its caller would have, starting at the first poll.
    pub(crate) fn call<S, Request, P>(
        self,
        inner: S,
        request: Request,
    ) -> impl Future<Output = Result<P::Response, P::Error>>
    where
        S: Service<Request> + Clone,
        P: Protocol<S, Request>,
    {
        let attempt = self.attempt.clone();
        let start = move |_: &mut Context<'_>| {
            attempt.0.dequeue();
            attempt.start::<S, Request, P>(inner, request)
        };
        DetachedFuture { future: Some(future::lazy(start).flatten()), detached: self }
    }

    fn enter<R>(&mut self, run: impl FnOnce() -> R) -> R {
        let (_deadline, context) = (deadline::enter(self.deadline), self.context.clone());
        self.scope.enter(|| RequestContext::enter(context, run))
    }
}

pin_project! {
    struct DetachedFuture<F> {
        #[pin]
        future: Option<F>,
        detached: Detached,
    }

    impl<F> PinnedDrop for DetachedFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            this.detached.enter(|| this.future.set(None));
        }
    }
}

impl<F: Future> Future for DetachedFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.detached.enter(|| this.future.as_pin_mut().expect("it is taken only on drop").poll(cx))
    }
}
