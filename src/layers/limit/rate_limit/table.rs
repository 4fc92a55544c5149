//! A bounded table of keys, which evicts a key only when it is idle.

use hashlink::LinkedHashMap;

use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// With this many shards, threads seldom contend, and resizing one shard is quick.
const SHARDS: usize = 64;

/// Keys in the order of their last use, so that the idle ones are at the front.
type Shard<V> = LinkedHashMap<u64, V>;

pub(crate) struct Table<V> {
    shards: Box<[Mutex<Shard<V>>]>,
    len: AtomicU64,
}

impl<V: Default> Table<V> {
    pub(crate) fn new(is_keyed: bool) -> Self {
        let shards = (0..if is_keyed { SHARDS } else { 1 }).map(|_| Mutex::default()).collect();
        Self { shards, len: AtomicU64::new(0) }
    }

    /// Calls `run` on a key's value, which is created if necessary. Returns `None` if `max_keys` other keys are active.
    #[inline]
    pub(crate) fn visit<R>(
        &self,
        id: u64,
        max_keys: u64,
        is_idle: impl Fn(&V) -> bool,
        run: impl FnOnce(&mut V) -> R,
    ) -> Option<R> {
        loop {
            let mut shard = self.shard(id).lock();
            if let Some(value) = shard.to_back(&id) {
                return Some(run(value));
            }
            // Up to two idle keys are evicted for each new key, so that the table shrinks again after a flood.
            let _ = self.evict_one(&mut shard, &is_idle) && self.evict_one(&mut shard, &is_idle);
            if self.len.fetch_update(Relaxed, Relaxed, |len| (len < max_keys).then_some(len + 1)).is_ok() {
                return Some(run(shard.entry(id).or_insert_with(V::default)));
            }
            drop(shard);
            if !self.shards.iter().any(|shard| self.evict_one(&mut shard.lock(), &is_idle)) {
                return None;
            }
        }
    }

    /// Runs `update` on a key's value, if it has one.
    pub(crate) fn update<R>(&self, id: u64, update: impl FnOnce(&mut V) -> R) -> Option<R> {
        self.shard(id).lock().get_mut(&id).map(update)
    }

    #[inline]
    fn shard(&self, id: u64) -> &Mutex<Shard<V>> {
        &self.shards[id as usize & (self.shards.len() - 1)]
    }

    fn evict_one(&self, shard: &mut Shard<V>, is_idle: impl Fn(&V) -> bool) -> bool {
        if !shard.front().is_some_and(|(_, value)| is_idle(value)) {
            return false;
        }
        shard.pop_front();
        self.len.fetch_sub(1, Relaxed);
        if shard.capacity() > 8 * shard.len().max(8) {
            shard.shrink_to_fit();
        }
        true
    }
}
