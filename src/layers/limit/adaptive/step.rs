use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::round::Ending;
use super::state::{Adaptive, BoundsArgs};
use crate::call::{Answer, Call, Step};
use crate::command::State;
use crate::context::deadline;
use crate::outcome::Outcome;
use crate::protocol::Judge;
use crate::runtime::clock::Tick;

/// Tells the limit how a call went, however it ends.
struct Measure {
    command: Arc<State>,
    bounds: BoundsArgs,
    started: Tick,
    /// `None` if the call is dropped.
    outcome: Option<Outcome>,
}

impl Drop for Measure {
    fn drop(&mut self) {
        let now = Tick::now();
        // If an outer timeout is dropping the call, that timeout's deadline is still the current one.
        let cut = || {
            deadline::current().filter(|deadline| now >= deadline.at && !deadline.is_remote()).map(|_| Outcome::Timeout)
        };
        let ending = match self.outcome.or_else(cut) {
            Some(Outcome::Success) => Ending::Answered,
            Some(Outcome::Timeout) => Ending::TimedOut,
            Some(Outcome::Cancelled) | None => Ending::Dropped,
            Some(_) => return,
        };
        Adaptive::of(&self.command).record(&self.command, &self.bounds, now, ending(now.since(self.started)));
    }
}

pin_project! {
    pub struct AdaptiveStep<F> {
        // It is dropped before `inner`, while the call still holds its permit. `None` if the call is not measured.
        measure: Option<Measure>,
        #[pin]
        inner: F,
    }
}

impl<F> AdaptiveStep<F> {
    pub(super) fn new(inner: F, bounds: Option<BoundsArgs>, started: Tick, call: &Call) -> Self {
        let measure = |bounds| Measure { command: call.command().clone(), bounds, started, outcome: None };
        Self { measure: bounds.map(measure), inner }
    }
}

impl<F: Step> Step for AdaptiveStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let this = self.project();
        let answer = ready!(this.inner.poll(cx, call));
        if let Some(mut measure) = this.measure.take() {
            measure.outcome = call.outcome();
            if measure.outcome == Some(Outcome::Failure) && F::Protocol::is_shed(&answer) {
                Adaptive::of(call.command()).record_shed(call.command(), &measure.bounds, measure.started);
            }
        }
        Poll::Ready(answer)
    }
}
