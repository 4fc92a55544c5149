//! Where kept answers are stored.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Key;
use crate::clock::Tick;
use crate::sync::Mutex;

/// A protocol's copy of an answer. Its type is erased, because one layer can wrap services of several.
#[derive(Clone)]
pub(super) struct Kept {
    pub(super) copy: Arc<dyn Any + Send + Sync>,
    pub(super) at: Tick,
    pub(super) unanswered: bool,
    pub(super) degraded: bool,
}

/// The answers under one key, newest first. HTTP has several when they vary by a header.
pub(super) type Variants = Arc<[Kept]>;

#[derive(Clone)]
pub(super) struct ByVariants;

impl<K> Weighter<K, Variants> for ByVariants {
    fn weight(&self, _: &K, variants: &Variants) -> u64 {
        variants.len() as u64
    }
}

/// What a change took off the shelf, to be dropped once no lock is held.
pub(super) type Removed<K> = Vec<(K, Variants)>;

pub(super) enum Shelf<K> {
    /// Evicts what is least used. It is made on first use, when its capacity is known.
    Shared(OnceLock<(Cache<K, Variants, ByVariants>, Mutex<u64>)>),
    /// Cheap to make, and keeps nothing new once it is full.
    Request(Mutex<HashMap<K, Variants>>),
}

impl<K: Key> Shelf<K> {
    #[inline]
    pub(super) fn get(&self, key: &K) -> Option<Variants> {
        match self {
            Self::Shared(cache) => cache.get()?.0.get(key),
            Self::Request(map) => map.lock().get(key).cloned(),
        }
    }

    pub(super) fn put(&self, key: K, variants: Variants, capacity: u64) -> Removed<K> {
        match self {
            Self::Shared(cache) => {
                // The estimate only sizes the cache's tables, which a huge capacity must not do up front.
                let make = || {
                    (Cache::with_weighter(capacity.min(1 << 16) as usize, capacity, ByVariants), Mutex::new(capacity))
                };
                let (cache, current) = cache.get_or_init(make);
                if std::mem::replace(&mut *current.lock(), capacity) != capacity {
                    cache.set_capacity(capacity);
                }
                let mut evicted = [None, None];
                cache.insert_with_lifecycle(key, variants, &mut evicted);
                evicted.into_iter().flatten().collect()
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
            Self::Shared(cache) => cache.get().and_then(|(cache, _)| cache.remove(key)).into_iter().collect(),
            Self::Request(map) => map.lock().remove_entry(key).into_iter().collect(),
        }
    }

    pub(super) fn clear(&self) -> Removed<K> {
        match self {
            Self::Shared(cache) => cache.get().into_iter().flat_map(|(cache, _)| cache.drain()).collect(),
            Self::Request(map) => map.lock().drain().collect(),
        }
    }
}
