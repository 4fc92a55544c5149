//! What layers leave with a response whose body is still to come.
#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "only HTTP and gRPC answers have bodies"))]

mod limits;
mod waits;

use std::task::{Context, Poll};
use std::{fmt, mem};

use smallvec::SmallVec;
use tokio::runtime::Handle;

pub(crate) use self::limits::BodyLimits;
use self::limits::Limiter;
pub(crate) use self::waits::Waits;
use crate::outcome::Outcome;
use crate::runtime::clock::{MILLISECOND, Tick};

/// No source gives up on a reader that has been away for less.
const BRIEF_ABSENCE: u64 = 1_000 * MILLISECOND;

/// A frame that comes this long after the head shows a body that is long, and not one that has stalled.
const FLOWING_AFTER: u64 = 250 * MILLISECOND;

/// Something held until a body ends. Dropping it means that the reader left, and was owed nothing.
pub(crate) trait BodyGuard: Send {
    fn end(self: Box<Self>, _outcome: Outcome) {}

    /// The reader has left without what it was owed, having waited for that since then, if it was waiting.
    fn cut_short(self: Box<Self>, _waiting_since: Option<Tick>) {
        self.end(Outcome::Cancelled);
    }

    /// A body of known length is taking long, but its frames still come. This is said once.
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
    limiter: Option<Box<Limiter>>,
    started: Tick,
    waits: Waits,
    /// Whether the head gave the body's length.
    is_sized: bool,
    is_flowing: bool,
    /// Whether the call is no success before its first frame, which has not come.
    needs_frame: bool,
}

impl BodyGuards {
    pub(crate) fn new(is_sized: bool) -> Self {
        let (guards, started, waits) = (Guards::new(), Tick::now(), Waits::default());
        Self { guards, limiter: None, started, waits, is_sized, is_flowing: false, needs_frame: false }
    }

    pub(crate) fn is_sized(&self) -> bool {
        self.is_sized
    }

    pub(crate) fn require_frame(&mut self) {
        self.needs_frame = true;
    }

    pub(crate) fn hold(&mut self, guard: impl BodyGuard + 'static) {
        self.guards.push(Box::new(guard));
        self.share_with_limiter();
    }

    /// Starts to time the body, keeping the stricter of each limit.
    #[inline]
    pub(crate) fn limit(&mut self, limits: BodyLimits) {
        if limits != BodyLimits::default()
            && let Ok(runtime) = Handle::try_current()
        {
            self.limiter.get_or_insert_with(|| Box::new(Limiter::start(runtime))).tighten(limits);
            self.share_with_limiter();
        }
    }

    /// What it amounts to if the body has lasted too long. Ask before each poll.
    #[inline]
    pub(crate) fn overrun(&self) -> Option<Outcome> {
        self.limiter.as_ref()?.overrun(&self.waits)
    }

    /// Takes in a poll that gave no frame. It is ready once the wait has passed a limit, with what that amounts to.
    pub(crate) fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        self.waits.note(true);
        self.limiter.as_mut().map_or(Poll::Pending, |limiter| limiter.poll_wait(cx, &self.waits))
    }

    /// Takes in a poll that gave a frame or the body's end.
    #[inline]
    pub(crate) fn end_wait(&mut self) {
        self.needs_frame = false;
        if self.waits.since().is_some() {
            self.waits.note(false);
            self.limiter.as_ref().inspect(|limiter| limiter.set_reader_waits(false));
        }
    }

    /// Takes in a frame that is not the last.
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
            self.share_with_limiter();
        }
    }

    /// Whether a source that failed may have given up on its reader, as one with a write timeout does.
    pub(crate) fn was_read_slowly(&self) -> bool {
        let now = Tick::now();
        let absence = now.since(self.started).saturating_sub(self.waits.total(now));
        absence > BRIEF_ABSENCE && !self.waits.took_half(self.started, now)
    }

    /// Lets go of the guards.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        end(self.take(), outcome);
    }

    fn share_with_limiter(&mut self) {
        if let Some(limiter) = &self.limiter {
            limiter.adopt(&mut self.guards);
        }
    }

    fn take(&mut self) -> Guards {
        let own = mem::take(&mut self.guards);
        self.limiter.as_ref().filter(|_| own.is_empty()).map_or(own, |limiter| limiter.give_back())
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
