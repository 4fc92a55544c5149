//! The shared cache's entries, bounded both in number and in bytes.

use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};

use super::entry::Variants;
use super::{CacheConfig, Key};

/// What a change took out of a cache, to be dropped once no lock is held.
pub(super) type Removed<K> = Vec<(K, Variants)>;

/// The weight of the lightest entry.
const UNIT: u64 = 1 << 20;

/// One weight holds both bounds: an entry takes the greater of its share of the number and its share of the bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Bounds {
    entries: u64,
    bytes: u64,
}

impl Bounds {
    pub(super) fn of(config: &CacheConfig) -> Self {
        Self { entries: config.capacity, bytes: config.max_bytes }
    }

    /// The cache admits nothing that fills it whole, so there is room for half an entry more.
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
        // The estimate sizes the tables, which a huge capacity must not do up front. It also allows one shard for each
        // 32 entries, and a shard must have room for several of the largest bodies.
        let largest_bodies = config.max_bytes / config.max_body.max(1);
        let estimate = config.capacity.min(largest_bodies.saturating_mul(4)).clamp(1, 1 << 16) as usize;
        let bounds = Bounds::of(config);
        Self {
            cache: Cache::with(estimate, bounds.total(), bounds, DefaultHashBuilder::default(), CollectEvicted),
            bounds,
        }
    }
}
