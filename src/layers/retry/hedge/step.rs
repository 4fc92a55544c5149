use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::latencies::Latencies;
use crate::call::{Answer, Call, ResponseFuture, Step};
use crate::layers::retry::attempts::{self, Repeater, Start};
use crate::layers::retry::replay::Original;
use crate::outcome::{Action, Outcome};
use crate::protocol::Receive;
use crate::runtime::clock::Tick;
use crate::runtime::timer::Timer;

/// A second attempt that is waiting for its delay to pass.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Waiting<S, O> {
    repeater: Repeater<S, O>,
    timer: Timer,
    delay: u64,
}

impl<S, O> Waiting<S, O> {
    pub(super) fn new(repeater: Repeater<S, O>, delay: u64) -> Self {
        Self { repeater, timer: Timer::default(), delay }
    }
}

pin_project! {
    pub struct HedgeStep<F, S, O, Request> {
        // Each attempt is `None` once it has failed while the other was running.
        #[pin]
        first: Option<ResponseFuture<F>>,
        second: Option<Pin<Box<ResponseFuture<F>>>>,
        waiting: Option<Waiting<S, O>>,
        start: Start<S, Request, F>,
        latencies: Option<Arc<Latencies>>,
    }
}

impl<F, S, O, Request> HedgeStep<F, S, O, Request> {
    pub(super) fn new(
        first: ResponseFuture<F>,
        start: Start<S, Request, F>,
        waiting: Option<Waiting<S, O>>,
        latencies: Option<Arc<Latencies>>,
    ) -> Self {
        Self { first: Some(first), second: None, waiting, start, latencies }
    }
}

impl<F: Step<Protocol: Receive<Request>>, S: Clone, O: Original<Request>, Request> HedgeStep<F, S, O, Request> {
    fn race(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let mut this = self.project();
        if let Some(Poll::Ready(answer)) = this.first.as_mut().as_pin_mut().map(|first| first.poll(cx)) {
            if this.second.is_none() || attempts::failure::<F::Protocol, _>(&answer, call).is_none() {
                return Poll::Ready(answer);
            }
            this.first.set(None);
        }
        let is_due = |waiting: &mut Waiting<S, O>| {
            waiting.timer.poll(cx, call.started() + waiting.delay, waiting.delay).is_ready()
        };
        if let Some(Waiting { repeater, .. }) = this.waiting.take_if(is_due)
            && let Some(request) = repeater.request(Tick::now(), call)
        {
            *this.second = Some(repeater.send(request, Action::Hedged, *this.start, call));
        }
        let Some(second) = this.second else { return Poll::Pending };
        let answer = ready!(second.as_mut().poll(cx));
        if this.first.is_none() || attempts::failure::<F::Protocol, _>(&answer, call).is_none() {
            return Poll::Ready(answer);
        }
        *this.second = None;
        Poll::Pending
    }
}

impl<F: Step<Protocol: Receive<Request>>, S: Clone, O: Original<Request>, Request> Step
    for HedgeStep<F, S, O, Request>
{
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let answer = ready!(self.as_mut().race(cx, call));
        if let Some(latencies) = self.latencies.as_ref().filter(|_| call.outcome() == Some(Outcome::Success)) {
            latencies.record(Tick::now().since(call.started()));
        }
        Poll::Ready(answer)
    }
}
