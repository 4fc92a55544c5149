//! The shared cache's entries, bounded both in number and in bytes.

use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};
use smallvec::SmallVec;

use super::entry::Variants;
use super::{CacheConfig, Key};

/// The entries that a change removed. They hold the user's values, so they are dropped after the lock is released.
pub(super) type Removed<K> = SmallVec<[(K, Variants); 1]>;

/// The weight of the lightest entry.
const UNIT: u64 = 1 << 20;

/// The cache enforces one total weight, which stands for both bounds. An entry weighs its share of the allowed entries
/// or its share of the allowed bytes, whichever is greater.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Bounds {
    entries: u64,
    bytes: u64,
}

impl Bounds {
    pub(super) fn of(config: &CacheConfig) -> Self {
        Self { entries: config.capacity, bytes: config.max_bytes }
    }

    /// `quick_cache` refuses an entry that would fill it, so the total has room for half an entry more.
    fn total(self) -> u64 {
        self.entries * UNIT + UNIT / 2
    }
}

impl<K> Weighter<K, Variants> for Bounds {
    fn weight(&self, _: &K, variants: &Variants) -> u64 {
        let share = |bytes: u64| (bytes as f64 / self.bytes as f64).min(2.0) * self.total() as f64;
        variants.iter().map(|entry| UNIT.max(share(entry.bytes).ceil() as u64)).sum()
    }
}

#[derive(Clone)]
pub(super) struct CollectEvicted;

impl<K> Lifecycle<K, Variants> for CollectEvicted {
    type RequestState = Removed<K>;

    fn on_evict(&self, removed: &mut Removed<K>, key: K, variants: Variants) {
        removed.push((key, variants));
    }
}

pub(super) struct Lru<K> {
    pub(super) cache: Cache<K, Variants, Bounds, DefaultHashBuilder, CollectEvicted>,
    pub(super) bounds: Bounds,
}

impl<K: Key> Lru<K> {
    pub(super) fn new(config: &CacheConfig) -> Self {
        // `quick_cache` sizes its tables by the estimate, so a huge capacity is capped. It also makes up to one shard
        // for each 32 estimated entries, and each shard must have room for several bodies of the largest size.
        let largest_bodies = config.max_bytes / config.max_body.max(1);
        let estimate = config.capacity.min(largest_bodies.saturating_mul(4)).clamp(1, 1 << 16) as usize;
        let bounds = Bounds::of(config);
        Self {
            cache: Cache::with(estimate, bounds.total(), bounds, DefaultHashBuilder::default(), CollectEvicted),
            bounds,
        }
    }
}
