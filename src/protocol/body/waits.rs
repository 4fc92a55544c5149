//! How a body's time divides between waiting for its source and waiting for its reader.

use crate::runtime::clock::Tick;

/// The time for which the reader of a body, a request's or a response's, has waited for frames.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waits {
    /// Nanoseconds, for the frames that have come.
    earlier: u64,
    since: Option<Tick>,
}

impl Waits {
    /// Takes in the result of one poll.
    #[inline]
    pub(crate) fn note(&mut self, is_pending: bool) {
        if is_pending {
            self.since.get_or_insert_with(Tick::now);
        } else if let Some(since) = self.since.take() {
            self.earlier += Tick::now().since(since);
        }
    }

    /// When the reader began to wait for the next frame, if it is waiting.
    pub(crate) fn since(&self) -> Option<Tick> {
        self.since
    }

    pub(crate) fn total(&self, now: Tick) -> u64 {
        self.earlier + self.since.map_or(0, |since| now.since(since))
    }

    /// Whether the reader has waited for over half of the time between these two.
    pub(crate) fn took_half(&self, started: Tick, now: Tick) -> bool {
        self.total(now) > now.since(started) / 2
    }
}
