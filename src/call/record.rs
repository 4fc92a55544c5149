//! One layer's part in a call, between polls. The owner's record counts the call.

use std::sync::Arc;

use super::frame::{self, Entry, Inside, Report};
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::{Handle, State};
use crate::context::deadline::{self, Deadline};
use crate::context::{Logged, RequestContext};
use crate::protocol::{Guard, Tail, Upload};
use crate::settings::{Arg, Setting};
use crate::{Action, Outcome};

#[derive(Debug)]
pub(super) struct Record {
    pub(super) id: CallId,
    pub(super) started: Tick,
    pub(super) inside: Inside,
    /// Whether this record has the call on the gauge, and must see that it is counted.
    pub(super) owns: bool,
    /// Whether this layer's `call` reached the next layer's, so that the two are surely one call.
    pub(super) direct: bool,
    pub(super) polled: bool,
    pub(super) rare: Option<Box<Rare>>,
}

/// What few calls have, kept apart so that the others do not carry it.
#[derive(Debug, Default)]
pub(super) struct Rare {
    pub(super) remote_deadline: Option<Tick>,
    pub(super) upload: Option<Arc<dyn Upload>>,
    /// A success waits here for the end, because something further out may yet spoil it.
    held: Option<Report>,
    /// Set while the remote deadline is shown to what is inside.
    shown: Option<deadline::Entered>,
}

impl Record {
    #[inline]
    pub(super) fn new() -> Self {
        let (id, started) = (CallId(0), Tick(0));
        Self { id, started, inside: Inside::Quiet, owns: false, direct: false, polled: false, rare: None }
    }

    /// Brings the command's frame to the top for a poll. A future can move between tasks, so who owns the
    /// call is settled each time.
    #[inline(never)]
    pub(super) fn enter(&mut self, command: &State) -> (Entry, Inside) {
        let entry = Entry::enter(command.key());
        if entry.is_new() {
            if !self.owns {
                self.owns = true;
                command.meter.enter();
            }
            let held = self.rare.as_mut().and_then(|rare| rare.held.take());
            frame::top(|frame| {
                frame.open(command.key(), self.id);
                frame.report.set(held);
            });
            self.show_remote_deadline();
            return (entry, Inside::Quiet);
        }
        let (id, heard) = frame::top(|frame| (frame.call.get(), frame.inside.replace(Inside::Quiet)));
        if self.owns {
            self.merge_into(command, id);
            frame::top(|frame| frame.inside.set(Inside::Running));
        }
        self.id = id;
        (entry, heard)
    }

    pub(super) fn show_remote_deadline(&mut self) {
        if let Some(rare) = &mut self.rare
            && let Some(at) = rare.remote_deadline
            && deadline::current().is_none_or(|enclosing| at < enclosing.at)
        {
            rare.shown = Some(deadline::enter(Some(Deadline::of_remote_caller(at))));
        }
    }

    /// Undoes an entry, and gives the owner the report that was left for it.
    #[inline]
    fn leave(&mut self, entry: Entry) -> Option<Report> {
        let report = if entry.is_new() { frame::top(|frame| frame.report.get()) } else { None };
        entry.leave();
        if let Some(rare) = &mut self.rare {
            rare.shown = None;
        }
        report
    }

    /// Leaves while the call goes on.
    #[inline(never)]
    pub(super) fn pause(&mut self, command: &State, entry: Entry) {
        match self.leave(entry) {
            Some(report) if report.outcome == Outcome::Success => self.rare.get_or_insert_default().held = Some(report),
            Some(report) => self.commit(command, report),
            None => {}
        }
    }

    /// Leaves with the layer's last word said. What is still to be counted waits for `tail`, if there is one.
    #[inline(never)]
    pub(super) fn finish(&mut self, command: &Handle, entry: Entry, tail: Option<&mut Tail>) {
        let report = self.leave(entry);
        match tail {
            _ if !self.owns => {}
            Some(tail) => self.hand_over(command, report, tail),
            None => {
                if let Some(report) = report {
                    self.commit(command, report);
                }
                self.disown(command);
            }
        }
    }

    /// Becomes part of an enclosing call, which was out of sight when this layer was called.
    #[cold]
    pub(super) fn merge_into(&mut self, command: &State, call: CallId) {
        command.circuit().rename(self.id, call);
        self.commit_held(command);
        self.disown(command);
    }

    #[inline]
    pub(super) fn commit(&self, command: &State, report: Report) {
        let report = self.rare.as_ref().map_or(report, |rare| rare.excuse(command, self.started, report));
        commit(command, self.id, report);
    }

    fn commit_held(&mut self, command: &State) {
        if let Some(report) = self.rare.as_mut().and_then(|rare| rare.held.take()) {
            self.commit(command, report);
        }
    }

    #[inline]
    fn disown(&mut self, command: &State) {
        self.owns = false;
        command.meter.leave();
    }

    /// Leaves the rest of the call to the response's body.
    #[inline(never)]
    fn hand_over(&mut self, command: &Handle, report: Option<Report>, tail: &mut Tail) {
        match report {
            Some(report) if report.outcome == Outcome::Success => {
                command.circuit().note_streaming(self.id);
                log(command, || Logged::Outcome(self.id, command.name().clone(), report.outcome, report.latency));
            }
            Some(report) => self.commit(command, report),
            None => {}
        }
        let mut rare = self.rare.take().map(|rare| *rare).unwrap_or_default();
        rare.held = report.filter(|report| report.outcome == Outcome::Success);
        let enclosing = deadline::current().filter(|deadline| deadline.is_remote());
        rare.remote_deadline = rare.remote_deadline.or(enclosing.map(|deadline| deadline.at));
        self.owns = false;
        tail.hold(Streaming { command: command.clone(), id: self.id, started: self.started, rare });
    }

    /// The owner was dropped before it had an answer.
    #[cold]
    pub(super) fn abandon(&mut self, command: &State) {
        self.commit_held(command);
        if matches!(self.inside, Inside::Quiet | Inside::Running) {
            let at = Tick::now();
            let latency = at.since(self.started);
            let abandoned_after = command.tuning.get(Setting::HealthAbandonedAfter, Arg::NONE);
            let outcome = match deadline::current().filter(|deadline| at >= deadline.at) {
                _ if (1..=latency).contains(&abandoned_after) => Outcome::Timeout,
                Some(deadline) => deadline.blame(self.started),
                None => Outcome::Cancelled,
            };
            self.commit(command, Report { outcome, at, latency });
        }
        self.disown(command);
    }
}

impl Rare {
    /// Clears the service of what the caller itself did.
    #[inline(never)]
    fn excuse(&self, command: &State, started: Tick, mut report: Report) -> Report {
        let upload_is_to_blame = || self.upload.as_ref().is_some_and(|upload| upload.is_to_blame(started, report.at));
        if report.outcome.is_fault() && (self.remote_deadline.is_some_and(|at| report.at >= at) || upload_is_to_blame())
        {
            report.outcome = Outcome::Cancelled;
        } else if report.outcome == Outcome::Success
            && command.circuit().is_slow(report.latency)
            && upload_is_to_blame()
        {
            // The time was the caller's, and must not make a slow call.
            report.latency = 0;
        }
        report
    }
}

#[inline]
pub(super) fn commit(command: &State, call: CallId, report: Report) {
    command.count(call, report.outcome, report.at, report.latency);
    log(command, || Logged::Outcome(call, command.name().clone(), report.outcome, report.latency));
}

/// Counts an action where no [`Call`](super::Call) is at hand, such as in a guard's drop.
pub(crate) fn act(command: &Handle, call: CallId, now: Tick, action: Action) {
    command.count_action(now, action);
    log(command, || Logged::Action(call, command.name().clone(), action));
}

#[inline]
fn log(command: &State, record: impl FnOnce() -> Logged) {
    RequestContext::with_current(|context| {
        if command.is(Setting::RequestLogEnabled) {
            context.enter_in_log(record());
        }
    });
}

/// A call whose head has been answered, and whose body has the last word.
struct Streaming {
    command: Handle,
    id: CallId,
    started: Tick,
    rare: Rare,
}

impl Guard for Streaming {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        if let Some(report) = &mut self.rare.held {
            report.outcome = outcome;
        }
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        if let Some(report) = self.rare.held {
            let report = self.rare.excuse(&self.command, self.started, Report { at: Tick::now(), ..report });
            self.command.count(self.id, report.outcome, report.at, report.latency);
        }
        self.command.meter.leave();
    }
}
