//! Further attempts at a call, which retries and hedges make alike and pay for from one budget.

use tower::Service;

use super::budget::Budget;
use crate::call::{Attempt, Call, Inner, ResponseFuture};
use crate::command::Command;
use crate::context::deadline;
use crate::layers::retry::replay::{Keep, Original, Pacing};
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

/// What further attempts are made from.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Spare<O> {
    original: O,
    /// When the time ends that the request itself allows.
    until: Option<Tick>,
}

impl<O> Spare<O> {
    /// Gives the request back, with a spare if it may be sent again.
    pub(crate) fn keep<P, Response, Request>(
        copier: &impl Keep<P, Request, Original = O>,
        request: Request,
        max_body: u64,
        call: &Call,
    ) -> (Request, Option<Self>)
    where
        P: Pacing<Request, Response>,
    {
        let until = P::caller_timeout(&request).map(|timeout| call.started() + timeout);
        let (request, original) = copier.keep(request, max_body);
        (request, original.map(|original| Self { original, until }))
    }

    /// Whether an attempt at that time would be before every deadline, with the circuit as it is now.
    pub(crate) fn is_of_use(&self, at: Tick, call: &Call) -> bool {
        let mut deadlines = deadline::current().map(|deadline| deadline.at).into_iter().chain(self.until);
        deadlines.all(|deadline| at < deadline) && !call.command().circuit().is_rejecting()
    }

    /// The request for an attempt at that time, paid for from the budget. If there is none, it reports why.
    pub(crate) fn request<Request>(&self, at: Tick, call: &Call) -> Option<Request>
    where
        O: Original<Request>,
    {
        if !self.is_of_use(at, call) {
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

    /// Tells the service how much of the call's time is left for this attempt.
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request, call: &Call) {
        P::send_deadline(request, || Some(self.until?.since(Tick::now())));
        call.send_deadline::<P, _>(request);
    }
}

/// What [`start`] is for one service.
pub(crate) type Start<S, Request, F> = fn(S, Request, &Call) -> ResponseFuture<F>;

/// Starts an attempt that has an outcome of its own, even if no layer of the command is further in.
pub(crate) fn start<S, Request, P>(inner: S, request: Request, call: &Call) -> ResponseFuture<Inner<S, Request, P>>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    Attempt::new(call).start(inner, request)
}

/// How an answer looks, unless it is one that the caller must have, whether good or bad.
pub(crate) fn shortfall<P: Judge<Answer>, Answer>(answer: &Answer, call: &Call) -> Option<Outcome> {
    let outcome = P::judge(&call.command().rules, answer);
    (outcome.is_unanswered() && outcome != Outcome::FallbackRequested).then_some(outcome)
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "it acts on the shared state")]
impl<P> Command<P> {
    /// Sets the budget that the command's retries and hedges share: a hundred calls earn at most `percent`
    /// of them, and `reserve` can be saved up. The defaults are 15 and 10.
    ///
    /// # Panics
    ///
    /// If `percent` is over 1,000, or `reserve` is zero or over `u32::MAX`.
    #[track_caller]
    pub fn retry_budget(self, percent: u16, reserve: usize) -> Self {
        self.set(Setting::BudgetPercent, usize::from(percent)).set(Setting::BudgetReserve, reserve)
    }
}
