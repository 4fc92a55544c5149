//! What everyone on one shared call knows of it.

use std::sync::Arc;

use crate::call::Resource;
use crate::runtime::clock::Tick;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::atomic::{AtomicBool, AtomicU64};

const LEADER_WAITS: u64 = u64::MAX;

pub(super) struct Status {
    pub(super) started: Tick,
    /// The nanoseconds after which the caller that started it left.
    leader_waited: AtomicU64,
    /// For how many times that long it still takes new callers.
    multiple: u64,
    followed: AtomicBool,
    degraded: Arc<std::sync::atomic::AtomicBool>,
}

impl Status {
    /// `replaced` is the call that this one takes over from, and `usual` how long loads take, or zero if unknown.
    ///
    /// A load may be slower than any caller waits, and only newer callers can then see it through. But if it is hung
    /// they all fail with it. So it gets more time only where nothing says that loads are quick.
    pub(super) fn new(started: Tick, replaced: Option<&Self>, usual: u64) -> Self {
        let first = if usual == 0 { 4 } else { 1 };
        Self {
            started,
            leader_waited: AtomicU64::new(LEADER_WAITS),
            multiple: replaced.map_or(first, |replaced| (replaced.multiple * 4).min(8)),
            followed: AtomicBool::new(false),
            degraded: Arc::default(),
        }
    }

    /// Whether the call may be hung. Callers that kept joining it would keep it so for ever.
    pub(super) fn is_overdue(&self, now: Tick, usual: u64) -> bool {
        now.since(self.started) >= self.leader_waited.load(Relaxed).saturating_mul(self.multiple).max(2 * usual)
    }

    pub(super) fn leader_leaves(&self) {
        self.leader_waited.store(Tick::now().since(self.started), Relaxed);
    }

    pub(super) fn resource(&self) -> Resource {
        Resource::SharedCall(self.degraded.clone())
    }

    /// Whether a fallback had a part in the answer, as far as it has come.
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
