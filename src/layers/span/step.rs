use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tracing::Span;

use crate::call::{Answer, Call, Step};
use crate::outcome::Outcome;
use crate::protocol::{BodyGuard, Judge};

/// Records the outcome on the span when it is dropped, so that every way to end a call is covered.
struct OutcomeRecorder {
    span: Span,
    /// What to record if the call ends now.
    outcome: Outcome,
}

impl OutcomeRecorder {
    fn run<R>(&mut self, run: impl FnOnce() -> R) -> R {
        // This value is recorded only if `run` panics.
        self.outcome = Outcome::Failure;
        let result = self.span.in_scope(run);
        self.outcome = Outcome::Cancelled;
        result
    }
}

impl Drop for OutcomeRecorder {
    fn drop(&mut self) {
        self.span.record("outcome", self.outcome.name());
    }
}

impl BodyGuard for OutcomeRecorder {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        self.outcome = outcome;
    }
}

pin_project! {
    pub struct SpanStep<F> {
        #[pin]
        inner: F,
        // Boxed, so that the future of an untraced call grows by only one word.
        recorder: Option<Box<OutcomeRecorder>>,
    }
}

impl<F> SpanStep<F> {
    #[inline]
    pub(super) fn start(span: Span, start: impl FnOnce() -> F) -> Self {
        if span.is_disabled() {
            return Self { inner: start(), recorder: None };
        }
        let mut recorder = Box::new(OutcomeRecorder { span, outcome: Outcome::Cancelled });
        Self { inner: recorder.run(start), recorder: Some(recorder) }
    }
}

impl<F: Step> Step for SpanStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let this = self.project();
        let Some(recorder) = this.recorder else { return this.inner.poll(cx, call) };
        let mut poll = recorder.run(|| this.inner.poll(cx, call));
        recorder.outcome = call.outcome().unwrap_or(Outcome::Cancelled);
        if recorder.outcome == Outcome::Success
            && let Poll::Ready(answer) = &mut poll
            && let Some(guards) = F::Protocol::body_guards(answer)
            && let Some(recorder) = this.recorder.take()
        {
            guards.hold(*recorder);
        }
        poll
    }
}
