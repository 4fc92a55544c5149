use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tracing::Span;

use crate::call::{Answer, Call, Step};
use crate::outcome::Outcome;
use crate::protocol::{BodyGuard, Judge};

/// Records the outcome once, however the call ends.
struct Traced {
    span: Span,
    /// What to record if the call ends now.
    outcome: Outcome,
}

impl Traced {
    fn run<R>(&mut self, run: impl FnOnce() -> R) -> R {
        // This stands only if `run` panics.
        self.outcome = Outcome::Failure;
        let result = self.span.in_scope(run);
        self.outcome = Outcome::Cancelled;
        result
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        self.span.record("outcome", self.outcome.name());
    }
}

impl BodyGuard for Traced {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        self.outcome = outcome;
    }
}

pin_project! {
    pub struct SpanStep<F> {
        #[pin]
        inner: F,
        // Boxed, so that a call which nobody traces carries one word.
        traced: Option<Box<Traced>>,
    }
}

impl<F> SpanStep<F> {
    #[inline]
    pub(super) fn start(span: Span, start: impl FnOnce() -> F) -> Self {
        if span.is_disabled() {
            return Self { inner: start(), traced: None };
        }
        let mut traced = Box::new(Traced { span, outcome: Outcome::Cancelled });
        Self { inner: traced.run(start), traced: Some(traced) }
    }
}

impl<F: Step> Step for SpanStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let this = self.project();
        let Some(traced) = this.traced else { return this.inner.poll(cx, call) };
        let mut poll = traced.run(|| this.inner.poll(cx, call));
        traced.outcome = call.outcome().unwrap_or(Outcome::Cancelled);
        if traced.outcome == Outcome::Success
            && let Poll::Ready(answer) = &mut poll
            && let Some(guards) = F::Protocol::body_guards(answer)
            && let Some(traced) = this.traced.take()
        {
            guards.hold(*traced);
        }
        poll
    }
}
