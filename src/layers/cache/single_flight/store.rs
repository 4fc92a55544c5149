//! One cache's entries and calls in flight, under one lock so that an invalidation beats both.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use quick_cache::DefaultHashBuilder;

use super::entry::{Entry, Variants};
use super::lru::Removed;
use super::status::Status;
use super::storage::Storage;
use super::{CacheConfig, Key};
use crate::protocol::{Audience, Upload};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

const MAX_VARIANTS: usize = 8;

/// Sweeps are this many nanoseconds apart for each key, so that they take a tiny share of the time at any size.
const SWEEP_GAP_PER_KEY: u64 = 50_000;

pub(super) struct InFlight {
    pub(super) status: Arc<Status>,
    /// A weak handle to the shared future, and its query. Only its callers know their types.
    pub(super) handle: Box<dyn Any + Send>,
    /// The request's body, if its leader had not sent it all.
    pub(super) upload: Option<Arc<dyn Upload>>,
}

pub struct Store<K> {
    pub(super) calls: Mutex<HashMap<K, InFlight, DefaultHashBuilder>>,
    pub(super) storage: Storage<K>,
    /// The nanoseconds that the slowest of the latest loads took. Zero before the first.
    usual_load: AtomicU64,
    next_sweep: AtomicU64,
    pub(super) has_warned: AtomicBool,
}

impl<K> Store<K> {
    pub(crate) fn new(audience: Audience) -> Self {
        let (storage, next_sweep) = match audience {
            Audience::OneRequest => (Storage::Request(Mutex::default()), Tick::NEVER),
            Audience::Everyone { .. } => (Storage::Shared(None.into()), Tick::default()),
        };
        let (next_sweep, has_warned) = (next_sweep.0.into(), false.into());
        Self { calls: Mutex::default(), storage, usual_load: 0.into(), next_sweep, has_warned }
    }

    pub(super) fn usual_load(&self) -> u64 {
        self.usual_load.load(Relaxed)
    }

    pub(super) fn record_load(&self, nanos: u64) {
        let before = self.usual_load();
        let usual = nanos.max(before - before / 8).max(MILLISECOND);
        if usual != before {
            self.usual_load.store(usual, Relaxed);
        }
    }
}

impl<K: Key> Store<K> {
    /// Forgets the key. A call in flight still answers those who wait for it, but is not kept or joined.
    pub(crate) fn invalidate(&self, key: &K) {
        let mut calls = self.calls.lock();
        let removed = (calls.remove_entry(key), self.storage.remove(key));
        drop(calls);
        drop(removed);
    }

    pub(crate) fn clear(&self) {
        let mut calls = self.calls.lock();
        let removed = (std::mem::take(&mut *calls), self.storage.clear());
        drop(calls);
        drop(removed);
    }

    /// Frees obsolete entries now and then. The cache's own callers do that, so it needs no task.
    #[inline]
    pub(super) fn sweep_if_due(&self, now: Tick, ttl: u64, stale_on_error: impl FnOnce() -> u64) {
        let due = self.next_sweep.load(Relaxed);
        if now.0 >= due {
            self.sweep(due, now, ttl, stale_on_error());
        }
    }

    #[cold]
    fn sweep(&self, due: u64, now: Tick, ttl: u64, stale_on_error: u64) {
        if self.next_sweep.compare_exchange(due, (now + ttl.min(1_000 * MILLISECOND)).0, Relaxed, Relaxed).is_ok() {
            let keys = self.storage.sweep(|entry| entry.is_obsolete(now, ttl, stale_on_error));
            self.next_sweep.fetch_max((now + keys as u64 * SWEEP_GAP_PER_KEY).0, Relaxed);
        }
    }

    /// Removes the key's outdated entries and adds the new one.
    ///
    /// A shared call gives its `status`, and is taken off the list. If it is not on it any more, nothing changes.
    pub(super) fn update(
        &self,
        key: &K,
        status: Option<&Arc<Status>>,
        new: Option<Entry>,
        is_outdated: impl Fn(&Entry) -> bool,
        config: &CacheConfig,
    ) {
        // Declared before the guard, so that the user's values are dropped after it.
        let (mut removed, mut listed, old): (Removed<K>, Option<(K, InFlight)>, Option<Variants>);
        let mut calls = self.calls.lock();
        if status.is_some_and(|status| !calls.get(key).is_some_and(|call| Arc::ptr_eq(&call.status, status))) {
            return;
        }
        (removed, listed, old) = (Vec::new(), status.and_then(|_| calls.remove_entry(key)), self.storage.get(key));
        let others = old.iter().flat_map(|old| old.iter()).filter(|old| !is_outdated(old)).cloned();
        let variants: Variants = match (new, &old) {
            (None, old) if !old.iter().any(|old| old.iter().any(&is_outdated)) => return,
            (Some(new), None) => Arc::new([new]),
            (new, _) => new.into_iter().chain(others).take(MAX_VARIANTS.min(config.capacity as usize)).collect(),
        };
        if variants.is_empty() {
            removed.extend(self.storage.remove(key));
        } else {
            let key = listed.take().map_or_else(|| key.clone(), |(key, _)| key);
            self.storage.put(key, variants, config, &mut removed);
        }
    }
}
