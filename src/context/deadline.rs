//! The nearest enclosing deadline, set around everything that a timeout calls, polls or drops.

use std::cell::Cell;
use std::num::NonZeroU64;

use crate::outcome::Outcome;
use crate::runtime::clock::{MAX_NANOS, Tick};
use crate::runtime::sync::thread_local;

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

/// Two words, with or without an `Option`, so that it moves in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) at: Tick,
    /// The whole length of the timeout that set it, or `REMOTE`, beside the `ENFORCED` bit.
    terms: NonZeroU64,
}

/// A remote caller set the deadline.
const REMOTE: NonZeroU64 = NonZeroU64::new(1 << 62).unwrap();
/// A timeout will drop this work at the deadline, so those inside need not.
const ENFORCED: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

impl Deadline {
    #[inline]
    pub(crate) fn of_timeout(started: Tick, length: u64) -> Self {
        Self { at: started + length, terms: ENFORCED | length.min(MAX_NANOS) }
    }

    pub(crate) fn of_remote_caller(at: Tick) -> Self {
        Self { at, terms: REMOTE }
    }

    #[inline]
    pub(crate) fn enforced(self) -> Self {
        Self { terms: self.terms | ENFORCED, ..self }
    }

    pub(crate) fn unenforced(self) -> Self {
        Self { terms: NonZeroU64::new(self.length()).unwrap_or(NonZeroU64::MIN), ..self }
    }

    #[inline]
    pub(crate) fn is_enforced(self) -> bool {
        self.terms >= ENFORCED
    }

    pub(crate) fn is_remote(self) -> bool {
        self.length() == REMOTE.get()
    }

    fn length(self) -> u64 {
        self.terms.get() & !ENFORCED.get()
    }

    /// What a call amounts to that started then and was cut by this deadline. It is only to blame if it
    /// had half of the time, and a remote caller can allow as little as it likes.
    pub(crate) fn blame(self, started: Tick) -> Outcome {
        if !self.is_remote() && self.at.since(started) >= self.length() / 2 {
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
