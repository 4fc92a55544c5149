//! One layer's part in a call, between polls. The owner's record counts the call.

use std::sync::Arc;

use super::frame::{self, Inside, Report};
use crate::Outcome;
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::{Handle, State};
use crate::context::{Logged, RequestContext, deadline};
use crate::protocol::{Guard, Tail, Upload};
use crate::settings::{Arg, Setting};

/// What the caller did that excuses the service.
#[derive(Debug, Default)]
pub(super) struct Excuses {
    pub(super) remote_deadline: Option<Tick>,
    pub(super) upload: Option<Arc<dyn Upload>>,
}

#[derive(Debug)]
pub(super) struct Record {
    pub(super) command: Handle,
    pub(super) id: CallId,
    pub(super) started: Tick,
    pub(super) inside: Inside,
    /// Whether this record has the call on the gauge, and must see that it is counted.
    pub(super) owns: bool,
    /// Whether this layer's `call` reached the next layer's, so that the two are surely one call.
    pub(super) direct: bool,
    /// A success waits here for the end, because something further out may yet spoil it.
    pub(super) held: Option<Report>,
    pub(super) excuses: Option<Box<Excuses>>,
}

impl Record {
    #[inline]
    pub(super) fn new(command: Handle) -> Self {
        let (id, started) = (CallId(0), Tick(0));
        Self { command, id, started, inside: Inside::Quiet, owns: false, direct: false, held: None, excuses: None }
    }

    #[inline]
    pub(super) fn own(&mut self) {
        if self.id == CallId(0) {
            self.id = frame::next_call_id();
        }
        self.owns = true;
        self.command.meter.enter();
    }

    /// Becomes part of an enclosing call, which was out of sight when this layer was called.
    #[cold]
    pub(super) fn merge_into(&mut self, call: CallId) {
        self.command.circuit().rename(self.id, call);
        self.release();
    }

    #[inline]
    pub(super) fn remote_deadline(&self) -> Option<Tick> {
        self.excuses.as_ref()?.remote_deadline
    }

    #[inline]
    pub(super) fn commit(&self, report: Report) {
        commit(&self.command, self.id, self.excuse(report));
    }

    #[inline]
    fn excuse(&self, mut report: Report) -> Report {
        let Some(excuses) = &self.excuses else { return report };
        let upload_is_to_blame =
            || excuses.upload.as_ref().is_some_and(|upload| upload.is_to_blame(self.started, report.at));
        if report.outcome.is_fault()
            && (excuses.remote_deadline.is_some_and(|at| report.at >= at) || upload_is_to_blame())
        {
            report.outcome = Outcome::Cancelled;
        } else if report.outcome == Outcome::Success
            && self.command.circuit().is_slow(report.latency)
            && upload_is_to_blame()
        {
            // The time was the caller's, and must not make a slow call.
            report.latency = 0;
        }
        report
    }

    /// Ends the call: a held success stands, and the gauge goes down.
    #[inline]
    pub(super) fn release(&mut self) {
        if let Some(report) = self.held.take() {
            self.commit(report);
        }
        self.owns = false;
        self.command.meter.leave();
    }

    /// Leaves the rest of the call to the response's body.
    pub(super) fn hand_over(&mut self, tail: &mut Tail) {
        if let Some(report) = self.held {
            self.command.circuit().note_streaming(self.id);
            log(&self.command, || {
                Logged::Outcome(self.id, self.command.name().clone(), report.outcome, report.latency)
            });
        }
        if let Some(deadline) = deadline::current().filter(|deadline| deadline.is_remote()) {
            self.excuses.get_or_insert_default().remote_deadline.get_or_insert(deadline.at);
        }
        let streaming =
            Self { held: self.held.take(), excuses: self.excuses.take(), command: self.command.clone(), ..*self };
        self.owns = false;
        tail.hold(Streaming(streaming));
    }

    /// The owner was dropped before it had an answer.
    #[cold]
    pub(super) fn abandon(&mut self) {
        if matches!(self.inside, Inside::Quiet | Inside::Running) {
            let at = Tick::now();
            let latency = at.since(self.started);
            let abandoned_after = self.command.tuning.get(Setting::HealthAbandonedAfter, Arg::NONE);
            let outcome = match deadline::current().filter(|deadline| at >= deadline.at) {
                _ if (1..=latency).contains(&abandoned_after) => Outcome::Timeout,
                Some(deadline) => deadline.blame(self.started),
                None => Outcome::Cancelled,
            };
            if let Some(earlier) = self.held.replace(Report { outcome, at, latency }) {
                self.commit(earlier);
            }
        }
        self.release();
    }
}

#[inline]
pub(super) fn commit(command: &State, call: CallId, report: Report) {
    command.count(call, report.outcome, report.at, report.latency);
    log(command, || Logged::Outcome(call, command.name().clone(), report.outcome, report.latency));
}

#[inline]
pub(super) fn log(command: &State, record: impl FnOnce() -> Logged) {
    RequestContext::with_current(|context| {
        if command.is(Setting::RequestLogEnabled) {
            context.enter_in_log(record());
        }
    });
}

/// A call whose head has been answered, and whose body has the last word.
struct Streaming(Record);

impl Guard for Streaming {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        if let Some(report) = &mut self.0.held {
            report.outcome = outcome;
        }
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        let record = &mut self.0;
        if let Some(report) = record.held.take() {
            let report = record.excuse(Report { at: Tick::now(), ..report });
            record.command.count(record.id, report.outcome, report.at, report.latency);
        }
        record.release();
    }
}
