//! The nearest enclosing deadline, set around everything that a timeout calls, polls or drops.

use std::cell::Cell;

use crate::Outcome;
use crate::clock::Tick;
use crate::sync::thread_local;

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) at: Tick,
    /// The whole length of the timeout that set it, or zero if a remote caller did.
    length: u64,
    /// Whether a timeout will drop this work at that time, so that those inside need not.
    pub(crate) enforced: bool,
}

impl Deadline {
    #[inline]
    pub(crate) fn of_timeout(started: Tick, length: u64) -> Self {
        Self { at: started + length, length: length.max(1), enforced: true }
    }

    pub(crate) fn of_remote_caller(at: Tick) -> Self {
        Self { at, length: 0, enforced: false }
    }

    pub(crate) fn enforced(self) -> Self {
        Self { enforced: true, ..self }
    }

    pub(crate) fn unenforced(self) -> Self {
        Self { enforced: false, ..self }
    }

    pub(crate) fn is_remote(self) -> bool {
        self.length == 0
    }

    /// What a call amounts to that started then and was cut by this deadline. It is only to blame if it
    /// had half of the time, and a remote caller can allow as little as it likes.
    pub(crate) fn blame(self, started: Tick) -> Outcome {
        if !self.is_remote() && self.at.since(started) >= self.length / 2 {
            Outcome::Timeout
        } else {
            Outcome::Cancelled
        }
    }
}

#[inline]
pub(crate) fn current() -> Option<Deadline> {
    CURRENT.with(Cell::get)
}

/// Puts the previous deadline back when dropped.
#[derive(Debug)]
pub(crate) struct Entered(Option<Deadline>);

#[inline]
#[must_use]
pub(crate) fn enter(deadline: Option<Deadline>) -> Entered {
    Entered(CURRENT.with(|current| current.replace(deadline)))
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.0));
    }
}
