//! The state of a shared call, which its leader and its followers can all read.

use std::sync::Arc;

use crate::call::Resource;
use crate::runtime::clock::Tick;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::atomic::{AtomicBool, AtomicU64};

const LEADER_IS_WAITING: u64 = u64::MAX;

pub(super) struct CallStatus {
    pub(super) started: Tick,
    /// How many nanoseconds the leader waited before it left.
    leader_waited: AtomicU64,
    /// New followers may join until the call is this many times as old as the leader's wait.
    multiple: u64,
    followed: AtomicBool,
    degraded: Arc<std::sync::atomic::AtomicBool>,
}

impl CallStatus {
    /// `replaced` is the overdue call that this one replaces. `load_time` is how long calls take, or zero if unknown.
    ///
    /// A call may take longer than any one caller waits. It can then finish only if newer callers keep joining it. But
    /// if it hangs, all who join it fail. So a call gets extra time only if no call has succeeded yet, or if the one
    /// before it was overdue too.
    pub(super) fn new(started: Tick, replaced: Option<&Self>, load_time: u64) -> Self {
        let first = if load_time == 0 { 4 } else { 1 };
        Self {
            started,
            leader_waited: AtomicU64::new(LEADER_IS_WAITING),
            multiple: replaced.map_or(first, |replaced| (replaced.multiple * 4).min(8)),
            followed: AtomicBool::new(false),
            degraded: Arc::default(),
        }
    }

    /// Whether the call may be hung. New callers must then start another, or they would keep it alive for ever.
    pub(super) fn is_overdue(&self, now: Tick, load_time: u64) -> bool {
        now.since(self.started) >= self.leader_waited.load(Relaxed).saturating_mul(self.multiple).max(2 * load_time)
    }

    pub(super) fn mark_leader_left(&self) {
        self.leader_waited.store(Tick::now().since(self.started), Relaxed);
    }

    pub(super) fn resource(&self) -> Resource {
        Resource::SharedCall(self.degraded.clone())
    }

    /// Whether a fallback has supplied part of the answer so far.
    pub(super) fn is_degraded(&self) -> bool {
        self.degraded.load(Relaxed)
    }

    pub(super) fn follow(&self) {
        self.followed.store(true, Relaxed);
    }

    pub(super) fn is_followed(&self) -> bool {
        self.followed.load(Relaxed)
    }
}
