//! The thread-local notes through which the layers of one call find each other.
//!
//! Each command that is being called on this thread has one frame. The one in use is on top, where it is
//! reached with no search, and the others wait at the side.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Outcome;
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::Handle;
use crate::sync::thread_local;

/// Values of `Frame::command` that are no command's address.
pub(super) const VACANT: usize = 0;
pub(super) const HIDDEN: usize = 1;

pub(super) const NOT_OFFERED: Tick = Tick(0);

thread_local! {
    static TOP: Frame = const { Frame::new(VACANT, CallId(0)) };
    static SIDE: RefCell<Side> = const { RefCell::new(Side::EMPTY) };
    static NEXT_CALL: Cell<u64> = const { Cell::new(0) };
}

/// An ending that has been seen and not yet counted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) outcome: Outcome,
    pub(super) at: Tick,
    pub(super) latency: u64,
}

/// What a layer has last heard from the layers inside it.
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

/// A cell for each field, so that a layer pays only for those it touches.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub(super) command: Cell<usize>,
    pub(super) call: Cell<CallId>,
    /// Offered to the next layer during a synchronous `call`, to save it a reading of the clock.
    pub(super) started: Cell<Tick>,
    pub(super) inside: Cell<Inside>,
    pub(super) report: Cell<Option<Report>>,
    /// A semaphore further out holds a permit for this call, which one further in may use.
    pub(super) spare_permit: Cell<bool>,
    /// The owner is on another thread or task, so reports must be carried back to it.
    pub(super) detached: Cell<bool>,
}

impl Frame {
    #[inline]
    pub(super) const fn new(command: usize, call: CallId) -> Self {
        Self {
            command: Cell::new(command),
            call: Cell::new(call),
            started: Cell::new(NOT_OFFERED),
            inside: Cell::new(Inside::Quiet),
            report: Cell::new(None),
            spare_permit: Cell::new(false),
            detached: Cell::new(false),
        }
    }

    #[inline]
    pub(super) fn open(&self, command: usize, call: CallId) {
        self.swap(&Self::new(command, call));
    }

    #[inline]
    pub(super) fn swap(&self, other: &Self) {
        other.command.set(self.command.replace(other.command.get()));
        other.call.set(self.call.replace(other.call.get()));
        other.started.set(self.started.replace(other.started.get()));
        other.inside.set(self.inside.replace(other.inside.get()));
        other.report.set(self.report.replace(other.report.get()));
        other.spare_permit.set(self.spare_permit.replace(other.spare_permit.get()));
        other.detached.set(self.detached.replace(other.detached.get()));
    }
}

/// What only nested or detached calls need.
#[derive(Debug)]
pub(super) struct Side {
    pub(super) frames: Vec<Frame>,
    /// The commands whose detached frames have had a report.
    pub(super) reporters: Vec<Handle>,
    /// The pools and shared calls that this work runs in, and so must not wait for.
    pub(super) held: Vec<usize>,
    /// A fallback or a stale entry had a part in this work's answer.
    pub(super) degraded: bool,
}

impl Side {
    pub(super) const EMPTY: Self =
        Self { frames: Vec::new(), reporters: Vec::new(), held: Vec::new(), degraded: false };
}

#[inline]
pub(super) fn top<R>(access: impl FnOnce(&Frame) -> R) -> R {
    TOP.with(access)
}

pub(super) fn side<R>(access: impl FnOnce(&mut Side) -> R) -> R {
    SIDE.with(|side| access(&mut side.borrow_mut()))
}

/// How a command's frame came to be on top, which says how to undo that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Found,
    Lifted(u32),
    Opened,
    Stacked,
}

impl Entry {
    /// Brings the command's frame to the top. If the frame is new, the caller fills it in.
    #[inline]
    pub(super) fn enter(command: usize) -> Self {
        match top(|top| top.command.get()) {
            found if found == command => Self::Found,
            VACANT => Self::Opened,
            _ => Self::enter_nested(command),
        }
    }

    #[inline(never)]
    fn enter_nested(command: usize) -> Self {
        side(|side| {
            top(|top| {
                if let Some(at) = side.frames.iter().position(|frame| frame.command.get() == command) {
                    top.swap(&side.frames[at]);
                    Self::Lifted(at as u32)
                } else {
                    side.frames.push(top.clone());
                    Self::Stacked
                }
            })
        })
    }

    #[inline]
    pub(super) fn is_new(self) -> bool {
        matches!(self, Self::Opened | Self::Stacked)
    }

    #[inline]
    pub(super) fn leave(self) {
        match self {
            Self::Found => {}
            Self::Opened => top(|top| top.command.set(VACANT)),
            Self::Lifted(_) | Self::Stacked => self.leave_nested(),
        }
    }

    #[inline(never)]
    fn leave_nested(self) {
        side(|side| {
            top(|top| match self {
                Self::Lifted(at) => top.swap(&side.frames[at as usize]),
                _ => top.swap(&side.frames.pop().expect("a stacked frame")),
            });
        });
    }
}

/// Threads take ids in blocks, so that a call's id costs no atomic.
#[inline]
pub(super) fn next_call_id() -> CallId {
    const BLOCK: u64 = 1 << 20;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(BLOCK);
    NEXT_CALL.with(|next| {
        let id = if next.get() % BLOCK == 0 { NEXT_BLOCK.fetch_add(BLOCK, Relaxed) } else { next.get() };
        next.set(id + 1);
        CallId(id)
    })
}

/// Whether this code already runs inside the pool or shared call that `key` stands for.
pub(crate) fn is_held(key: usize) -> bool {
    side(|side| side.held.contains(&key))
}

/// Keeps enclosing caches from taking the answer that is being made for a real one.
pub(crate) fn mark_degraded() {
    side(|side| side.degraded = true);
}
