use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::latencies::Latencies;
use crate::attempts::{self, Spare};
use crate::call::{Call, Forward, Step};
use crate::clock::Tick;
use crate::protocol::Protocol;
use crate::replay::Original;
use crate::timer::Timer;
use crate::{Action, Outcome, ResponseFuture};

/// A second attempt whose time has not come.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Waiting<S, O> {
    inner: S,
    spare: Spare<O>,
    timer: Timer,
    delay: u64,
}

impl<S, O> Waiting<S, O> {
    pub(super) fn new(inner: S, spare: Spare<O>, delay: u64) -> Self {
        Self { inner, spare, timer: Timer::default(), delay }
    }
}

pin_project! {
    pub struct HedgeStep<F, S, O> {
        // Each attempt is `None` once it has failed while the other was running.
        #[pin]
        first: Option<ResponseFuture<F>>,
        second: Option<Pin<Box<ResponseFuture<F>>>>,
        waiting: Option<Waiting<S, O>>,
        latencies: Option<Arc<Latencies>>,
    }
}

impl<F, S, O> HedgeStep<F, S, O> {
    pub(super) fn new(
        first: ResponseFuture<F>,
        waiting: Option<Waiting<S, O>>,
        latencies: Option<Arc<Latencies>>,
    ) -> Self {
        Self { first: Some(first), second: None, waiting, latencies }
    }
}

impl<S, Request, Fut, E, P, O> HedgeStep<Forward<S, Request, Fut, E, P>, S, O>
where
    S: Service<Request, Future = Fut, Error = E> + Clone,
    Fut: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
    O: Original<Request>,
{
    fn race(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Result<P::Response, P::Error>> {
        let mut this = self.project();
        if let Some(Poll::Ready(answer)) = this.first.as_mut().as_pin_mut().map(|first| first.poll(cx)) {
            if this.second.is_none() || attempts::shortfall::<P, _>(&answer, call).is_none() {
                return Poll::Ready(answer);
            }
            this.first.set(None);
        }
        let is_due = |waiting: &mut Waiting<S, O>| {
            waiting.timer.poll(cx, call.started() + waiting.delay, waiting.delay).is_ready()
        };
        if let Some(Waiting { inner, spare, .. }) = this.waiting.take_if(is_due)
            && let Some(mut request) = spare.request(Tick::now(), call)
        {
            call.act(Action::Hedged);
            spare.send_deadline::<P, _>(&mut request, call);
            *this.second = Some(Box::pin(attempts::start(inner, request, call)));
        }
        let Some(second) = this.second else { return Poll::Pending };
        let answer = ready!(second.as_mut().poll(cx));
        if this.first.is_none() || attempts::shortfall::<P, _>(&answer, call).is_none() {
            return Poll::Ready(answer);
        }
        *this.second = None;
        Poll::Pending
    }
}

impl<S, Request, Fut, E, P, O> Step for HedgeStep<Forward<S, Request, Fut, E, P>, S, O>
where
    S: Service<Request, Future = Fut, Error = E> + Clone,
    Fut: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
    O: Original<Request>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Protocol = P;

    fn poll(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        call: &mut Call<'_>,
    ) -> Poll<Result<P::Response, P::Error>> {
        let answer = ready!(self.as_mut().race(cx, call));
        if let Some(latencies) = self.latencies.as_ref().filter(|_| call.outcome() == Some(Outcome::Success)) {
            latencies.record(Tick::now().since(call.started()));
        }
        Poll::Ready(answer)
    }
}
