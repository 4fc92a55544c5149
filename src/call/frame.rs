//! The thread-local notes through which the layers of one call find each other.
//!
//! Each command that is being called on this thread has one frame. The one in use is on top, where it is
//! reached with no search, and the others wait at the side.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::ending::{Rare, Report};
use crate::command::circuit::CallId;
use crate::command::{Handle, State};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;
use crate::runtime::sync::thread_local;

/// Values of `Frame::key` that are no command's.
pub(super) const VACANT: usize = 0;
pub(super) const HIDDEN: usize = 1;

pub(super) const NOT_OFFERED: Tick = Tick(0);

thread_local! {
    // It is vacant when the thread ends, and with no destructor it is reached with no check.
    static TOP: ManuallyDrop<Frame> = const { ManuallyDrop::new(Frame::vacant()) };
    static SIDE: RefCell<Side> = const { RefCell::new(Side::EMPTY) };
}

/// How things stand with what is inside a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Inside {
    Quiet,
    /// An attempt is under way.
    Running,
    /// An attempt ended with an answer.
    Answered(Outcome),
    /// An attempt ended without one.
    Unanswered(Outcome),
    /// An attempt ended without one, and a fallback has taken over. Nothing further counts.
    FallingBack(Outcome),
}

/// A `Cell<Option<Report>>` that is read as it was written, a word at a time. A wider read would stall.
pub(super) struct ReportCell {
    started: Cell<Tick>,
    outcome: Cell<Option<Outcome>>,
    at: Cell<Tick>,
}

impl ReportCell {
    const fn empty() -> Self {
        Self { started: Cell::new(Tick(0)), outcome: Cell::new(None), at: Cell::new(Tick(0)) }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.outcome.get().is_none()
    }

    #[inline]
    pub(super) fn put(&self, report: Report) {
        self.started.set(report.started);
        self.outcome.set(Some(report.outcome));
        self.at.set(report.at);
    }

    #[inline]
    pub(super) fn take(&self) -> Option<Report> {
        Some(Report { outcome: self.outcome.take()?, started: self.started.get(), at: self.at.get() })
    }
}

/// One call as this thread sees it. Each field is a cell, so that a layer pays only for those it touches.
pub(super) struct Frame {
    pub(super) key: Cell<usize>,
    /// Lent by the owner, like `rare`.
    pub(super) command: Cell<Option<Arc<State>>>,
    pub(super) rare: Cell<Option<Box<Rare>>>,
    pub(super) call: Cell<CallId>,
    /// Offered to the next layer during a synchronous `call`, to save it a reading of the clock.
    pub(super) started: Cell<Tick>,
    pub(super) report: ReportCell,
    /// A semaphore further out holds a permit for this call, which one further in may use.
    pub(super) spare_permit: Cell<bool>,

    // These three are the view of the innermost chain that is running.
    pub(super) inside: Cell<Inside>,
    /// Whether `inside` was heard during this very `call` or poll.
    pub(super) just_heard: Cell<bool>,
    /// Whether what is inside is surely this same call, and not a handler that makes calls of its own.
    pub(super) direct: Cell<bool>,
}

impl Frame {
    pub(super) const fn vacant() -> Self {
        Self {
            key: Cell::new(VACANT),
            command: Cell::new(None),
            rare: Cell::new(None),
            call: Cell::new(CallId(0)),
            started: Cell::new(NOT_OFFERED),
            report: ReportCell::empty(),
            spare_permit: Cell::new(false),
            inside: Cell::new(Inside::Quiet),
            just_heard: Cell::new(false),
            direct: Cell::new(false),
        }
    }

    /// Takes a vacant frame for a call. The view is for the chain to set.
    #[inline]
    pub(super) fn open(&self, command: Arc<State>, call: CallId) {
        self.key.set(command.key());
        mem::forget(self.command.replace(Some(command)));
        self.call.set(call);
        self.spare_permit.set(false);
    }

    #[inline]
    pub(super) fn has_rare(&self) -> bool {
        let rare = self.rare.take();
        let has_rare = rare.is_some();
        mem::forget(self.rare.replace(rare));
        has_rare
    }

    /// Whether the `call` that was just made reached another layer of this command.
    #[inline]
    pub(super) fn has_just_started(&self) -> bool {
        self.just_heard.get() && matches!(self.inside.get(), Inside::Running)
    }

    #[inline]
    pub(super) fn hear(&self, inside: Inside) {
        self.inside.set(inside);
        self.just_heard.set(true);
    }

    #[inline]
    pub(super) fn command(&self) -> Option<Handle> {
        let command = ManuallyDrop::new(self.command.take()?);
        let clone = Handle::clone_of(&command);
        mem::forget(self.command.replace(Some(ManuallyDrop::into_inner(command))));
        Some(clone)
    }

    pub(super) fn swap(&self, other: &Self) {
        self.key.swap(&other.key);
        self.command.swap(&other.command);
        self.rare.swap(&other.rare);
        self.call.swap(&other.call);
        self.started.swap(&other.started);
        self.report.started.swap(&other.report.started);
        self.report.outcome.swap(&other.report.outcome);
        self.report.at.swap(&other.report.at);
        self.spare_permit.swap(&other.spare_permit);
        self.inside.swap(&other.inside);
        self.just_heard.swap(&other.just_heard);
        self.direct.swap(&other.direct);
    }
}

/// What only nested or detached calls need.
pub(super) struct Side {
    pub(super) frames: Vec<Frame>,
    /// The pools and shared calls that this work runs in, and so must not wait for.
    pub(super) held: Vec<usize>,
    /// A fallback or a stale entry had a part in this work's answer.
    pub(super) degraded: bool,
}

impl Side {
    const EMPTY: Self = Self { frames: Vec::new(), held: Vec::new(), degraded: false };
}

#[inline]
pub(super) fn top<R>(access: impl FnOnce(&Frame) -> R) -> R {
    // Unlike `with`, this is inlined whatever the size of `access`.
    TOP.try_with(|top| access(top)).expect("it has no destructor")
}

pub(super) fn side<R>(access: impl FnOnce(&mut Side) -> R) -> R {
    SIDE.with(|side| access(&mut side.borrow_mut()))
}

/// How a command's frame came to be on top, which says how to undo that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Found,
    Lifted(u16),
    Opened,
    Stacked,
}

impl Entry {
    /// Brings the command's frame to the top, or a vacant one if it has none.
    #[inline]
    pub(super) fn enter(key: usize) -> Self {
        match top(|top| top.key.get()) {
            VACANT => Self::Opened,
            found if found == key => Self::Found,
            _ => Self::enter_nested(key),
        }
    }

    #[inline(never)]
    fn enter_nested(key: usize) -> Self {
        side(|side| {
            let known = side.frames.iter().position(|frame| frame.key.get() == key);
            let at = known.unwrap_or_else(|| {
                side.frames.push(Frame::vacant());
                side.frames.len() - 1
            });
            top(|top| top.swap(&side.frames[at]));
            known.map_or(Self::Stacked, |at| {
                Self::Lifted(at.try_into().expect("fewer commands than a stack has room for"))
            })
        })
    }

    #[inline]
    pub(super) fn is_new(self) -> bool {
        matches!(self, Self::Opened | Self::Stacked)
    }

    /// A new frame must have been emptied of its command, its report and what is rare.
    #[inline]
    pub(super) fn leave(self) {
        match self {
            Self::Found => {}
            Self::Opened => top(|top| top.key.set(VACANT)),
            Self::Lifted(_) | Self::Stacked => self.leave_nested(),
        }
    }

    #[inline(never)]
    fn leave_nested(self) {
        side(|side| {
            top(|top| match self {
                Self::Lifted(at) => top.swap(&side.frames[usize::from(at)]),
                _ => top.swap(&side.frames.pop().expect("a stacked frame")),
            });
        });
    }
}

/// Whether this code already runs inside the pool or shared call that `key` stands for.
pub(crate) fn is_held(key: usize) -> bool {
    side(|side| side.held.contains(&key))
}

/// Keeps enclosing caches from taking the answer that is being made for a real one.
pub(crate) fn mark_degraded() {
    side(|side| side.degraded = true);
}
