//! The handle through which a layer reads its call and reports on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use super::scope;
use super::verdict::Ending;
use crate::command::State;
use crate::command::circuit::CallId;
use crate::context::{LogRecord, deadline};
use crate::error::{Error, ErrorKind};
use crate::metrics::Received;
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

    /// When the call's record was made. For a layer that starts late, that is its own `call`.
    #[inline]
    pub(crate) fn started(&self) -> Tick {
        self.record.started
    }

    /// How the latest attempt ended, if it has.
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.record.latest().map(|report| report.sample.outcome)
    }

    /// Whether a layer turned the call's only attempt away, so that it never reached the service.
    pub(crate) fn was_rejected(&self) -> bool {
        self.outcome().and_then(Outcome::error_kind).is_some_and(ErrorKind::is_rejection)
            && !self.record.is_repeated.load(Relaxed)
    }

    /// Tells the service how much time the enclosing deadline leaves it, if the protocol can carry that.
    #[inline]
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request) {
        P::send_deadline(request, || {
            let deadline = deadline::current()?;
            // The service applies a deadline to the whole call, so our timeout is sent only if it also covers the whole
            // call.
            let sends_timeout = match self.extent() {
                Extent::Whole => true,
                Extent::Head | Extent::Undeclared => self.command().is(Setting::DeadlineSend),
                Extent::Stream => false,
            };
            Some(if sends_timeout { deadline.at } else { deadline.remote? }.since(Tick::now()))
        });
    }

    /// Notes the length of the command's timeout. Until the service has had a success, a wait is judged against it.
    #[inline]
    pub(crate) fn set_timeout(&self, since: Tick, length: u64) {
        if let Some(enclosing) = deadline::current().filter(|enclosing| enclosing.at < since + length) {
            self.command().meter.timeouts.check_enclosing(since, length, || scope::timeout_of(enclosing.set_by));
        }
        self.record.timeout.store(length, Relaxed);
    }

    /// Notes that the call has begun to wait in a queue. That time is not held against the service.
    pub(crate) fn enqueue(&self) {
        self.record.set_reached(Tick::NEVER);
    }

    /// Notes that the call has left the queue.
    pub(crate) fn dequeue(&self) {
        let now = Tick::now();
        self.record.dequeued.store(now.0, Relaxed);
        self.record.set_reached(now);
    }

    /// A bit for each replica that any attempt of the call has gone to.
    #[cfg(feature = "balance")]
    pub(crate) fn replicas_tried(&self) -> &std::sync::atomic::AtomicU64 {
        &self.record.root().replicas_tried
    }

    /// Calls the inner service after a wait, as if from the layer's `call`. The layers inside then share this record,
    /// so the wait is part of the latency.
    pub(crate) fn resume<R>(&self, call_inner: impl FnOnce() -> R) -> R {
        let _scope = scope::enter(scope::Entry::Calling(self.record.clone()));
        call_inner()
    }

    /// Counts something that the layer did.
    pub(crate) fn act(&self, action: Action) {
        if action == Action::StaleServed {
            self.record.expect(Received::Stale);
        }
        self.command().count_action(Tick::now(), action);
        self.record.log(|| LogRecord::Action(self.id(), self.command().name().clone(), action));
    }

    /// Reports how the call ended, as this layer saw it.
    #[inline]
    pub(crate) fn report(&self, ending: Ending) {
        self.record.report_with(ending, |_| None);
    }

    /// Reports the inner service's answer.
    #[inline]
    pub(crate) fn observe<P: Judge<Answer>, Answer>(&self, answer: &Answer, now: impl FnOnce() -> Tick) {
        match P::judge(&self.command().rules, answer) {
            Outcome::Success => self.record.report_success(now),
            outcome => self.observe_other::<P, _>(answer, outcome),
        }
    }

    #[inline(never)]
    fn observe_other<P: Judge<Answer>, Answer>(&self, answer: &Answer, outcome: Outcome) {
        // A handler often replaces the rejection with an error of its own, so the record's flag is checked too.
        let is_rejection =
            || self.record.rejected_inside.load(Relaxed) || P::cause(answer).is_some_and(Error::is_rejection);
        let is_rejected_inside = outcome == Outcome::Failure && is_rejection();
        let ending = if is_rejected_inside { Ending::RejectedInside } else { Ending::Returned(outcome) };
        self.record.report_with(ending, |line| self.record.describe::<P, _>(answer, line));
    }

    /// Ends the call with an error of this kind. `retry_after` is in nanoseconds, with zero for unknown.
    #[inline(never)]
    pub(crate) fn turn_away<P: Judge<Answer>, Answer>(&self, kind: ErrorKind, retry_after: u64) -> Answer {
        self.reject::<P, _>(self.command().rules.error(kind).with_retry_after(retry_after))
    }

    /// Ends the call here, and makes the protocol's answer for that.
    #[inline]
    pub(crate) fn reject<P: Judge<Answer>, Answer>(&self, error: Error) -> Answer {
        self.reject_as::<P, _>(Ending::Returned(error.kind().into()), error)
    }

    /// Like `reject`, for an ending that says more than the error's kind does.
    pub(crate) fn reject_as<P: Judge<Answer>, Answer>(&self, ending: Ending, mut error: Error) -> Answer {
        self.record.report_with(ending, |line| self.record.describe_error(&error, line));
        if ending == Ending::GivenUp {
            self.record.note_given_up();
        }
        if matches!(ending, Ending::Expired(_) | Ending::GivenUp)
            && let Some(earlier) = self.record.notes().earlier_error.take()
        {
            error = error.with_source(*earlier);
        }
        P::reject(&self.command().rules, error)
    }

    /// Keeps the error of a failed attempt. If a timeout cuts a later attempt, this error becomes the timeout's source.
    pub(crate) fn keep_failed_attempt<P: Judge<Answer>, Answer>(&self, answer: &Answer, outcome: Outcome) {
        let of_status = || Some(self.command().rules.error(outcome.error_kind()?).with_source(P::status(answer)?));
        let Some(error) = P::cause(answer).cloned().or_else(of_status) else { return };
        for record in self.record.and_parents() {
            // The old error is dropped after the lock is released, since that runs the user's code.
            let _replaced = record.notes().earlier_error.replace(Box::new(error.clone()));
        }
    }

    /// Counts the attempt that has just failed, so that the circuit knows of it and nothing replaces it.
    pub(crate) fn count_failure(&self) {
        self.record.count_failure();
    }

    /// Notes that a fallback or a stale entry takes over from the attempt that has just failed.
    pub(crate) fn fall_back(&self) {
        self.count_failure();
        self.record.expect(Received::Fallback);
        scope::mark_degraded();
    }
}
