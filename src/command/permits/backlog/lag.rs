//! Decides how long a call may wait for a runtime thread. This code is given the time, and has no futures or locks.
//!
//! Tokio reads its sockets, runs the batch of tasks that are ready, and only then reads the sockets again. A call
//! therefore waits twice: in its socket while the previous batch runs, which cannot be measured directly, and then in
//! the run queue behind the earlier calls of its own batch.
//!
//! Normally a call may wait as long as it can still be answered in time, so no call is lost in a burst. If a call waits
//! even longer, the server is overloaded. Only a short wait is allowed then, because a long queue would not answer any
//! more calls than a short one.

use crate::runtime::clock::{MILLISECOND, Tick};

/// The longest wait under overload.
const SHORT_WAIT: u64 = 100 * MILLISECOND;
/// A run queue of this many calls counts as deep. Tokio's queue holds 256 tasks, and the wait of calls behind a full
/// queue cannot be measured.
const DEEP: u64 = 40;

/// A call's wait for a runtime thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub(crate) started: Tick,
    /// An estimate of how long the call waited in its socket before `started`.
    pub(crate) in_socket: u64,
    pub(crate) until: Tick,
}

impl Wait {
    pub(crate) fn length(self) -> u64 {
        self.until.since(self.started)
    }
}

#[derive(Debug, Default)]
pub(super) struct Lag {
    /// When the next batch is expected to end: the end of the latest batch plus that batch's length.
    busy_until: Tick,
    /// The period in which every batch has had a deep queue: its start and its expected end.
    deep: (Tick, Tick),
    overloaded_until: Tick,
}

impl Lag {
    pub(super) fn socket_time(&self, now: Tick) -> u64 {
        self.busy_until.since(now)
    }

    /// Returns the longest that a call may wait, if it needs a thread for `cost` and must be answered within `timeout`.
    pub(super) fn allowed(&self, wait: Wait, cost: u64, timeout: u64) -> u64 {
        let short = SHORT_WAIT.min(timeout / 10).min(cost * DEEP);
        if wait.started < self.overloaded_until {
            return short;
        }
        let (deep_since, deep_until) = self.deep;
        let hidden = if wait.started <= deep_until { wait.started.since(deep_since) } else { 0 };
        short.max(timeout.saturating_sub(wait.in_socket.max(hidden) + cost))
    }

    /// Records a call's wait, and returns whether the server is so far behind that the call must be shed.
    pub(super) fn is_behind(&mut self, wait: Wait, cost: u64, timeout: u64) -> bool {
        self.busy_until = wait.until + wait.length();
        if wait.length() > cost * DEEP {
            let since = if wait.started <= self.deep.1 { self.deep.0 } else { wait.started };
            self.deep = (since, self.deep.1.max(self.busy_until));
        }
        let is_behind = wait.length() > self.allowed(wait, cost, timeout);
        if is_behind {
            self.overloaded_until = wait.until + SHORT_WAIT;
        }
        is_behind
    }
}
