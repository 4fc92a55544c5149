//! What the head of a chain keeps between polls, and how it puts that in the frame and takes it back.
//!
//! None of this is generic or inlined, so that a stack of many layers has one copy of it.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::ending::{self, Rare, Report};
use super::frame::{self, Entry, Frame, Inside, NOT_OFFERED, VACANT};
use super::report;
use crate::Outcome;
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::{Handle, State};
use crate::context::deadline;
use crate::protocol::Tail;
use crate::settings::{Arg, Setting};
use crate::sync::thread_local;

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

/// How to undo an entry. It fits in a register.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Stay {
    entry: Entry,
    /// The view of the chain further out, if there is one.
    outside: View,
}

#[derive(Clone, Copy)]
struct View {
    inside: Inside,
    just_heard: bool,
    direct: bool,
}

/// What the owner lends to the frame.
type Lent = (Option<Arc<State>>, Option<Box<Rare>>);

impl View {
    fn of(frame: &Frame) -> Self {
        Self { inside: frame.inside.get(), just_heard: frame.just_heard.get(), direct: frame.direct.get() }
    }

    #[inline]
    fn show(self, frame: &Frame) {
        frame.inside.set(self.inside);
        frame.just_heard.set(self.just_heard);
        frame.direct.set(self.direct);
    }

    /// Gives the frame back to the chain further out, with whatever is news to it.
    #[inline(never)]
    fn restore(self, frame: &Frame) {
        if frame.just_heard.get() { frame.direct.set(self.direct) } else { self.show(frame) }
    }
}

/// Threads take ids in blocks, so that a call's id costs no atomic.
#[inline]
fn next_call_id() -> CallId {
    const BLOCK: u64 = 1 << 20;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(BLOCK);
    thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });
    NEXT.with(|next| {
        let id = if next.get().is_multiple_of(BLOCK) { NEXT_BLOCK.fetch_add(BLOCK, Relaxed) } else { next.get() };
        next.set(id + 1);
        CallId(id)
    })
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
            let direct = frame.just_heard.get() && matches!(frame.inside.get(), Inside::Running);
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
        Self { stay: Stay::resume(record), started }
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
        self.stay.entry.is_new()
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

impl Stay {
    /// That of nearly every call: its owner found no frame on the thread.
    const USUAL: Self =
        Self { entry: Entry::Opened, outside: View { inside: Inside::Quiet, just_heard: false, direct: false } };

    #[inline(always)]
    fn enter(key: usize, inside: Inside, direct: bool) -> Self {
        frame::top(|frame| {
            let stay = if frame.key.get() == VACANT { Self::USUAL } else { Self::enter_nested(key) };
            View { inside, just_heard: false, direct }.show(frame);
            stay
        })
    }

    #[inline(never)]
    fn enter_nested(key: usize) -> Self {
        Self { entry: Entry::enter(key), outside: frame::top(View::of) }
    }

    #[inline(never)]
    fn begin(command: &Handle) -> Self {
        let stay = Self::enter(command.key(), Inside::Quiet, false);
        frame::top(|frame| {
            if stay.entry.is_new() {
                command.meter.enter();
                frame.open(command.clone().into_arc(), next_call_id());
            } else {
                // This attempt's breaker must know how the last one went.
                report::commit();
            }
            if frame.started.get() == NOT_OFFERED {
                frame.started.set(Tick::now());
            }
        });
        stay
    }

    /// A future can move between tasks, so who owns the call is settled at each poll.
    #[inline(never)]
    fn resume(record: &mut Record) -> Self {
        record.polled = true;
        let stay = Self::enter(record.command().key(), record.inside, record.direct);
        if !stay.entry.is_new() || !record.owns || record.rare.is_some() {
            record.settle(stay.entry);
        }
        if stay.entry.is_new() {
            record.owns = false;
            frame::top(|frame| frame.open(record.command.take().expect(LENT), record.id));
        }
        stay
    }

    /// Leaves, and gives the owner back what it lent and the report that was left for it.
    fn leave(self) -> (Lent, Option<Report>) {
        let left = frame::top(|frame| {
            if !self.entry.is_new() {
                self.outside.restore(frame);
                return ((None, None), None);
            }
            ((frame.command.take(), frame.rare.take().map(Rare::hide_remote_deadline)), frame.report.take())
        });
        self.entry.leave();
        left
    }

    /// Leaves at once if this is the usual stay and the frame holds nothing rare.
    #[inline(always)]
    fn leave_if_usual(self) -> Option<Arc<State>> {
        let command =
            frame::top(
                |frame| {
                    if self.entry == Entry::Opened && !frame.has_rare() { frame.command.take() } else { None }
                },
            )?;
        Entry::Opened.leave();
        Some(command)
    }

    #[inline(always)]
    fn pause(self) -> Lent {
        if frame::top(|frame| frame.report.is_empty())
            && let Some(command) = self.leave_if_usual()
        {
            return (Some(command), None);
        }
        self.pause_any()
    }

    #[inline(never)]
    fn pause_any(self) -> Lent {
        let id = frame::top(|frame| frame.call.get());
        let ((command, mut rare), report) = self.leave();
        match command.as_ref().zip(report) {
            Some((_, report)) if report.outcome == Outcome::Success => rare.get_or_insert_default().held = Some(report),
            Some((command, report)) => ending::commit(command, id, rare.as_deref(), report),
            None => {}
        }
        (command, rare)
    }

    #[inline(never)]
    fn finish(self, tail: Option<&mut Tail>) {
        let id = frame::top(|frame| frame.call.get());
        let Some(command) = tail.is_none().then(|| self.leave_if_usual()).flatten() else {
            return self.finish_any(id, tail);
        };
        let report = frame::top(|frame| frame.report.take());
        ending::end(&command.into(), id, None, report);
    }

    #[inline(never)]
    fn finish_any(self, id: CallId, tail: Option<&mut Tail>) {
        let ((Some(command), rare), report) = self.leave() else { return };
        match tail {
            Some(tail) => ending::hand_over(command.into(), id, rare, report, tail),
            None => ending::end(&command.into(), id, rare.as_deref(), report),
        }
    }

    #[cold]
    #[inline(never)]
    fn unwind(self, started: Tick) {
        frame::top(|frame| frame.started.set(NOT_OFFERED));
        report::panicked(started);
        self.finish(None);
    }
}

impl Record {
    /// Readies the record for a poll as anything but an ordinary owner.
    #[inline(never)]
    fn settle(&mut self, entry: Entry) {
        frame::top(|frame| {
            if !entry.is_new() {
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
        if leave.0.entry.is_new() {
            frame::top(|frame| frame.open(self.command().clone(), self.id));
        }
        if leave.0.entry.is_new() || self.polled {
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
