//! Counts how a call ended: at once, or when the response's body has.

use std::sync::Arc;

use super::frame::Frame;
use crate::command::circuit::CallId;
use crate::command::{Handle, State};
use crate::context::deadline::{self, Deadline};
use crate::context::{Logged, RequestContext};
use crate::outcome::{Action, Outcome};
use crate::protocol::{Guard, Tail, Upload};
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// An ending that has been seen and not yet counted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) outcome: Outcome,
    pub(super) started: Tick,
    pub(super) at: Tick,
}

/// What few calls have, kept apart so that the others do not carry it.
#[derive(Debug, Default)]
pub(super) struct Rare {
    pub(super) remote_deadline: Option<Tick>,
    pub(super) upload: Option<Arc<dyn Upload>>,
    /// A success waits here between polls, because something further out may yet spoil it.
    pub(super) held: Option<Report>,
    /// Set while the remote deadline is shown to what is inside.
    pub(super) shown: Option<deadline::Entered>,
}

impl Rare {
    /// What excuses the attempts that are counted away from the caller.
    pub(super) fn copy_of(frame: &Frame) -> Option<Box<Self>> {
        let rare = frame.rare.take()?;
        let copy = Self { remote_deadline: rare.remote_deadline, upload: rare.upload.clone(), ..Self::default() };
        frame.rare.set(Some(rare));
        Some(Box::new(copy))
    }

    pub(super) fn show_remote_deadline(&mut self) {
        if let Some(at) = self.remote_deadline
            && deadline::current().is_none_or(|enclosing| at < enclosing.at)
        {
            self.shown = Some(deadline::enter(Some(Deadline::of_remote_caller(at))));
        }
    }

    /// Clears the service of what the caller itself did.
    #[inline(never)]
    fn excuse(&self, command: &State, outcome: Outcome, started: Tick, at: Tick, latency: u64) -> (Outcome, u64) {
        let upload_excuses = || self.upload.as_ref().is_some_and(|upload| upload.excuses(outcome, started, at));
        if outcome.is_fault() && (self.remote_deadline.is_some_and(|deadline| at >= deadline) || upload_excuses()) {
            (Outcome::Cancelled, latency)
        } else if outcome == Outcome::Success && command.circuit().is_slow(latency) && upload_excuses() {
            // The time was the caller's, and must not make a slow call.
            (outcome, 0)
        } else {
            (outcome, latency)
        }
    }
}

#[inline(never)]
pub(super) fn commit(command: &State, call: CallId, rare: Option<&Rare>, Report { outcome, started, at }: Report) {
    let latency = at.since(started);
    let (outcome, latency) =
        rare.map_or((outcome, latency), |rare| rare.excuse(command, outcome, started, at, latency));
    count(command, call, outcome, at, latency);
}

#[inline(always)]
fn count(command: &State, call: CallId, outcome: Outcome, at: Tick, latency: u64) {
    command.count(call, outcome, at, latency);
    log(command, || Logged::Outcome(call, command.name().clone(), outcome, latency));
}

/// Counts the last report, and takes the call off the gauge.
#[inline(always)]
pub(super) fn end(command: &Handle, call: CallId, rare: Option<&Rare>, report: Option<Report>) {
    match report {
        // Spelled out, so that the compiler makes a copy with every branch on the outcome decided.
        Some(Report { outcome: Outcome::Success, started, at }) if rare.is_none() => {
            count(command, call, Outcome::Success, at, at.since(started));
        }
        Some(report) => commit(command, call, rare, report),
        None => {}
    }
    command.meter.leave();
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

/// Leaves the rest of the call to the response's body.
#[inline(never)]
pub(super) fn hand_over(
    command: Handle,
    call: CallId,
    rare: Option<Box<Rare>>,
    report: Option<Report>,
    tail: &mut Tail,
) {
    let mut rare = rare.map(|rare| *rare).unwrap_or_default();
    match report {
        Some(Report { outcome: outcome @ Outcome::Success, started, at }) => {
            command.circuit().note_streaming(call);
            log(&command, || Logged::Outcome(call, command.name().clone(), outcome, at.since(started)));
            rare.held = report;
        }
        Some(report) => commit(&command, call, Some(&rare), report),
        None => {}
    }
    let enclosing = deadline::current().filter(|deadline| deadline.is_remote());
    rare.remote_deadline = rare.remote_deadline.or(enclosing.map(|deadline| deadline.at));
    tail.hold(Streaming { command, call, rare });
}

/// A call whose head has been answered, and whose body has the last word.
struct Streaming {
    command: Handle,
    call: CallId,
    rare: Rare,
}

impl Guard for Streaming {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        if let Some(head) = &mut self.rare.held {
            head.outcome = outcome;
        }
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        if let Some(Report { outcome, started, at }) = self.rare.held {
            let now = Tick::now();
            let (outcome, latency) = self.rare.excuse(&self.command, outcome, started, now, at.since(started));
            self.command.count(self.call, outcome, now, latency);
        }
        self.command.meter.leave();
    }
}
