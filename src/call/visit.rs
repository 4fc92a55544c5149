//! A layer's view of its call for the length of one `call` or `poll`.

use std::{fmt, mem};

use super::frame::{self, Entry, Frame, HIDDEN, Inside, Report};
use super::record::{self, Excuses, Record};
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::Handle;
use crate::context::Logged;
use crate::context::deadline::{self, Deadline};
use crate::protocol::{Caller, Judge, Receive, Role};
use crate::settings::Setting;
use crate::{Action, Error, Outcome};

/// While this lives, the command's frame is on top whenever the layer's own code runs.
pub struct Call<'a> {
    record: &'a mut Record,
    entry: Entry,
    /// What the frame said on entry, which is for a layer further out.
    heard_outside: Inside,
    remote_deadline: Option<deadline::Entered>,
    /// Still set on drop if a panic is unwinding through the layer.
    unwinding: bool,
}

impl<'a> Call<'a> {
    /// Enters for a layer's `call`.
    #[inline]
    pub(super) fn begin(record: &'a mut Record) -> Self {
        let call = Self::resume(record);
        let (earlier, offered) = frame::top(|frame| (frame.report.take(), frame.started.take()));
        if let Some(earlier) = earlier {
            // A new attempt, whose breaker must know how the last one went.
            call.record.commit(earlier);
        }
        let started = offered.unwrap_or_else(Tick::now);
        call.record.started = started;
        frame::top(|frame| frame.started = Some(started));
        call
    }

    /// Leaves after a layer's `call`.
    #[inline]
    pub(super) fn begun(mut self) {
        self.record.direct = frame::top(|frame| {
            frame.started = None;
            mem::replace(&mut frame.inside, Inside::Running) == Inside::Running
        });
        self.unwinding = false;
    }

    /// Enters for a poll. A future can move between tasks, so who owns the call is settled each time.
    #[inline]
    pub(super) fn resume(record: &'a mut Record) -> Self {
        let command = record.command.key();
        let entry = Entry::enter(command);
        let mut call = Self { record, entry, heard_outside: Inside::Quiet, remote_deadline: None, unwinding: true };
        let record = &mut *call.record;
        if entry.is_new() {
            if !record.owns {
                record.own();
            }
            frame::top(|frame| *frame = Frame { report: record.held.take(), ..Frame::new(command, record.id) });
            call.publish_remote_deadline();
        } else {
            let (id, heard) = frame::top(|frame| (frame.call, mem::replace(&mut frame.inside, Inside::Quiet)));
            call.heard_outside = heard;
            if record.owns {
                record.merge_into(id);
                frame::top(|frame| frame.inside = Inside::Running);
            }
            record.id = id;
        }
        call
    }

    /// Leaves after a poll.
    #[inline]
    pub(super) fn pause(mut self) {
        self.unwinding = false;
    }

    /// Has the owner look at the request.
    #[inline]
    pub(super) fn receive<P: Receive<Request>, Request>(&mut self, request: &mut Request) {
        if !self.is_owner() {
            return;
        }
        let Caller { patience, upload } = P::receive(request);
        if patience.is_some() || upload.is_some() {
            let remote_deadline = patience.map(|patience| self.record.started + patience);
            self.record.excuses = Some(Box::new(Excuses { remote_deadline, upload }));
            self.publish_remote_deadline();
        }
        self.send_deadline::<P, _>(request);
    }

    #[inline]
    fn publish_remote_deadline(&mut self) {
        if let Some(at) = self.record.remote_deadline()
            && deadline::current().is_none_or(|enclosing| at < enclosing.at)
        {
            self.remote_deadline = Some(deadline::enter(Some(Deadline::of_remote_caller(at))));
        }
    }
}

impl Call<'_> {
    #[inline]
    pub(crate) fn command(&self) -> &Handle {
        &self.record.command
    }

    #[inline]
    pub(crate) fn id(&self) -> CallId {
        self.record.id
    }

    /// When this layer was called.
    #[inline]
    pub(crate) fn started(&self) -> Tick {
        self.record.started
    }

    /// Whether no layer of this command is outside this one.
    #[inline]
    pub(crate) fn is_owner(&self) -> bool {
        self.entry.is_new()
    }

    /// Tells the service, where the protocol can, how long the enclosing deadline leaves it.
    #[inline]
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request) {
        P::send_deadline(request, || {
            let deadline = deadline::current().filter(|_| self.command().is(Setting::DeadlineSend))?;
            Some(deadline.at.since(Tick::now()))
        });
    }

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
                self.overrule(outcome)
            }
            Inside::Answered(_) if outcome.is_unanswered() => self.report(outcome),
            _ => {}
        }
    }

    /// Ends the call here, and makes the protocol's answer for that.
    #[inline]
    pub(crate) fn reject<P: Judge<Answer>, Answer>(&mut self, error: Error) -> Answer {
        let outcome = error.kind().into();
        let just_ended = matches!(frame::top(|frame| frame.inside), Inside::Answered(_) | Inside::Unanswered(_));
        match self.inside() {
            Inside::FallingBack(_) => {}
            _ if just_ended => self.overrule(outcome),
            Inside::Answered(_) if self.record.direct || P::SERVER => self.overrule(outcome),
            _ => self.report(outcome),
        }
        P::reject(&self.command().rules, error)
    }

    /// Ends the call here with an answer that was made for another.
    #[inline]
    pub(crate) fn hit(&mut self, at: Tick, unanswered: bool) {
        let outcome = Outcome::CacheHit;
        self.leave_report(Report { outcome, at, latency: at.since(self.started()) });
        frame::top(|frame| {
            frame.inside = if unanswered { Inside::Unanswered(outcome) } else { Inside::Answered(outcome) }
        });
    }

    /// Says that a stand-in takes over from the attempt that has just failed.
    pub(crate) fn fall_back(&mut self) {
        let outcome = self.outcome().unwrap_or(Outcome::Failure);
        frame::top(|frame| frame.inside = Inside::FallingBack(outcome));
        frame::mark_degraded();
        if self.is_owner() {
            self.commit_report();
        }
    }

    /// Counts the attempt that has just ended now, and not when the poll is over.
    pub(crate) fn commit_report(&mut self) {
        if let Some(report) = frame::top(|frame| frame.report.take()) {
            self.record.commit(report);
        }
    }

    /// Counts something that the layer did.
    pub(crate) fn act(&self, action: Action) {
        act(self.command(), self.id(), Tick::now(), action);
    }

    /// Runs code whose own use of this command is a call of its own.
    #[inline]
    pub(crate) fn apart<R>(&mut self, run: impl FnOnce() -> R) -> R {
        struct Unhide(usize);
        impl Drop for Unhide {
            fn drop(&mut self) {
                frame::top(|frame| frame.command = self.0);
            }
        }
        let _unhide = Unhide(frame::top(|frame| mem::replace(&mut frame.command, HIDDEN)));
        run()
    }

    /// Takes the permit that a semaphore further out holds for this call, if it has one to spare.
    #[inline]
    pub(crate) fn borrow_permit(&mut self) -> bool {
        frame::top(|frame| mem::take(&mut frame.spare_permit))
    }

    #[inline]
    pub(crate) fn return_permit(&mut self) {
        frame::top(|frame| frame.spare_permit = true);
    }

    /// Runs what is inside a semaphore. `spare` says whether its permit is free to borrow, before and after.
    #[inline]
    pub(crate) fn lend_permit<R>(&mut self, spare: &mut bool, run: impl FnOnce(&mut Self) -> R) -> R {
        struct Recall<'a>(&'a mut bool);
        impl Drop for Recall<'_> {
            #[inline]
            fn drop(&mut self) {
                frame::top(|frame| mem::swap(&mut frame.spare_permit, self.0));
            }
        }
        frame::top(|frame| mem::swap(&mut frame.spare_permit, spare));
        let _recall = Recall(spare);
        run(self)
    }

    #[inline]
    fn inside(&self) -> Inside {
        match frame::top(|frame| frame.inside) {
            Inside::Quiet => self.record.inside,
            heard => heard,
        }
    }

    fn overrule(&mut self, outcome: Outcome) {
        frame::top(|frame| frame.report = None);
        self.report(outcome);
    }

    #[inline]
    fn report(&mut self, seen: Outcome) {
        let started = self.started();
        let at = if seen == Outcome::CircuitOpen { started } else { Tick::now() };
        let outcome = if seen.is_fault() { blame(seen, started, at) } else { seen };
        self.leave_report(Report { outcome, at, latency: at.since(started) });
        frame::top(|frame| {
            frame.inside = if seen.is_unanswered() { Inside::Unanswered(outcome) } else { Inside::Answered(outcome) }
        });
    }

    #[inline]
    fn leave_report(&mut self, report: Report) {
        if let Some(earlier) = leave_report(self.command(), report) {
            self.record.commit(earlier);
        }
    }
}

/// Puts a report in the command's frame, which is on top. Returns an earlier one, which must be counted.
#[inline]
pub(super) fn leave_report(command: &Handle, report: Report) -> Option<Report> {
    let (earlier, detached) = frame::top(|frame| (frame.report.replace(report), frame.detached));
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

/// Counts an action where no [`Call`] is at hand, such as in a guard's drop.
pub(crate) fn act(command: &Handle, call: CallId, now: Tick, action: Action) {
    command.count_action(now, action);
    record::log(command, || Logged::Action(call, command.name().clone(), action));
}

impl Call<'_> {
    #[cold]
    fn unwind(&mut self) {
        frame::top(|frame| frame.started = None);
        match self.inside() {
            Inside::Answered(_) if self.record.direct => self.overrule(Outcome::Failure),
            Inside::Quiet | Inside::Running | Inside::Answered(_) => self.report(Outcome::Failure),
            Inside::Unanswered(_) | Inside::FallingBack(_) => {}
        }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.unwinding {
            self.unwind();
        }
        let (record, owner) = (&mut *self.record, self.entry.is_new());
        let report = frame::top(|frame| {
            match frame.inside {
                Inside::Quiet => frame.inside = self.heard_outside,
                heard => record.inside = heard,
            }
            if owner { frame.report } else { None }
        });
        self.entry.leave();
        match report {
            Some(report) if report.outcome != Outcome::Success => record.commit(report),
            success => record.held = success,
        }
        if owner && self.unwinding {
            record.release();
        }
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(f)
    }
}
