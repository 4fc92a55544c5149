//! The guards and time limits that layers attach to a response whose body is still arriving.
#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "only HTTP and gRPC answers have bodies"))]

mod limits;
mod waits;

use std::task::{Context, Poll};
use std::{fmt, mem};

use smallvec::SmallVec;
use tokio::runtime::Handle;

pub(crate) use self::limits::BodyLimits;
use self::limits::BodyTimer;
pub(crate) use self::waits::WaitTime;
use crate::outcome::Outcome;
use crate::runtime::clock::{MILLISECOND, Tick};

/// A source is assumed not to give up on a reader whose pauses add up to no more than this.
const MAX_READER_PAUSE: u64 = 1_000 * MILLISECOND;

/// If a frame arrives this long after the head, the body is long but has not stalled.
const FLOWING_AFTER: u64 = 250 * MILLISECOND;

/// A value that is held until a body ends. A plain drop means that the reader left while nothing was overdue.
pub(crate) trait BodyGuard: Send {
    fn end(self: Box<Self>, _outcome: Outcome) {}

    /// Called if the reader leaves before a required first frame, or while it waits for the rest of a body of known
    /// length. `waiting_since` is when its wait began, if it was waiting.
    fn cut_short(self: Box<Self>, _waiting_since: Option<Tick>) {
        self.end(Outcome::Cancelled);
    }

    /// Called at most once, when a body of known length is taking long but its frames are still arriving.
    fn note_flowing(&self) {}
}

/// Innermost layer first.
type Guards = SmallVec<[Box<dyn BodyGuard>; 1]>;

fn end(guards: Guards, outcome: Outcome) {
    for guard in guards {
        guard.end(outcome);
    }
}

pub struct BodyGuards {
    guards: Guards,
    timer: Option<Box<BodyTimer>>,
    started: Tick,
    waits: WaitTime,
    /// Whether the head gave the body's length.
    is_sized: bool,
    is_flowing: bool,
    /// Whether the call needs a first frame to count as a success, and that frame has not arrived.
    needs_frame: bool,
}

impl BodyGuards {
    pub(crate) fn new(is_sized: bool) -> Self {
        let (guards, started, waits) = (Guards::new(), Tick::now(), WaitTime::default());
        Self { guards, timer: None, started, waits, is_sized, is_flowing: false, needs_frame: false }
    }

    pub(crate) fn is_sized(&self) -> bool {
        self.is_sized
    }

    pub(crate) fn require_frame(&mut self) {
        self.needs_frame = true;
    }

    pub(crate) fn hold(&mut self, guard: impl BodyGuard + 'static) {
        self.guards.push(Box::new(guard));
        self.share_with_timer();
    }

    /// Starts timing the body. If it already has limits, the stricter of each is kept.
    #[inline]
    pub(crate) fn limit(&mut self, limits: BodyLimits) {
        if limits != BodyLimits::default()
            && let Ok(runtime) = Handle::try_current()
        {
            self.timer.get_or_insert_with(|| Box::new(BodyTimer::start(runtime))).tighten(limits);
            self.share_with_timer();
        }
    }

    /// Returns the call's outcome if the body has exceeded its total time. Call this before each poll.
    #[inline]
    pub(crate) fn overrun(&self) -> Option<Outcome> {
        self.timer.as_ref()?.overrun(&self.waits)
    }

    /// Records a poll that returned `Pending`. Resolves to the call's outcome once the wait exceeds a limit.
    pub(crate) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        self.waits.record(true);
        self.timer.as_mut().map_or(Poll::Pending, |timer| timer.poll_wait(cx, &self.waits))
    }

    /// Records a poll that returned a frame or the end of the body.
    #[inline]
    pub(crate) fn end_wait(&mut self) {
        self.needs_frame = false;
        if self.waits.since().is_some() {
            self.waits.record(false);
            self.timer.as_ref().inspect(|timer| timer.set_reader_waits(false));
        }
    }

    /// Records a frame that is not the last.
    #[inline]
    pub(crate) fn note_frame(&mut self) {
        if self.is_sized && !self.is_flowing {
            self.check_flowing();
        }
    }

    fn check_flowing(&mut self) {
        if Tick::now().since(self.started) >= FLOWING_AFTER {
            self.is_flowing = true;
            self.guards = self.take();
            self.guards.iter().for_each(|guard| guard.note_flowing());
            self.share_with_timer();
        }
    }

    /// Returns whether the reader was so slow that the source may have given up on it, for example by a write timeout.
    pub(crate) fn was_read_slowly(&self) -> bool {
        let now = Tick::now();
        let paused = now.since(self.started).saturating_sub(self.waits.total(now));
        paused > MAX_READER_PAUSE && !self.waits.took_half(self.started, now)
    }

    /// Ends every guard with this outcome.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        end(self.take(), outcome);
    }

    fn share_with_timer(&mut self) {
        if let Some(timer) = &self.timer {
            timer.store_guards(&mut self.guards);
        }
    }

    fn take(&mut self) -> Guards {
        let own = mem::take(&mut self.guards);
        self.timer.as_ref().filter(|_| own.is_empty()).map_or(own, |timer| timer.take_guards())
    }
}

impl Default for BodyGuards {
    fn default() -> Self {
        Self::new(false)
    }
}

impl Drop for BodyGuards {
    fn drop(&mut self) {
        let (guards, waiting_since) = (self.take(), self.waits.since());
        if self.needs_frame || (self.is_sized && waiting_since.is_some()) {
            for guard in guards {
                guard.cut_short(waiting_since);
            }
        }
    }
}

impl fmt::Debug for BodyGuards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodyGuards").finish_non_exhaustive()
    }
}
