//! A cache entry, and how a hit turns it back into an answer.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::call::{Call, Ending};
use crate::runtime::clock::Tick;

#[derive(Clone)]
pub(super) struct Entry {
    /// The protocol's copy of the answer. Its type is erased, because one layer can wrap services with different
    /// response types.
    pub(super) copy: Arc<dyn Any + Send + Sync>,
    pub(super) stored_at: Tick,
    /// How many nanoseconds the answer itself says that it stays fresh, as with HTTP's `max-age`.
    pub(super) lifetime: u64,
    pub(super) bytes: u64,
    pub(super) is_failure: bool,
    /// Whether a fallback or a stale entry supplied part of the answer.
    pub(super) degraded: bool,
}

/// The entries under one key, newest first. An HTTP response with a `Vary` header can have several.
pub(super) type Variants = Arc<[Entry]>;

struct UnsharedMarker;

impl Entry {
    /// A marker with no answer in it. It records that callers waited for this key's answer and could not share it, so
    /// later callers do not wait.
    pub(super) fn unshared(stored_at: Tick) -> Self {
        Self { copy: Arc::new(UnsharedMarker), stored_at, lifetime: 0, bytes: 0, is_failure: false, degraded: false }
    }

    pub(super) fn is_unshared(&self) -> bool {
        self.copy.is::<UnsharedMarker>()
    }

    /// Whether it is fresh, or expired less than `grace` ago.
    #[inline]
    pub(super) fn is_usable(&self, now: Tick, ttl: u64, grace: u64) -> bool {
        now.since(self.stored_at) < self.lifetime.min(ttl) + grace
    }

    /// Whether it can be freed. An expired entry stays for one more lifetime, because it shows the callers of a reload
    /// that this key's answer can be shared.
    pub(super) fn is_obsolete(&self, now: Tick, ttl: u64, stale_on_error: u64) -> bool {
        !self.is_unshared() && !self.is_usable(now, ttl, self.lifetime.min(ttl).max(stale_on_error))
    }

    /// Makes an answer with `reuse`, which is given the copy and its age.
    #[inline]
    pub(super) fn hit<C: 'static, A>(&self, now: Tick, reuse: impl Fn(&C, Duration) -> Option<A>) -> Option<Hit<A>> {
        let answer = reuse(self.copy.downcast_ref()?, Duration::from_nanos(now.since(self.stored_at)))?;
        Some(Hit { answer, is_failure: self.is_failure, degraded: self.degraded })
    }
}

/// An answer made from an entry.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Hit<A> {
    pub(super) answer: A,
    is_failure: bool,
    degraded: bool,
}

impl<A> Hit<A> {
    #[inline]
    pub(super) fn deliver(self, call: &Call) -> A {
        call.report(Ending::Reused { is_failure: self.is_failure });
        if self.degraded {
            call.fall_back();
        }
        self.answer
    }
}
