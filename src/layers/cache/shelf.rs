//! Where kept answers are stored.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};

use super::Key;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

/// A protocol's copy of an answer. Its type is erased, because one layer can wrap services of several.
#[derive(Clone)]
pub(super) struct Kept {
    pub(super) copy: Arc<dyn Any + Send + Sync>,
    pub(super) at: Tick,
    pub(super) unanswered: bool,
    pub(super) degraded: bool,
}

/// Kept in place of a copy, to say that callers waited for an answer that was not for sharing.
pub(super) struct Unshared;

/// The answers under one key, newest first. HTTP has several when they vary by a header.
pub(super) type Variants = Arc<[Kept]>;

#[derive(Clone)]
struct ByVariants;

impl<K> Weighter<K, Variants> for ByVariants {
    fn weight(&self, _: &K, variants: &Variants) -> u64 {
        variants.len() as u64
    }
}

/// What a change took off the shelf, to be dropped once no lock is held.
pub(super) type Removed<K> = Vec<(K, Variants)>;

#[derive(Clone)]
struct HandBack;

impl<K> Lifecycle<K, Variants> for HandBack {
    type RequestState = Removed<K>;

    fn on_evict(&self, removed: &mut Removed<K>, key: K, variants: Variants) {
        removed.push((key, variants));
    }
}

pub(super) struct Evicting<K> {
    cache: Cache<K, Variants, ByVariants, DefaultHashBuilder, HandBack>,
    capacity: AtomicU64,
}

impl<K: Key> Evicting<K> {
    fn new(capacity: u64) -> Self {
        // The estimate only sizes the cache's tables, which a huge capacity must not do up front.
        let estimate = capacity.min(1 << 16) as usize;
        let cache = Cache::with(estimate, capacity, ByVariants, DefaultHashBuilder::default(), HandBack);
        Self { cache, capacity: AtomicU64::new(capacity) }
    }
}

pub(super) enum Shelf<K> {
    /// Evicts what is least used. It is made on first use, when its capacity is known.
    Shared(OnceLock<Evicting<K>>),
    /// Cheap to make, and keeps nothing new once it is full.
    Request(Mutex<HashMap<K, Variants>>),
}

impl<K: Key> Shelf<K> {
    #[inline]
    pub(super) fn get(&self, key: &K) -> Option<Variants> {
        match self {
            Self::Shared(cache) => cache.get()?.cache.get(key),
            Self::Request(map) => map.lock().get(key).cloned(),
        }
    }

    /// Drops what no longer fits, so call it under no lock.
    pub(super) fn resize(&self, capacity: u64) {
        if let Self::Shared(cache) = self
            && let Some(evicting) = cache.get()
            && evicting.capacity.swap(capacity, Relaxed) != capacity
        {
            evicting.cache.set_capacity(capacity);
        }
    }

    pub(super) fn put(&self, key: K, variants: Variants, capacity: u64) -> Removed<K> {
        match self {
            Self::Shared(cache) => {
                let mut evicted = Vec::new();
                cache.get_or_init(|| Evicting::new(capacity)).cache.insert_with_lifecycle(key, variants, &mut evicted);
                evicted
            }
            Self::Request(map) => {
                let mut map = map.lock();
                let replaced = map.remove_entry(&key);
                if map.len() as u64 >= capacity {
                    return replaced.into_iter().chain([(key, variants)]).collect();
                }
                map.insert(key, variants);
                replaced.into_iter().collect()
            }
        }
    }

    pub(super) fn remove(&self, key: &K) -> Removed<K> {
        match self {
            Self::Shared(cache) => cache.get().and_then(|evicting| evicting.cache.remove(key)).into_iter().collect(),
            Self::Request(map) => map.lock().remove_entry(key).into_iter().collect(),
        }
    }

    pub(super) fn clear(&self) -> Removed<K> {
        match self {
            Self::Shared(cache) => cache.get().into_iter().flat_map(|evicting| evicting.cache.drain()).collect(),
            Self::Request(map) => map.lock().drain().collect(),
        }
    }
}
