//! Measures how much of a body's time is spent waiting for its source, as opposed to its reader.

use crate::runtime::clock::Tick;

/// How long the reader of a request or response body has waited for frames.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WaitTime {
    /// The nanoseconds spent waiting for the frames that have already arrived.
    earlier: u64,
    since: Option<Tick>,
}

impl WaitTime {
    /// Records the result of one poll.
    #[inline]
    pub(crate) fn record(&mut self, is_pending: bool) {
        if is_pending {
            self.since.get_or_insert_with(Tick::now);
        } else if let Some(since) = self.since.take() {
            self.earlier += Tick::now().since(since);
        }
    }

    /// Returns when the reader began to wait for the next frame, or `None` if it is not waiting.
    pub(crate) fn since(&self) -> Option<Tick> {
        self.since
    }

    pub(crate) fn total(&self, now: Tick) -> u64 {
        self.earlier + self.since.map_or(0, |since| now.since(since))
    }

    /// Returns whether the reader has waited for more than half of the time since `started`.
    pub(crate) fn took_half(&self, started: Tick, now: Tick) -> bool {
        self.total(now) > now.since(started) / 2
    }
}
