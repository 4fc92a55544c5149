//! How long a call may wait for its turn. It is given the time, and knows nothing of futures or locks.
//!
//! Tokio reads its sockets, runs the tasks that are ready, and only then reads them again. So a call first waits
//! unseen in a socket while one batch runs, and then in the run queue for those ahead of it in its own batch.
//!
//! A call may wait for as long as it can still be answered in time, so that a burst loses nothing. Once that is not
//! enough, the server is overloaded, and a long queue would answer no more calls than a short one.

use crate::runtime::clock::{MILLISECOND, Tick};

/// The longest wait under overload.
const SHORT_WAIT: u64 = 100 * MILLISECOND;
/// A queue of this many calls is deep. Tokio's holds 256 tasks, and what waits behind a full one stays unseen.
const DEEP: u64 = 40;

/// A call's wait for its turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub(crate) started: Tick,
    /// How long it may have waited in a socket before then.
    pub(crate) unseen: u64,
    pub(crate) until: Tick,
}

impl Wait {
    pub(crate) fn length(self) -> u64 {
        self.until.since(self.started)
    }
}

#[derive(Debug, Default)]
pub(super) struct Lag {
    /// When the latest batch ended, plus its length.
    busy_until: Tick,
    /// Since when the queue has been deep in every batch, and until when that is taken to last.
    deep: (Tick, Tick),
    overloaded_until: Tick,
}

impl Lag {
    pub(super) fn unseen(&self, now: Tick) -> u64 {
        self.busy_until.since(now)
    }

    /// The longest that a call may wait, if it costs this much and its answer is of use for `timeout`.
    pub(super) fn allowed(&self, wait: Wait, cost: u64, timeout: u64) -> u64 {
        let short = SHORT_WAIT.min(timeout / 10).min(cost * DEEP);
        if wait.started < self.overloaded_until {
            return short;
        }
        let (deep_since, deep_until) = self.deep;
        let hidden = if wait.started <= deep_until { wait.started.since(deep_since) } else { 0 };
        short.max(timeout.saturating_sub(wait.unseen.max(hidden) + cost))
    }

    /// Takes in a call's wait, and returns whether the server is so far behind that the call must be shed.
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
