//! One request's lookup in one cache.

use std::sync::Arc;

use super::entry::{Entry, Hit};
use super::{CacheConfig, Key, Store};
use crate::protocol::{Audience, Reuse};
use crate::runtime::clock::Tick;

/// The parts of a [`Lookup`] that a hit needs. It borrows the store, so a hit clones nothing.
pub(in crate::layers::cache) struct LookupRef<'a, K> {
    pub(in crate::layers::cache) store: &'a Arc<Store<K>>,
    pub(in crate::layers::cache) key: K,
    pub(in crate::layers::cache) ttl: u64,
    pub(in crate::layers::cache) audience: Audience,
}

/// A lookup that missed. The caller shares it with the call that it starts.
pub struct Lookup<K, Q> {
    pub(super) store: Arc<Store<K>>,
    pub(super) key: K,
    pub(super) query: Q,
    pub(super) ttl: u64,
    pub(super) audience: Audience,
    pub(super) config: CacheConfig,
}

impl<K: Key, Q> Lookup<K, Q> {
    /// An answer from a fresh entry. If the call has failed, an entry within `stale_on_error` is also accepted.
    pub(super) fn find<Request, P: Reuse<Request, A, Query = Q>, A>(&self, has_failed: bool) -> Option<Hit<A>> {
        let (now, grace) = (Tick::now(), if has_failed { self.config.stale_on_error } else { 0 });
        let variants = self.store.storage.get(&self.key)?;
        let mut usable = variants.iter().filter(|entry| entry.is_usable(now, self.ttl, grace));
        usable.find_map(|entry| entry.hit(now, |copy, age| P::reuse(copy, &self.query, age, has_failed)))
    }

    /// Whether the entry is an earlier answer to this same request.
    pub(super) fn is_answered_by<Request, P: Reuse<Request, A, Query = Q>, A>(&self, entry: &Entry) -> bool {
        entry.copy.downcast_ref().is_some_and(|copy| P::answers(copy, &self.query))
    }
}
