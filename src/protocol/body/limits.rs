//! Times a body, and tells a slow service from a slow reader.

use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use super::Guards;
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// Bounds on a body, in nanoseconds. Zero means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BodyLimits {
    pub(crate) idle: u64,
    pub(crate) total: u64,
}

/// Holds the guards where a timer can reach them, because a body whose reader has stalled is never polled.
#[derive(Default)]
struct Reaper {
    guards: Mutex<Guards>,
    reader_waits: AtomicBool,
}

impl Wake for Reaper {
    fn wake(self: Arc<Self>) {
        // A reader that waits is woken by its own timer, and ends the body itself.
        if !self.reader_waits.load(Relaxed) {
            let guards = mem::take(&mut *self.guards.lock());
            super::end(guards, Outcome::Cancelled);
        }
    }
}

pub(crate) struct Limiter {
    limits: BodyLimits,
    started: Tick,
    /// For how long the reader has waited for earlier frames.
    waited: u64,
    waiting_since: Option<Tick>,
    reader_alarm: Pin<Box<Sleep>>,
    reaper: Arc<Reaper>,
    reaper_alarm: Option<Pin<Box<Sleep>>>,
}

impl Limiter {
    pub(super) fn start() -> Self {
        let started = Tick::now();
        Self {
            limits: BodyLimits::default(),
            started,
            waited: 0,
            waiting_since: None,
            reader_alarm: Box::pin(sleep_until(started.to_instant())),
            reaper: Arc::default(),
            reaper_alarm: None,
        }
    }

    pub(super) fn tighten(&mut self, limits: BodyLimits) {
        let stricter = |old: u64, new: u64| if old == 0 || new == 0 { old.max(new) } else { old.min(new) };
        let before = self.due();
        self.limits = BodyLimits {
            idle: stricter(self.limits.idle, limits.idle),
            total: stricter(self.limits.total, limits.total),
        };
        if let Some(due) = self.due().filter(|due| Some(*due) != before) {
            let alarm = self.reaper_alarm.insert(Box::pin(sleep_until(due.to_instant())));
            let _ = pin!(unconstrained(alarm)).poll(&mut Context::from_waker(&Waker::from(self.reaper.clone())));
        }
    }

    pub(super) fn adopt(&self, guards: &mut Guards) {
        self.reaper.guards.lock().append(guards);
    }

    pub(super) fn give_back(&self) -> Guards {
        mem::take(&mut *self.reaper.guards.lock())
    }

    fn due(&self) -> Option<Tick> {
        (self.limits.total > 0).then(|| self.started + self.limits.total)
    }

    /// Polls for one frame within the limits. The error is what the overrun amounts to.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll_frame: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Outcome>> {
        let now = Tick::now();
        if self.due().is_some_and(|due| now >= due) {
            return Poll::Ready(Err(self.blame(now)));
        }
        let frame = poll_frame(cx);
        self.reaper.reader_waits.store(frame.is_pending(), Relaxed);
        if let Poll::Ready(frame) = frame {
            self.waited += self.waiting_since.take().map_or(0, |since| now.since(since));
            return Poll::Ready(Ok(frame));
        }
        let since = *self.waiting_since.get_or_insert(now);
        let idle = (self.limits.idle > 0).then(|| since + self.limits.idle);
        let Some(at) = idle.into_iter().chain(self.due()).min() else { return Poll::Pending };
        if self.reader_alarm.deadline() != at.to_instant() {
            self.reader_alarm.as_mut().reset(at.to_instant());
        }
        ready!(pin!(unconstrained(&mut self.reader_alarm)).poll(cx));
        Poll::Ready(Err(if idle == Some(at) { Outcome::Timeout } else { self.blame(at) }))
    }

    /// The service is to blame for an overlong body if it kept the reader waiting for half of the time.
    fn blame(&self, now: Tick) -> Outcome {
        let waited = self.waited + self.waiting_since.map_or(0, |since| now.since(since));
        if waited >= now.since(self.started) / 2 { Outcome::Timeout } else { Outcome::Cancelled }
    }
}

impl Drop for Limiter {
    fn drop(&mut self) {
        // The timer may keep the reaper alive a little longer.
        drop(self.give_back());
    }
}
