//! Makes further attempts at a call. Retries and hedges both use this, and spend from the same budget.

use std::pin::Pin;

use tower::Service;

use super::budget::Budget;
use crate::call::{Attempt, Call, Inner, ResponseFuture, Step};
use crate::command::Command;
use crate::context::deadline;
use crate::layers::retry::replay::{Copier, Keep, Original, Pacing};
use crate::outcome::{Action, Outcome};
use crate::protocol::{Judge, Protocol, Receive};
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// A protocol whose calls to `S` can be made again. See `protocol::bounds` for why this has a name.
pub trait Repeatable<S: Service<Request>, Request>:
    Protocol<S, Request> + Pacing<Request, <Self as Protocol<S, Request>>::Response>
{
}

impl<P, S: Service<Request>, Request> Repeatable<S, Request> for P where
    P: Protocol<S, Request> + Pacing<Request, <P as Protocol<S, Request>>::Response>
{
}

/// The service and the request from which further attempts are made.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Repeater<S, O> {
    inner: S,
    original: O,
    /// The deadline that the request itself carries, such as that of `grpc-timeout`.
    until: Option<Tick>,
}

impl<S: Clone, O> Repeater<S, O> {
    /// Gives the request back, with a repeater if it may be sent again.
    pub(super) fn keep<P: Repeatable<S, Request>, Request>(
        copier: &Copier<impl Keep<P, Request, Original = O>>,
        inner: &S,
        request: Request,
        call: &Call,
    ) -> (Request, Option<Self>)
    where
        S: Service<Request>,
    {
        let until = P::caller_timeout(&request).map(|timeout| call.started() + timeout);
        let max_body = call.command().tuning.get(copier.max_body_setting, copier.max_body);
        let (request, original) = copier.keep.keep(request, max_body);
        (request, original.map(|original| Self { inner: inner.clone(), original, until }))
    }

    /// Whether `at` is before every deadline, and the circuit currently admits calls.
    pub(crate) fn may_attempt_at(&self, at: Tick, call: &Call) -> bool {
        let mut deadlines = deadline::current().map(|deadline| deadline.at).into_iter().chain(self.until);
        deadlines.all(|deadline| at < deadline) && !call.command().circuit().is_rejecting()
    }

    /// Copies the request for an attempt at `at`, and spends from the budget. If either fails, this counts an action.
    pub(crate) fn request<Request>(&self, at: Tick, call: &Call) -> Option<Request>
    where
        O: Original<Request>,
    {
        if !self.may_attempt_at(at, call) {
            return None;
        }
        let Some(request) = self.original.copy() else {
            call.act(Action::NotReplayable);
            return None;
        };
        if !Budget::spend(call.command()) {
            call.act(Action::BudgetSpent);
            return None;
        }
        Some(request)
    }

    /// Starts a further attempt, and tells the service how much of the call's time is left for it.
    pub(super) fn send<F: Step<Protocol: Receive<Request>>, Request>(
        &self,
        mut request: Request,
        action: Action,
        start: Start<S, Request, F>,
        call: &Call,
    ) -> Pin<Box<ResponseFuture<F>>> {
        call.act(action);
        F::Protocol::send_deadline(&mut request, || Some(self.until?.since(Tick::now())));
        call.send_deadline::<F::Protocol, _>(&mut request);
        Box::pin(start(self.inner.clone(), request, call))
    }
}

/// The type of [`start`] for one service.
pub(crate) type Start<S, Request, F> = fn(S, Request, &Call) -> ResponseFuture<F>;

/// Starts an attempt that has an outcome of its own, even if no layer of the command is further in.
pub(crate) fn start<S, Request, P>(inner: S, request: Request, call: &Call) -> ResponseFuture<Inner<S, Request, P>>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    Attempt::new(call).start(inner, request)
}

/// The answer's outcome, if it is a failure that another attempt could make good.
pub(crate) fn failure<P: Judge<Answer>, Answer>(answer: &Answer, call: &Call) -> Option<Outcome> {
    let outcome = P::judge(&call.command().rules, answer);
    let failure = (outcome.is_unanswered() && outcome != Outcome::FallbackRequested).then_some(outcome);
    failure.inspect(|&outcome| call.keep_failed_attempt::<P, _>(answer, outcome))
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "it acts on the shared state")]
impl<P> Command<P> {
    /// Sets the budget that the command's retries and hedges share.
    ///
    /// A hundred calls earn at most `percent` further attempts, and each minute earns one more. Up to `reserve`
    /// attempts can be saved up. The defaults are 15 and 10.
    ///
    /// # Panics
    ///
    /// If `percent` is over 1,000, or `reserve` is zero or over `u32::MAX`.
    #[track_caller]
    pub fn retry_budget(self, percent: u16, reserve: usize) -> Self {
        self.set(Setting::BudgetPercent, usize::from(percent)).set(Setting::BudgetReserve, reserve)
    }
}
