//! Decides who speaks for a call's ending, and leaves that word in the frame for the owner to count.

use super::Call;
use super::frame::{self, Inside, Report};
use crate::clock::Tick;
use crate::command::Handle;
use crate::context::deadline;
use crate::protocol::{Judge, Role};
use crate::{Error, Outcome};

impl Call<'_> {
    /// How the latest attempt ended, if it has.
    #[inline]
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match self.inside() {
            Inside::Quiet | Inside::Running => None,
            Inside::Answered(outcome) | Inside::Unanswered(outcome) | Inside::FallingBack(outcome) => Some(outcome),
        }
    }

    /// Notes how the inner service's answer looks. It counts unless a layer inside has spoken for it.
    #[inline]
    pub(crate) fn observe<P: Role>(&mut self, outcome: Outcome) {
        match self.inside() {
            Inside::Quiet | Inside::Running => self.report(outcome),
            // Either something in between spoiled the answer, or this is a handler that had itself called the
            // command. The first is one call and the second two, and only a sure sign makes it the first.
            Inside::Answered(_) if outcome.is_unanswered() && (self.record.direct || P::SERVER) => {
                self.overrule(outcome);
            }
            Inside::Answered(_) if outcome.is_unanswered() => self.report(outcome),
            _ => {}
        }
    }

    /// Ends the call here, and makes the protocol's answer for that.
    #[inline]
    pub(crate) fn reject<P: Judge<Answer>, Answer>(&mut self, error: Error) -> Answer {
        let outcome = error.kind().into();
        let just_ended = matches!(frame::top(|frame| frame.inside.get()), Inside::Answered(_) | Inside::Unanswered(_));
        match self.inside() {
            Inside::FallingBack(_) => {}
            _ if just_ended => self.overrule(outcome),
            Inside::Answered(_) if self.record.direct || P::SERVER => self.overrule(outcome),
            _ => self.report(outcome),
        }
        P::reject(&self.command.rules, error)
    }

    /// Ends the call here with an answer that was made for another.
    #[inline]
    pub(crate) fn hit(&mut self, at: Tick, unanswered: bool) {
        self.leave_report(Outcome::CacheHit, at, unanswered);
    }

    /// Says that a stand-in takes over from the attempt that has just failed.
    pub(crate) fn fall_back(&mut self) {
        let outcome = self.outcome().unwrap_or(Outcome::Failure);
        frame::top(|frame| frame.inside.set(Inside::FallingBack(outcome)));
        frame::mark_degraded();
        if self.is_owner() {
            self.commit_report();
        }
    }

    /// Counts the attempt that has just ended now, and not when the poll is over.
    #[inline(never)]
    pub(crate) fn commit_report(&mut self) {
        if let Some(report) = frame::top(|frame| frame.report.take()) {
            self.record.commit(self.command, report);
        }
    }

    pub(super) fn report_panic(&mut self) {
        match self.inside() {
            Inside::Answered(_) if self.record.direct => self.overrule(Outcome::Failure),
            Inside::Quiet | Inside::Running | Inside::Answered(_) => self.report(Outcome::Failure),
            Inside::Unanswered(_) | Inside::FallingBack(_) => {}
        }
    }

    #[inline]
    fn inside(&self) -> Inside {
        match frame::top(|frame| frame.inside.get()) {
            Inside::Quiet => self.record.inside,
            heard => heard,
        }
    }

    #[cold]
    fn overrule(&mut self, outcome: Outcome) {
        frame::top(|frame| frame.report.set(None));
        self.report(outcome);
    }

    #[inline(never)]
    fn report(&mut self, seen: Outcome) {
        let started = self.started();
        let at = if seen == Outcome::CircuitOpen { started } else { Tick::now() };
        let outcome = if seen.is_fault() { blame(seen, started, at) } else { seen };
        self.leave_report(outcome, at, seen.is_unanswered());
    }

    #[inline]
    fn leave_report(&mut self, outcome: Outcome, at: Tick, unanswered: bool) {
        if frame::top(|frame| frame.report.get().is_some()) {
            self.commit_report();
        }
        leave(self.command, Report { outcome, at, latency: at.since(self.started()) });
        let inside = if unanswered { Inside::Unanswered(outcome) } else { Inside::Answered(outcome) };
        frame::top(|frame| frame.inside.set(inside));
    }
}

/// Puts a report in the command's frame, which is on top. Returns an earlier one, which must be counted.
#[inline]
pub(super) fn leave(command: &Handle, report: Report) -> Option<Report> {
    let (earlier, detached) = frame::top(|frame| (frame.report.replace(Some(report)), frame.detached.get()));
    if detached {
        note_reporter(command);
    }
    earlier
}

#[inline(never)]
fn note_reporter(command: &Handle) {
    frame::side(|side| {
        if side.reporters.iter().all(|known| known.key() != command.key()) {
            side.reporters.push(command.clone());
        }
    });
}

/// A fault that an enclosing deadline caused is not always the service's.
fn blame(fault: Outcome, started: Tick, at: Tick) -> Outcome {
    match deadline::current().filter(|deadline| at >= deadline.at) {
        Some(deadline) if deadline.is_remote() || fault == Outcome::Timeout => deadline.blame(started),
        _ => fault,
    }
}
