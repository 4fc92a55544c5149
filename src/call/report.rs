//! Decides who speaks for a call's ending, and leaves that word in the frame for the owner to count.

use super::Call;
use super::ending::{self, Report};
use super::frame::{self, Frame, Inside};
use super::handle::fetch_command;
use crate::context::deadline;
use crate::error::Error;
use crate::outcome::Outcome;
use crate::protocol::{Judge, Role};
use crate::runtime::clock::Tick;

#[allow(clippy::unused_self, reason = "a call at hand shows that its frame is on top")]
impl Call<'_> {
    /// How the latest attempt ended, if it has.
    #[inline]
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match frame::top(|frame| frame.inside.get()) {
            Inside::Quiet | Inside::Running => None,
            Inside::Answered(outcome) | Inside::Unanswered(outcome) | Inside::FallingBack(outcome) => Some(outcome),
        }
    }

    /// Whether the latest attempt ended with an answer that needs no stand-in.
    #[inline]
    pub(crate) fn is_answered(&self) -> bool {
        matches!(frame::top(|frame| frame.inside.get()), Inside::Answered(_))
    }

    /// Notes how the inner service's answer looks. It counts unless a layer inside has spoken for it.
    #[inline]
    pub(crate) fn observe<P: Role>(&mut self, outcome: Outcome) {
        observe(outcome, self.started(), P::SERVER);
    }

    /// Ends the call here, and makes the protocol's answer for that.
    #[inline(always)]
    pub(crate) fn reject<P: Judge<Answer>, Answer>(&mut self, error: Error) -> Answer {
        reject(error.kind().into(), self.started(), P::SERVER);
        P::reject(&self.command().rules, error)
    }

    /// Ends the call here with an answer that was made for another.
    #[inline]
    pub(crate) fn hit(&mut self, at: Tick, unanswered: bool) {
        let report = Report { outcome: Outcome::CacheHit, started: self.started(), at };
        frame::top(|frame| leave(frame, report, unanswered));
    }

    /// Says that a stand-in takes over from the attempt that has just failed.
    pub(crate) fn fall_back(&mut self) {
        let outcome = self.outcome().unwrap_or(Outcome::Failure);
        frame::top(|frame| frame.hear(Inside::FallingBack(outcome)));
        frame::mark_degraded();
        if self.is_owner() {
            commit();
        }
    }

    /// Counts the attempt that has just ended now, and not when the poll is over.
    pub(crate) fn commit_report(&mut self) {
        commit();
    }
}

#[inline(never)]
fn observe(seen: Outcome, started: Tick, is_server: bool) {
    frame::top(|frame| match frame.inside.get() {
        Inside::Quiet | Inside::Running => report(frame, seen, started),
        // Either something in between spoiled the answer, or this is a handler that had itself called the
        // command. The first is one call and the second two, and only a sure sign makes it the first.
        Inside::Answered(_) if seen.is_unanswered() && (frame.direct.get() || is_server) => {
            overrule(frame, seen, started);
        }
        Inside::Answered(_) if seen.is_unanswered() => report(frame, seen, started),
        _ => {}
    });
}

#[inline(never)]
fn reject(seen: Outcome, started: Tick, is_server: bool) {
    frame::top(|frame| match frame.inside.get() {
        Inside::FallingBack(_) => {}
        Inside::Answered(_) | Inside::Unanswered(_) if frame.just_heard.get() => overrule(frame, seen, started),
        Inside::Answered(_) if frame.direct.get() || is_server => overrule(frame, seen, started),
        _ => report(frame, seen, started),
    });
}

/// Follows a `call` of the inner service from a poll. If that reached the next layer, the two are surely one call.
pub(crate) fn note_late_call() {
    frame::top(|frame| frame.direct.set(frame.has_just_started()));
}

pub(super) fn panicked(started: Tick) {
    observe(Outcome::Failure, started, false);
}

#[cold]
fn overrule(frame: &Frame, seen: Outcome, started: Tick) {
    frame.report.take();
    report(frame, seen, started);
}

#[inline(always)]
fn report(frame: &Frame, seen: Outcome, started: Tick) {
    let at = if seen == Outcome::CircuitOpen { started } else { Tick::now() };
    leave(frame, blamed(Report { outcome: seen, started, at }), seen.is_unanswered());
}

#[inline(always)]
pub(super) fn blamed(Report { outcome, started, at }: Report) -> Report {
    Report { outcome: if outcome.is_fault() { blame(outcome, started, at) } else { outcome }, started, at }
}

#[inline]
fn leave(frame: &Frame, report: Report, unanswered: bool) {
    replace(frame, report);
    frame.hear(if unanswered { Inside::Unanswered(report.outcome) } else { Inside::Answered(report.outcome) });
    // This chain has spoken for itself, so whatever else goes wrong in it is part of the same call.
    frame.direct.set(true);
}

/// Puts a report in the frame on top, and counts any that was there.
#[inline]
pub(super) fn replace(frame: &Frame, report: Report) {
    if !frame.report.is_empty() {
        commit();
    }
    frame.report.put(report);
}

/// Counts the report in the frame on top, if there is one.
#[inline(never)]
pub(super) fn commit() {
    frame::top(|frame| {
        let Some(report) = frame.report.take() else { return };
        let rare = frame.rare.take();
        ending::commit(&fetch_command(), frame.call.get(), rare.as_deref(), report);
        frame.rare.set(rare);
    });
}

/// A fault that an enclosing deadline caused is not always the service's.
fn blame(fault: Outcome, started: Tick, at: Tick) -> Outcome {
    match deadline::current().filter(|deadline| at >= deadline.at) {
        Some(deadline) if deadline.is_remote() || fault == Outcome::Timeout => deadline.blame(started),
        _ => fault,
    }
}
