//! Where entries are stored. Every change except a sweep is made under the store's lock.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use quick_cache::DefaultHashBuilder;

use super::entry::{Entry, Variants};
use super::lru::{Bounds, Lru, Removed};
use super::{CacheConfig, Key};
use crate::runtime::sync::Mutex;

pub(super) enum Storage<K> {
    /// For the shared cache. It evicts the least used entries. It is built on first use, and when its bounds change.
    Shared(ArcSwapOption<Lru<K>>),
    /// For the request cache. It is cheap to create, and stores nothing new once it is full.
    Request(Mutex<HashMap<K, Variants, DefaultHashBuilder>>),
}

impl<K: Key> Storage<K> {
    #[inline]
    pub(super) fn get(&self, key: &K) -> Option<Variants> {
        match self {
            Self::Shared(lru) => lru.load().as_ref()?.cache.get(key),
            Self::Request(map) => map.lock().get(key).cloned(),
        }
    }

    pub(super) fn put(&self, key: K, variants: Variants, config: &CacheConfig, removed: &mut Removed<K>) {
        match self {
            Self::Shared(lru) => match &*lru.load() {
                Some(lru) if lru.bounds == Bounds::of(config) => {
                    lru.cache.insert_with_lifecycle(key, variants, removed);
                }
                old => {
                    let new = Lru::new(config);
                    for (key, variants) in old.iter().flat_map(|old| old.cache.drain()).chain([(key, variants)]) {
                        new.cache.insert_with_lifecycle(key, variants, removed);
                    }
                    lru.store(Some(Arc::new(new)));
                }
            },
            Self::Request(map) => {
                let mut map = map.lock();
                removed.extend(map.remove_entry(&key));
                if (map.len() as u64) < config.capacity {
                    map.insert(key, variants);
                } else {
                    removed.push((key, variants));
                }
            }
        }
    }

    pub(super) fn remove(&self, key: &K) -> Option<(K, Variants)> {
        match self {
            Self::Shared(lru) => lru.load().as_ref()?.cache.remove(key),
            Self::Request(map) => map.lock().remove_entry(key),
        }
    }

    pub(super) fn clear(&self) -> Removed<K> {
        match self {
            Self::Shared(lru) => lru.load().iter().flat_map(|lru| lru.cache.drain()).collect(),
            Self::Request(map) => map.lock().drain().collect(),
        }
    }

    /// Frees the keys whose entries are all obsolete, and returns how many are left. No lock may be held.
    pub(super) fn sweep(&self, is_obsolete: impl Fn(&Entry) -> bool) -> usize {
        let Self::Shared(lru) = self else { return 0 };
        lru.load_full().map_or(0, |lru| {
            for (key, variants) in lru.cache.iter().filter(|(_, variants)| variants.iter().all(&is_obsolete)) {
                lru.cache.remove_if(&key, |current| Arc::ptr_eq(current, &variants));
            }
            lru.cache.len()
        })
    }
}
