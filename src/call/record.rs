//! What the head of a chain keeps between polls, and its visits to the frame.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::ending::{self, Rare, Report};
use super::frame::{self, Inside, NOT_OFFERED};
use super::stay::Stay;
use crate::command::circuit::CallId;
use crate::command::{Handle, State};
use crate::context::deadline;
use crate::outcome::Outcome;
use crate::protocol::Tail;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, Setting};

const LENT: &str = "a response future was polled after it had panicked";

pub(super) struct Record {
    /// `None` while the owner has lent it to the frame.
    command: Option<Arc<State>>,
    rare: Option<Box<Rare>>,
    id: CallId,
    inside: Inside,
    direct: bool,
    /// Whether this record has the call on the gauge, and must see that it is counted.
    pub(super) owns: bool,
    polled: bool,
}

/// A head's time in the frame, for one `call` or poll. Only a panic drops it: every other way out consumes it.
pub(super) struct Visit {
    stay: Stay,
    started: Tick,
}

impl Visit {
    /// Enters for a `call`.
    #[inline(always)]
    pub(super) fn begin(command: &Handle) -> Self {
        Self { stay: Stay::begin(command), started: frame::top(|frame| frame.started.get()) }
    }

    /// Leaves after a `call`.
    #[inline(always)]
    pub(super) fn begun(self, command: &Handle) -> Record {
        let (id, direct) = frame::top(|frame| {
            let direct = frame.has_just_started();
            frame.started.set(NOT_OFFERED);
            frame.hear(Inside::Running);
            (frame.call.get(), direct)
        });
        let owns = self.is_owner();
        let (lent, rare) = self.end().pause();
        let command = lent.or_else(|| Some(command.clone().into_arc()));
        Record { command, rare, id, inside: Inside::Running, direct, owns, polled: false }
    }

    /// Enters for a poll.
    #[inline(always)]
    pub(super) fn resume(record: &mut Record, started: Tick) -> Self {
        Self { stay: record.resume(), started }
    }

    /// Leaves after a poll that was pending.
    #[inline(always)]
    pub(super) fn pause(self, record: &mut Record) {
        record.take_back(self.end());
    }

    /// Leaves after the last poll. What is still to be counted waits for `tail`, if there is one.
    #[inline(always)]
    pub(super) fn finish(self, tail: Option<&mut Tail>) {
        self.end().finish(tail);
    }

    #[inline(always)]
    pub(super) fn is_owner(&self) -> bool {
        self.stay.is_owner()
    }

    #[inline(always)]
    fn end(self) -> Stay {
        ManuallyDrop::new(self).stay
    }
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        self.stay.unwind(self.started);
    }
}

impl Record {
    /// A future can move between tasks, so who owns the call is settled at each poll.
    #[inline(never)]
    fn resume(&mut self) -> Stay {
        self.polled = true;
        let stay = Stay::enter(self.command().key(), self.inside, self.direct);
        if !stay.is_owner() || !self.owns || self.rare.is_some() {
            self.settle(stay.is_owner());
        }
        if stay.is_owner() {
            self.owns = false;
            frame::top(|frame| frame.open(self.command.take().expect(LENT), self.id));
        }
        stay
    }

    /// Readies the record for a poll as anything but an ordinary owner.
    #[inline(never)]
    fn settle(&mut self, is_owner: bool) {
        frame::top(|frame| {
            if !is_owner {
                if self.owns {
                    self.merge_into(frame.call.get());
                    frame.hear(Inside::Running);
                }
                self.id = frame.call.get();
                return;
            }
            if !self.owns {
                self.command().meter.enter();
            }
            if let Some(mut rare) = self.rare.take() {
                rare.held.take().into_iter().for_each(|held| frame.report.put(held));
                rare.show_remote_deadline();
                frame.rare.set(Some(rare));
            }
        });
    }

    #[inline(never)]
    fn take_back(&mut self, stay: Stay) {
        frame::top(|frame| (self.inside, self.direct) = (frame.inside.get(), frame.direct.get()));
        if let (command @ Some(_), rare) = stay.pause() {
            // Both were lent, so there is nothing to drop.
            mem::forget((mem::replace(&mut self.command, command), mem::replace(&mut self.rare, rare)));
            self.owns = true;
        }
    }

    #[inline]
    fn command(&self) -> &Arc<State> {
        self.command.as_ref().expect(LENT)
    }

    /// Ends the call between polls. A held success stands.
    fn release(&mut self, last: Option<Report>) {
        let held = self.rare.as_mut().and_then(|rare| rare.held.take());
        held.into_iter()
            .chain(last)
            .for_each(|report| ending::commit(self.command(), self.id, self.rare.as_deref(), report));
        self.owns = false;
        self.command().meter.leave();
    }

    /// Becomes part of an enclosing call, which was out of sight when this layer was called.
    #[cold]
    fn merge_into(&mut self, call: CallId) {
        self.command().circuit().rename(self.id, call);
        self.release(None);
    }

    /// The owner was dropped before it had an answer. `drop_step` runs with the frame on top, so that what is
    /// inside counts nothing more.
    #[cold]
    pub(super) fn abandon(&mut self, started: Tick, drop_step: &mut dyn FnMut()) {
        struct Leave(Stay);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.leave();
            }
        }

        let leave = Leave(Stay::enter(self.command().key(), Inside::Quiet, false));
        if leave.0.is_owner() {
            frame::top(|frame| frame.open(self.command().clone(), self.id));
        }
        if leave.0.is_owner() || self.polled {
            let is_running = matches!(self.inside, Inside::Quiet | Inside::Running);
            self.release(is_running.then(|| self.cut_short(started)));
        } else {
            // Called on another task, as behind tower's `Buffer`, and dropped by the call that it is part of.
            self.merge_into(frame::top(|frame| frame.call.get()));
        }
        drop_step();
    }

    fn cut_short(&self, started: Tick) -> Report {
        let at = Tick::now();
        let abandoned_after = self.command().tuning.get(Setting::HealthAbandonedAfter, Arg::NONE);
        let outcome = match deadline::current().filter(|deadline| at >= deadline.at) {
            _ if (1..=at.since(started)).contains(&abandoned_after) => Outcome::Timeout,
            Some(deadline) => deadline.blame(started),
            None => Outcome::Cancelled,
        };
        Report { outcome, started, at }
    }
}
