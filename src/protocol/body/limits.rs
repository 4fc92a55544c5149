//! Enforces a body's time limits, and decides whether the service or the reader was too slow.

use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use super::{Guards, WaitTime};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// A body's time limits, in nanoseconds. Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BodyLimits {
    pub(crate) idle: u64,
    pub(crate) total: u64,
    /// Used if no layer sets `idle`. A timeout layer sets this to its own duration, and the protocol adjusts it.
    pub(crate) default_idle: u64,
}

impl BodyLimits {
    /// Returns the stricter of each limit.
    pub(crate) fn and(self, other: Self) -> Self {
        let stricter = |one: u64, other: u64| if one == 0 || other == 0 { one.max(other) } else { one.min(other) };
        Self {
            idle: stricter(self.idle, other.idle),
            total: stricter(self.total, other.total),
            default_idle: stricter(self.default_idle, other.default_idle),
        }
    }
}

/// Holds the guards where a timer can end them. This is needed because a body whose reader has stalled is never polled.
#[derive(Default)]
struct Expiry {
    guards: Mutex<Guards>,
    reader_waits: AtomicBool,
}

impl Wake for Expiry {
    fn wake(self: Arc<Self>) {
        // A waiting reader is woken by its own timer, and ends the body itself.
        if !self.reader_waits.load(Relaxed) {
            let guards = mem::take(&mut *self.guards.lock());
            super::end(guards, Outcome::Cancelled);
        }
    }
}

pub(super) struct BodyTimer {
    limits: BodyLimits,
    started: Tick,
    /// Kept because the reader may be on a thread that has no runtime.
    runtime: Handle,
    reader_timer: Option<Pin<Box<Sleep>>>,
    /// `None` unless the total time is limited.
    expiry: Option<(Arc<Expiry>, Pin<Box<Sleep>>)>,
}

impl BodyTimer {
    pub(super) fn start(runtime: Handle) -> Self {
        Self { limits: BodyLimits::default(), started: Tick::now(), runtime, reader_timer: None, expiry: None }
    }

    pub(super) fn tighten(&mut self, limits: BodyLimits) {
        let before = self.due();
        self.limits = self.limits.and(limits);
        if let Some(due) = self.due().filter(|due| Some(*due) != before) {
            let expiry = self.expiry.take().map(|(expiry, _)| expiry).unwrap_or_default();
            let mut timer = timer(&self.runtime, due);
            let _ = pin!(unconstrained(&mut timer)).poll(&mut Context::from_waker(&Waker::from(expiry.clone())));
            self.expiry = Some((expiry, timer));
        }
    }

    /// Moves the guards to the expiry timer, if there is one, so that it can end them while nobody reads.
    pub(super) fn store_guards(&self, guards: &mut Guards) {
        if let Some((expiry, _)) = &self.expiry {
            expiry.guards.lock().append(guards);
        }
    }

    pub(super) fn take_guards(&self) -> Guards {
        self.expiry.as_ref().map(|(expiry, _)| mem::take(&mut *expiry.guards.lock())).unwrap_or_default()
    }

    fn due(&self) -> Option<Tick> {
        (self.limits.total > 0).then(|| self.started + self.limits.total)
    }

    /// Returns the call's outcome if the body has exceeded its total time.
    #[inline]
    pub(super) fn overrun(&self, waits: &WaitTime) -> Option<Outcome> {
        self.due().filter(|due| Tick::now() >= *due).map(|_| self.blame(waits, Tick::now()))
    }

    pub(super) fn set_reader_waits(&self, waits: bool) {
        if let Some((expiry, _)) = &self.expiry {
            expiry.reader_waits.store(waits, Relaxed);
        }
    }

    /// Resolves to the call's outcome once the reader's wait exceeds a limit.
    pub(super) fn poll_wait(&mut self, cx: &mut Context<'_>, waits: &WaitTime) -> Poll<Outcome> {
        self.set_reader_waits(true);
        let Some(since) = waits.since() else { return Poll::Pending };
        let idle = [self.limits.idle, self.limits.default_idle].into_iter().find(|idle| *idle > 0);
        let idle = idle.map(|idle| since + idle);
        let Some(at) = idle.into_iter().chain(self.due()).min() else { return Poll::Pending };
        let timer = self.reader_timer.get_or_insert_with(|| timer(&self.runtime, at));
        if timer.deadline() != at.to_instant() {
            timer.as_mut().reset(at.to_instant());
        }
        ready!(pin!(unconstrained(timer)).poll(cx));
        Poll::Ready(if idle == Some(at) { Outcome::Timeout } else { self.blame(waits, at) })
    }

    /// A body that took too long is the service's fault only if the reader waited for more than half of the time.
    fn blame(&self, waits: &WaitTime, now: Tick) -> Outcome {
        if waits.took_half(self.started, now) { Outcome::Timeout } else { Outcome::Cancelled }
    }
}

fn timer(runtime: &Handle, at: Tick) -> Pin<Box<Sleep>> {
    let _entered = runtime.enter();
    Box::pin(sleep_until(at.to_instant()))
}
