use std::sync::Arc;
use std::time::Duration;

use super::shelf::{Kept, Variants};
use super::{Store, Terms};
use crate::call::{self, Call, Ending};
use crate::protocol::Reuse;
use crate::runtime::clock::Tick;

/// What one request asks of one cache.
#[derive(Clone)]
pub struct Lookup<K, Q> {
    pub(super) store: Arc<Store<K>>,
    pub(super) key: K,
    pub(super) question: Q,
    pub(super) ttl: u64,
    pub(super) terms: Terms,
}

/// An answer made from a kept one.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Hit<A> {
    pub(super) answer: A,
    unanswered: bool,
    degraded: bool,
}

impl<A> Hit<A> {
    #[inline]
    pub(super) fn of<Request, P: Reuse<Request, A>>(
        kept: &Kept,
        question: &P::Question,
        now: Tick,
        on_error: bool,
    ) -> Option<Self> {
        let answer = P::reuse(kept.copy.downcast_ref()?, question, Duration::from_nanos(now.since(kept.at)), on_error)?;
        Some(Self { answer, unanswered: kept.unanswered, degraded: kept.degraded })
    }

    #[inline]
    pub(super) fn find<Request, P: Reuse<Request, A>>(
        variants: Option<&Variants>,
        question: &P::Question,
        now: Tick,
        max_age: u64,
        on_error: bool,
    ) -> Option<Self> {
        let mut young = variants?.iter().filter(|kept| now.since(kept.at) < max_age);
        young.find_map(|kept| Self::of::<Request, P>(kept, question, now, on_error))
    }

    #[inline]
    pub(super) fn deliver(self, call: &Call) -> A {
        call.report(Ending::Reused { is_failure: self.unanswered });
        if self.degraded {
            call::mark_degraded();
        }
        self.answer
    }
}
