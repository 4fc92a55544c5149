//! Puts a call's frame on top of the thread for one `call`, poll or drop, and takes it off again.
//!
//! Little of this is inlined, so that a stack of many layers has one copy of it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::ending::{self, Rare, Report};
use super::frame::{self, Entry, Frame, Inside, NOT_OFFERED, VACANT};
use super::report;
use crate::command::circuit::CallId;
use crate::command::{Handle, State};
use crate::outcome::Outcome;
use crate::protocol::Tail;
use crate::runtime::clock::Tick;
use crate::runtime::sync::thread_local;

/// How to undo an entry. It fits in a register.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct Stay {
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

impl Stay {
    /// That of nearly every call: its owner found no frame on the thread.
    const USUAL: Self =
        Self { entry: Entry::Opened, outside: View { inside: Inside::Quiet, just_heard: false, direct: false } };

    /// Whether the frame was opened for this stay.
    #[inline(always)]
    pub(super) fn is_owner(self) -> bool {
        self.entry.is_new()
    }

    #[inline(always)]
    pub(super) fn enter(key: usize, inside: Inside, direct: bool) -> Self {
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
    pub(super) fn begin(command: &Handle) -> Self {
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

    /// Leaves, and gives the owner back what it lent and the report that was left for it.
    pub(super) fn leave(self) -> (Lent, Option<Report>) {
        let left = frame::top(|frame| {
            if !self.entry.is_new() {
                self.outside.restore(frame);
                return ((None, None), None);
            }
            let mut rare = frame.rare.take();
            if let Some(rare) = &mut rare {
                rare.shown = None;
            }
            ((frame.command.take(), rare), frame.report.take())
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
    pub(super) fn pause(self) -> Lent {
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
    pub(super) fn finish(self, tail: Option<&mut Tail>) {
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
    pub(super) fn unwind(self, started: Tick) {
        frame::top(|frame| frame.started.set(NOT_OFFERED));
        report::panicked(started);
        self.finish(None);
    }
}
