//! What a layer can ask of its call, and tell it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use super::scope;
use super::verdict::Ending;
use crate::command::State;
use crate::command::circuit::CallId;
use crate::context::{Logged, deadline};
use crate::error::Error;
use crate::outcome::{Action, Outcome};
use crate::protocol::{Extent, Judge, Receive};
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// One layer's handle on its call.
#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Call {
    pub(super) record: Arc<Record>,
}

impl Call {
    #[inline]
    pub(crate) fn command(&self) -> &Arc<State> {
        &self.record.command
    }

    pub(crate) fn id(&self) -> CallId {
        self.record.id()
    }

    /// When this layer was called.
    #[inline]
    pub(crate) fn started(&self) -> Tick {
        self.record.started
    }

    /// How the latest attempt ended, if it has.
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.record.latest().map(|report| report.sample.outcome)
    }

    /// Tells the service, where the protocol can, how long the enclosing deadline leaves it.
    #[inline]
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request) {
        P::send_deadline(request, || {
            let deadline = deadline::current()?;
            // The service applies it to the whole call, which a timeout does not cover unless the call is whole.
            let sends_timeout = match self.extent() {
                Extent::Whole => true,
                Extent::Head | Extent::Undeclared => self.command().is(Setting::DeadlineSend),
                Extent::Stream => false,
            };
            Some(if sends_timeout { deadline.at } else { deadline.remote? }.since(Tick::now()))
        });
    }

    /// Notes the length of the command's timeout, by which a wait is judged until the service has had a success.
    #[inline]
    pub(crate) fn set_timeout(&self, length: u64) {
        self.record.timeout.store(length, Relaxed);
    }

    /// Says that the call waits for room in a limit, which is no time of the service's.
    pub(crate) fn enqueue(&self) {
        self.record.set_reached(Tick::NEVER);
    }

    /// Says that the wait is over.
    pub(crate) fn dequeue(&self) {
        self.record.set_reached(Tick::now());
    }

    /// Counts something that the layer did.
    pub(crate) fn act(&self, action: Action) {
        self.command().count_action(Tick::now(), action);
        self.record.log(|| Logged::Action(self.id(), self.command().name().clone(), action));
    }

    /// Reports how the call ended, as this layer saw it.
    #[inline]
    pub(crate) fn report(&self, ending: Ending) {
        self.record.report(ending);
    }

    /// Reports the inner service's answer.
    #[inline]
    pub(super) fn observe<P: Judge<Answer>, Answer>(&self, answer: &Answer) {
        let outcome = P::judge(&self.command().rules, answer);
        // A handler often turns the error into one of its own, so the rejection itself leaves a mark too.
        let is_rejection =
            || self.record.rejected_inside.load(Relaxed) || P::cause(answer).is_some_and(Error::is_rejection);
        let is_rejected_inside = outcome == Outcome::Failure && is_rejection();
        self.report(if is_rejected_inside { Ending::RejectedInside } else { Ending::Returned(outcome) });
    }

    /// Ends the call here, and makes the protocol's answer for that.
    #[inline]
    pub(crate) fn reject<P: Judge<Answer>, Answer>(&self, error: Error) -> Answer {
        self.reject_as::<P, _>(Ending::Returned(error.kind().into()), error)
    }

    /// The same, for an ending of which the error's kind does not say all.
    pub(crate) fn reject_as<P: Judge<Answer>, Answer>(&self, ending: Ending, error: Error) -> Answer {
        self.report(ending);
        P::reject(&self.command().rules, error)
    }

    /// Counts the attempt that has just failed, so that the circuit knows of it and nothing replaces it.
    pub(crate) fn count_failure(&self) {
        self.record.count_failure();
    }

    /// Says that a fallback or a stale entry takes over from the attempt that has just failed.
    pub(crate) fn fall_back(&self) {
        self.count_failure();
        scope::mark_degraded();
    }
}
