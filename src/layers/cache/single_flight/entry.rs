//! What is kept under a key, and how it becomes an answer again.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::call::{Call, Ending};
use crate::runtime::clock::Tick;

#[derive(Clone)]
pub(super) struct Entry {
    /// A protocol's copy of an answer. Its type is erased, because one layer can wrap services of several.
    pub(super) copy: Arc<dyn Any + Send + Sync>,
    pub(super) at: Tick,
    /// The nanoseconds for which the answer itself says that it is fresh.
    pub(super) lifetime: u64,
    pub(super) bytes: u64,
    pub(super) unanswered: bool,
    pub(super) degraded: bool,
}

/// The entries under one key, newest first. HTTP has several when they vary by a header.
pub(super) type Variants = Arc<[Entry]>;

struct Unshared;

impl Entry {
    /// Stands in for a copy, to say that callers waited for an answer that was not for sharing.
    pub(super) fn unshared(at: Tick) -> Self {
        Self { copy: Arc::new(Unshared), at, lifetime: 0, bytes: 0, unanswered: false, degraded: false }
    }

    pub(super) fn is_unshared(&self) -> bool {
        self.copy.is::<Unshared>()
    }

    /// Whether it is fresh, or expired less than `grace` ago.
    #[inline]
    pub(super) fn is_usable(&self, now: Tick, ttl: u64, grace: u64) -> bool {
        now.since(self.at) < self.lifetime.min(ttl) + grace
    }

    /// Whether it can be freed. It stays for one more lifetime, to tell a reload's callers that they can share it.
    pub(super) fn is_obsolete(&self, now: Tick, ttl: u64, stale_on_error: u64) -> bool {
        !self.is_unshared() && !self.is_usable(now, ttl, self.lifetime.min(ttl).max(stale_on_error))
    }

    /// `reuse` is given the copy and its age.
    #[inline]
    pub(super) fn hit<C: 'static, A>(&self, now: Tick, reuse: impl Fn(&C, Duration) -> Option<A>) -> Option<Hit<A>> {
        let answer = reuse(self.copy.downcast_ref()?, Duration::from_nanos(now.since(self.at)))?;
        Some(Hit { answer, unanswered: self.unanswered, degraded: self.degraded })
    }
}

/// An answer made from an entry.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Hit<A> {
    pub(super) answer: A,
    unanswered: bool,
    degraded: bool,
}

impl<A> Hit<A> {
    #[inline]
    pub(super) fn deliver(self, call: &Call) -> A {
        call.report(Ending::Reused { is_failure: self.unanswered });
        if self.degraded {
            call.fall_back();
        }
        self.answer
    }
}
