//! The nearest enclosing deadline. A timeout sets it while it calls, polls or drops its inner service.

use std::cell::Cell;

use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::thread_local;

thread_local! {
    static CURRENT: Cell<Option<Deadline>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) at: Tick,
    /// The key of the command whose timeout set this deadline, or zero if no command did.
    pub(crate) set_by: usize,
    /// Whether a layer will drop the work at the deadline. If so, the timeouts inside it need not.
    pub(crate) is_enforced: bool,
    /// The remote caller's deadline, if there is one. It is never earlier than `at`.
    pub(crate) remote: Option<Tick>,
}

impl Deadline {
    #[inline]
    pub(crate) fn of_timeout(at: Tick, command: usize) -> Self {
        Self { at, set_by: command, is_enforced: true, remote: None }
    }

    pub(crate) fn of_remote_caller(at: Tick) -> Self {
        Self { at, set_by: 0, is_enforced: false, remote: Some(at) }
    }

    pub(crate) fn unenforced(self) -> Self {
        Self { is_enforced: false, ..self }
    }

    pub(crate) fn is_remote(self) -> bool {
        self.remote == Some(self.at)
    }
}

/// Returns when work that began at `started` must give up, so that a substitute answer reaches the caller by
/// `deadline`.
pub(crate) fn shortly_before(deadline: Tick, started: Tick) -> Tick {
    // Tokio's timers are up to a millisecond late.
    Tick(deadline.0 - (deadline.since(started) / 10).clamp(2 * MILLISECOND, 100 * MILLISECOND))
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

/// Makes `deadline` the current deadline, unless the enclosing one is earlier.
#[inline]
#[must_use]
pub(crate) fn enter_nearer(deadline: Deadline) -> Entered {
    enter(Some(current().map_or(deadline, |enclosing| {
        let remote = enclosing.remote.into_iter().chain(deadline.remote).min();
        Deadline { remote, ..if enclosing.at < deadline.at { enclosing } else { deadline } }
    })))
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.0));
    }
}
