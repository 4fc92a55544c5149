use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::respond::{Prepare, Respond};
use super::{FallbackError, FallbackRejected};
use crate::call::{self, Answer, Call, Ending, Step};
use crate::context::deadline::{self, Deadline};
use crate::error::Error;
use crate::outcome::{Action, Outcome};
use crate::protocol::{Extent, FallbackFitsResponse, Judge, Receive};
use crate::runtime::timer::Timer;
use crate::settings::{Arg, Setting};

/// Holds a running fallback's permit, and counts its result when dropped.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Running {
    call: Call,
    ending: Action,
}

impl Running {
    fn try_start(call: &Call, limit: Arg) -> Option<Self> {
        let command = call.command();
        let limit = Some(command.tuning.get(Setting::FallbackLimit, limit)).filter(|limit| *limit > 0);
        let admitted = command.fallback_permits.try_take(limit.unwrap_or(u64::MAX));
        admitted.then(|| Self { call: call.clone(), ending: Action::FallbackCancelled })
    }

    /// Runs the user's code. A panic there is a failure of the fallback, and a call that it makes is a new call.
    fn run<R>(&mut self, run: impl FnOnce() -> R) -> R {
        self.ending = Action::FallbackFailure;
        let result = call::separately(run);
        self.ending = Action::FallbackCancelled;
        result
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.call.command().fallback_permits.release();
        self.call.act(self.ending);
    }
}

pin_project! {
    #[project = Projected]
    pub enum FallbackStep<F, R, Fut, A> {
        Calling { #[pin] inner: Option<F>, prepared: Option<R>, limit: Arg, may_succeed: bool, give_up: Option<(Deadline, Timer)> },
        // `first` is what the caller gets if the fallback does not answer.
        Responding { #[pin] future: Fut, first: Option<A>, running: Running, may_succeed: bool },
        Between,
    }
}

/// The step `F` under the fallback `R`, where `A` is the answer of both.
pub(crate) type Covered<F, R, A> = FallbackStep<F, R, <R as Respond>::Future, A>;

/// The arguments of one fallback layer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FallbackArgs {
    pub(super) limit: Arg,
    pub(crate) answers_unsafe_methods: bool,
}

impl<F, R, Fut, A> FallbackStep<F, R, Fut, A> {
    #[inline]
    pub(crate) fn start<P: Receive<Request>, G: Prepare<Request, Prepared = R>, Request>(
        fallback: &G,
        FallbackArgs { limit, answers_unsafe_methods }: FallbackArgs,
        request: Request,
        call: &Call,
        start: impl FnOnce(Request) -> F,
    ) -> Self {
        let prepared = call.command().is(Setting::FallbackEnabled).then(|| fallback.prepare(&request));
        // If this is false, the fallback may answer only with another failure.
        let may_succeed = G::SEES_REQUEST || answers_unsafe_methods || !P::is_unsafe(&request);
        // Under an enclosing deadline, the call gives up early so that the fallback arrives before the caller leaves.
        // The exception is this command's own timeout, which the user has put outside to bound the fallback too.
        let is_worth_it = prepared.is_some() && may_succeed && call.extent() != Extent::Stream;
        let enclosing = deadline::current().filter(|deadline| is_worth_it && deadline.set_by != call.command().key());
        let early = enclosing.map(|enclosing| Deadline {
            at: deadline::shortly_before(enclosing.at, call.started()),
            is_enforced: true,
            ..enclosing
        });
        let _entered = early.map(deadline::enter_nearer);
        let give_up = early.map(|early| (early, Timer::default()));
        Self::Calling { prepared, limit, may_succeed, give_up, inner: Some(start(request)) }
    }
}

impl<F, R, Fut, T, E> Step for FallbackStep<F, R, Fut, Result<T, E>>
where
    F: Step<Response = T, Error = E, Protocol: FallbackFitsResponse<R::Output, T>>,
    R: Respond<Future = Fut>,
    Fut: Future<Output = Result<R::Output, FallbackError>>,
{
    type Response = T;
    type Error = E;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let Projected::Calling { mut inner, give_up, .. } = self.as_mut().project() else {
            return self.poll_fallback(None, cx, call);
        };
        let entered = give_up.as_ref().map(|(early, _)| deadline::enter_nearer(*early));
        let mut poll = inner.as_mut().as_pin_mut().expect("a step is not polled after it is ready").poll(cx, call);
        if let (Poll::Pending, Some((early, timer))) = (&poll, give_up)
            && timer.poll(cx, early.at, early.at.since(call.started())).is_ready()
        {
            inner.set(None);
            let error = call.extent().timeout(&call.command().rules);
            poll = Poll::Ready(call.reject_as::<F::Protocol, _>(Ending::GivenUp, error));
        }
        drop(entered);
        match poll {
            Poll::Ready(answer) if F::Protocol::judge(&call.command().rules, &answer).is_unanswered() => {
                self.poll_fallback(Some(answer), cx, call)
            }
            poll => poll,
        }
    }
}

impl<F, R, Fut, T, E> FallbackStep<F, R, Fut, Result<T, E>>
where
    F: Step<Response = T, Error = E, Protocol: FallbackFitsResponse<R::Output, T>>,
    R: Respond<Future = Fut>,
    Fut: Future<Output = Result<R::Output, FallbackError>>,
{
    /// Polls the fallback. `first` is the inner answer if that has just come, and the fallback is then started first.
    #[inline(never)]
    fn poll_fallback(
        mut self: Pin<&mut Self>,
        first: Option<Answer<F>>,
        cx: &mut Context<'_>,
        call: &Call,
    ) -> Poll<Answer<F>> {
        if let (Some(mut first), Projected::Calling { prepared, limit, may_succeed, .. }) =
            (first, self.as_mut().project())
        {
            let outcome = F::Protocol::judge(&call.command().rules, &first);
            let Some(kind) = outcome.error_kind() else {
                return Poll::Ready(first);
            };
            let (Some(prepared), limit, may_succeed) = (prepared.take(), *limit, *may_succeed) else {
                call.act(Action::FallbackDisabled);
                return Poll::Ready(first);
            };
            self.set(Self::Between);

            let Some(mut running) = Running::try_start(call, limit) else {
                call.act(Action::FallbackRejected);
                if let Some(error) = F::Protocol::error_mut(&mut first) {
                    error.set_fallback_error(Box::new(FallbackRejected));
                }
                return Poll::Ready(first);
            };
            if let Some(guards) = F::Protocol::body_guards(&mut first) {
                // Nobody reads this body while the fallback runs, so it must not count as an open stream.
                guards.end(Outcome::Success);
            }
            let cause = F::Protocol::error_mut(&mut first)
                .map_or_else(|| call.command().rules.error(kind), |error| error.clone());
            call.fall_back();
            let future = running.run(|| prepared.respond(cause));
            self.set(Self::Responding { future, first: Some(first), running, may_succeed });
        }

        let Projected::Responding { future, first, running, may_succeed } = self.project() else {
            unreachable!("a step is not polled after it is ready")
        };
        let result = ready!(running.run(|| future.poll(cx)));
        let mut first = first.take().expect("a step is not polled after it is ready");
        let FallbackError(error) = match result.map(F::Protocol::substitute) {
            Ok(answer) if !*may_succeed && F::Protocol::claims_success(&answer) => FallbackError::decline(),
            Ok(answer) => {
                running.ending = Action::FallbackSuccess;
                return Poll::Ready(Ok(answer));
            }
            Err(error) => error,
        };
        let cause = F::Protocol::error_mut(&mut first);
        let is_cause =
            |error: &Error| cause.as_ref().map_or_else(|| call.command().rules.owns(error), |cause| cause.is(error));
        match error.filter(|error| !error.downcast_ref().is_some_and(is_cause)) {
            None => running.ending = Action::FallbackDeclined,
            Some(error) => {
                running.ending = Action::FallbackFailure;
                tracing::debug!(command = ?call.command().name(), ?error, "fallback failed");
                if let Some(cause) = cause {
                    cause.set_fallback_error(error);
                }
            }
        }
        Poll::Ready(first)
    }
}
