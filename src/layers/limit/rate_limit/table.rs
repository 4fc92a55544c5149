//! A bounded table of keys, which forgets one only when it is idle.

use hashlink::LinkedHashMap;

use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// Enough that threads seldom meet, and that a shard which grows holds nobody up for long.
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

    /// Runs `visit` on a key's value, which is made if need be. Gives `None` if `max_keys` others are not idle.
    #[inline]
    pub(crate) fn visit<R>(
        &self,
        id: u64,
        max_keys: u64,
        is_idle: impl Fn(&V) -> bool,
        visit: impl FnOnce(&mut V) -> R,
    ) -> Option<R> {
        loop {
            let mut shard = self.shard(id).lock();
            if let Some(value) = shard.to_back(&id) {
                return Some(visit(value));
            }
            // Two go for each that comes, so that the table shrinks again after a flood.
            let _ = self.forget_one(&mut shard, &is_idle) && self.forget_one(&mut shard, &is_idle);
            if self.len.fetch_update(Relaxed, Relaxed, |len| (len < max_keys).then_some(len + 1)).is_ok() {
                return Some(visit(shard.entry(id).or_insert_with(V::default)));
            }
            drop(shard);
            if !self.shards.iter().any(|shard| self.forget_one(&mut shard.lock(), &is_idle)) {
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

    fn forget_one(&self, shard: &mut Shard<V>, is_idle: impl Fn(&V) -> bool) -> bool {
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
