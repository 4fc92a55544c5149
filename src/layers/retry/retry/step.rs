use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::config::RetryConfig;
use crate::call::{Call, ResponseFuture, Step};
use crate::error::Error;
use crate::layers::retry::attempts::{self, Repeater, Start};
use crate::layers::retry::replay::{Original, Pacing};
use crate::outcome::{Action, Outcome};
use crate::protocol::{Judge, Receive};
use crate::runtime::clock::Tick;
use crate::runtime::timer::Timer;

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Retrying<S, O> {
    repeater: Repeater<S, O>,
    config: RetryConfig,
    retries: u32,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Backoff<Request, A> {
    request: Request,
    /// What the caller gets if the circuit opens or the time runs out meanwhile.
    last: A,
    timer: Timer,
    until: Tick,
    length: u64,
}

/// The wait for the next attempt, or the last answer if the call is not retried.
type Next<Request, A> = Result<Box<Backoff<Request, A>>, A>;

pin_project! {
    #[project = Projected]
    enum Stage<F, Request, A> {
        First { #[pin] attempt: F },
        Waiting { backoff: Option<Box<Backoff<Request, A>>> },
        Again { attempt: Pin<Box<ResponseFuture<F>>> },
    }
}

pin_project! {
    pub struct RetryStep<F, S, O, Request, A> {
        #[pin]
        stage: Stage<F, Request, A>,
        // `None` for a call that gets one attempt.
        retrying: Option<Retrying<S, O>>,
        again: Start<S, Request, F>,
    }
}

impl<F, S, O, Request, A> RetryStep<F, S, O, Request, A> {
    pub(super) fn new(attempt: F, retrying: Option<Retrying<S, O>>, again: Start<S, Request, F>) -> Self {
        Self { stage: Stage::First { attempt }, retrying, again }
    }
}

impl<S: Clone, O> Retrying<S, O> {
    pub(super) fn new(repeater: Repeater<S, O>, config: RetryConfig) -> Self {
        Self { repeater, config, retries: 0 }
    }

    #[cold]
    fn backoff<P, Request, T, X>(
        &self,
        mut last: Result<T, X>,
        outcome: Outcome,
        call: &Call,
    ) -> Next<Request, Result<T, X>>
    where
        P: Judge<Result<T, X>> + Pacing<Request, T>,
        O: Original<Request>,
    {
        let (command, now) = (call.command(), Tick::now());
        let cause = P::error_mut(&mut last).cloned().or_else(|| {
            let failure = last.as_ref().ok().and_then(P::failure);
            Some(failure.into_iter().fold(command.rules.error(outcome.error_kind()?), Error::with_source))
        });
        let pushback = last.as_ref().ok().and_then(P::pushback);
        let length = cause.and_then(|cause| self.config.wait(self.retries, &cause, pushback, &command.tuning));
        let next = length.and_then(|length| Some((length, self.repeater.request(now + length, call)?)));
        let Some((length, request)) = next else { return Err(last) };
        if let Some(guards) = P::body_guards(&mut last) {
            // Nobody reads this body during the wait, so it must not count as an open stream.
            guards.end(Outcome::Success);
        }
        Ok(Box::new(Backoff { request, last, timer: Timer::default(), until: now + length, length }))
    }
}

impl<F, S: Clone, O: Original<Request>, Request, P, T, X> Step for RetryStep<F, S, O, Request, Result<T, X>>
where
    F: Step<Response = T, Error = X, Protocol = P>,
    P: Judge<Result<T, X>> + Receive<Request> + Pacing<Request, T>,
{
    type Response = T;
    type Error = X;
    type Protocol = P;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Result<T, X>> {
        const FINISHED: &str = "a step is not polled after it is ready";
        let mut this = self.project();
        let answer = loop {
            let backoff = match this.stage.as_mut().project() {
                Projected::First { attempt } => break ready!(attempt.poll(cx, call)),
                Projected::Again { attempt } => break ready!(attempt.as_mut().poll(cx)),
                Projected::Waiting { backoff } => backoff,
            };
            let waiting = backoff.as_mut().expect(FINISHED);
            if waiting.length > 0 {
                ready!(waiting.timer.poll(cx, waiting.until, waiting.length));
            }
            let Backoff { request, last, .. } = *backoff.take().expect(FINISHED);
            let retrying = this.retrying.as_mut().expect("only a call that can be retried waits");
            if !retrying.repeater.may_attempt_at(Tick::now(), call) {
                return Poll::Ready(last);
            }
            drop(last);
            retrying.retries += 1;
            this.stage
                .set(Stage::Again { attempt: retrying.repeater.send(request, Action::Retried, *this.again, call) });
        };

        // A cache further in would only give the same answer again.
        let retrying = this.retrying.as_ref().filter(|_| call.outcome() != Some(Outcome::CacheHit));
        let Some((retrying, outcome)) = retrying.zip(attempts::failure::<P, _>(&answer, call)) else {
            return Poll::Ready(answer);
        };
        // The attempt is dropped first, since it may hold the request's body.
        this.stage.set(Stage::Waiting { backoff: None });
        match retrying.backoff::<P, _, _, _>(answer, outcome, call) {
            Ok(backoff) => this.stage.set(Stage::Waiting { backoff: Some(backoff) }),
            Err(answer) => return Poll::Ready(answer),
        }
        call.count_failure();
        // Yielding keeps retries with no wait from holding the thread.
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
