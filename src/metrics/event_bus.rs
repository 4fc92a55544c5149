//! Delivers a registry's events to its subscribers, and keeps the latest changes.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Change, ChangeKind, Event, Timeline};
use crate::runtime::sync::Mutex;

/// How many events a subscriber may fall behind.
const BACKLOG: usize = 1024;

#[derive(Default)]
struct Channel {
    sender: OnceLock<broadcast::Sender<Event>>,
    /// The sender also counts its receivers, but reading that count takes a lock.
    subscribers: Arc<AtomicUsize>,
}

/// Counts as one subscriber until it is dropped.
struct SubscriberGuard(Arc<AtomicUsize>);

impl Drop for SubscriberGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Channel {
    #[inline]
    fn send(&self, event: impl FnOnce() -> Event) {
        if self.subscribers.load(Relaxed) > 0
            && let Some(sender) = self.sender.get()
        {
            // This fails only if the last subscriber has just left.
            let _ = sender.send(event());
        }
    }

    fn subscribe(&self) -> Events {
        let sender = self.sender.get_or_init(|| broadcast::Sender::new(BACKLOG));
        // The stream holds a sender so that it never ends. Otherwise it would end at an unpredictable time, when the
        // last command is freed.
        let state = (sender.subscribe(), sender.clone(), SubscriberGuard(self.subscribers.clone()));
        self.subscribers.fetch_add(1, Relaxed);
        let events = stream::unfold(state, |mut state| async move {
            match state.0.recv().await {
                Ok(event) => Some((event, state)),
                Err(RecvError::Lagged(missed)) => Some((Event::Lagged(missed), state)),
                Err(RecvError::Closed) => None,
            }
        });
        Events(events.fuse().boxed())
    }
}

#[derive(Default)]
struct ChangeLog {
    timeline: Timeline,
    undelivered: VecDeque<Arc<Change>>,
    delivering: bool,
}

#[derive(Default)]
pub(crate) struct EventBus {
    events: Channel,
    changes: Channel,
    log: Mutex<ChangeLog>,
}

impl EventBus {
    #[inline]
    pub(crate) fn publish(&self, event: impl FnOnce() -> Event) {
        self.events.send(event);
    }

    /// Adds a change to the timeline and queues it for delivery. Call this under the lock that guards what changed,
    /// so that changes are in order, and call `deliver` after releasing that lock.
    pub(crate) fn record(&self, kind: ChangeKind) {
        let mut log = self.log.lock();
        let change = log.timeline.record(kind);
        log.undelivered.push_back(change);
    }

    /// Sends and logs the queued changes. Only one thread delivers at a time, so changes arrive in order. It holds no
    /// lock meanwhile, so a tracing subscriber may itself change a circuit.
    pub(crate) fn deliver(&self) {
        let mut log = self.log.lock();
        if log.delivering {
            return;
        }
        log.delivering = true;
        while let Some(change) = log.undelivered.pop_front() {
            drop(log);
            self.events.send(|| Event::Change(change.clone()));
            self.changes.send(|| Event::Change(change.clone()));
            // A tracing subscriber that panics must not fail the call that happened to open the circuit.
            let _ = catch_unwind(AssertUnwindSafe(|| change.log()));
            log = self.log.lock();
        }
        log.delivering = false;
    }

    pub(crate) fn events(&self) -> Events {
        self.events.subscribe()
    }

    pub(crate) fn changes(&self) -> Events {
        self.changes.subscribe()
    }

    pub(crate) fn timeline(&self) -> Vec<Arc<Change>> {
        self.timeline_copy().changes()
    }

    /// Returns a copy of the timeline, so that no circuit has to wait while it is read.
    pub(crate) fn timeline_copy(&self) -> Timeline {
        self.log.lock().timeline.clone()
    }
}

/// A [`Stream`] of [`Event`]s. A reader that falls 1,024 events behind loses the oldest, and gets [`Event::Lagged`]
/// instead.
///
/// The stream never ends.
#[must_use = "streams do nothing unless polled"]
pub struct Events(BoxStream<'static, Event>);

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
