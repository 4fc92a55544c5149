//! The calls that wait for their turn, in order, for each key.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tokio::sync::Notify;

use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

struct Waiter {
    ticket: u64,
    until: Tick,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct Shared {
    by_key: Mutex<HashMap<u64, VecDeque<Waiter>>>,
    /// Read without the lock, so that a limit where nobody waits never takes it.
    waiting: AtomicU64,
    next_ticket: AtomicU64,
}

#[derive(Default)]
pub(super) struct Queues(Arc<Shared>);

impl Queues {
    /// How many calls come before one that arrives now.
    #[inline]
    pub(super) fn len(&self, id: u64, now: Tick) -> u64 {
        if self.0.waiting.load(Relaxed) == 0 { 0 } else { self.0.ahead(id, u64::MAX, now) }
    }

    pub(super) fn join(&self, id: u64, until: Tick) -> QueueEntry {
        let wake = Arc::<Notify>::default();
        let mut by_key = self.0.by_key.lock();
        let ticket = self.0.next_ticket.fetch_add(1, Relaxed);
        by_key.entry(id).or_default().push_back(Waiter { ticket, until, wake: wake.clone() });
        self.0.waiting.fetch_add(1, Relaxed);
        QueueEntry { shared: self.0.clone(), id, ticket, wake }
    }

    pub(super) fn wake_first(&self, id: u64) {
        let first = self.0.by_key.lock().get(&id).and_then(|queue| Some(queue.front()?.wake.clone()));
        first.inspect(|wake| wake.notify_one());
    }
}

impl Shared {
    fn ahead(&self, id: u64, ticket: u64, now: Tick) -> u64 {
        let by_key = self.by_key.lock();
        let Some(queue) = by_key.get(&id) else { return 0 };
        let before = queue.partition_point(|waiter| waiter.ticket < ticket);
        // A future that is kept but no longer polled holds its place only for as long as it may wait.
        (before - queue.range(..before).take_while(|waiter| waiter.until < now).count()) as u64
    }
}

/// A call's place in a queue. Dropping it leaves the queue.
pub(super) struct QueueEntry {
    shared: Arc<Shared>,
    id: u64,
    ticket: u64,
    wake: Arc<Notify>,
}

impl QueueEntry {
    pub(super) fn ahead(&self, now: Tick) -> u64 {
        self.shared.ahead(self.id, self.ticket, now)
    }

    /// Resolves when this entry becomes the first in its queue, or when it is the first and a call is refunded.
    pub(super) async fn woken(&self) {
        self.wake.notified().await;
    }
}

impl Drop for QueueEntry {
    fn drop(&mut self) {
        let mut by_key = self.shared.by_key.lock();
        self.shared.waiting.fetch_sub(1, Relaxed);
        let Some(queue) = by_key.get_mut(&self.id) else { return };
        let index = queue.partition_point(|waiter| waiter.ticket < self.ticket);
        queue.remove(index);
        let next = queue.front().filter(|_| index == 0).map(|waiter| waiter.wake.clone());
        if queue.is_empty() {
            by_key.remove(&self.id);
        }
        drop(by_key);
        next.inspect(|wake| wake.notify_one());
    }
}
