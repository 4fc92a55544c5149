//! One cache's entries and its calls in flight.
//!
//! Both change under one lock, so a call that began before an invalidation cannot store its answer after it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use quick_cache::DefaultHashBuilder;

use super::entry::{Entry, Variants};
use super::lru::Removed;
use super::status::CallStatus;
use super::storage::Storage;
use super::{CacheConfig, Key};
use crate::protocol::{Audience, Upload};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

const MAX_VARIANTS: usize = 8;

/// Each stored key adds this many nanoseconds between sweeps, so sweeping takes a tiny share of the time at any size.
const SWEEP_GAP_PER_KEY: u64 = 50_000;

pub(super) struct InFlight {
    pub(super) status: Arc<CallStatus>,
    /// A weak handle to the shared future, and its query. Their types are erased, as an entry's is.
    pub(super) handle: Box<dyn Any + Send>,
    /// The progress of the request's body, if it had not all arrived when the call started.
    pub(super) upload: Option<Arc<dyn Upload>>,
}

pub struct Store<K> {
    pub(super) calls: Mutex<HashMap<K, InFlight, DefaultHashBuilder>>,
    pub(super) storage: Storage<K>,
    /// How many nanoseconds the slowest of the recent successful calls took. It is zero before the first.
    load_time: AtomicU64,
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
        Self { calls: Mutex::default(), storage, load_time: 0.into(), next_sweep, has_warned }
    }

    pub(super) fn load_time(&self) -> u64 {
        self.load_time.load(Relaxed)
    }

    pub(super) fn record_load_time(&self, nanos: u64) {
        let before = self.load_time();
        let load_time = nanos.max(before - before / 8).max(MILLISECOND);
        if load_time != before {
            self.load_time.store(load_time, Relaxed);
        }
    }
}

impl<K: Key> Store<K> {
    /// Removes the key. A call in flight still answers its waiting callers, but nobody else can join it and its answer
    /// is not stored.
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

    /// Frees obsolete entries now and then. It runs in the cache's callers, so no background task is needed.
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
    /// A shared call passes its `status`, and is removed from the calls in flight. If it has been invalidated or
    /// replaced meanwhile, nothing changes.
    pub(super) fn update(
        &self,
        key: &K,
        status: Option<&Arc<CallStatus>>,
        new: Option<Entry>,
        is_outdated: impl Fn(&Entry) -> bool,
        config: &CacheConfig,
    ) {
        // These are declared first so that the user's values are dropped after the lock is released.
        let (mut removed, mut registered, old): (Removed<K>, Option<(K, InFlight)>, Option<Variants>);
        let mut calls = self.calls.lock();
        if status.is_some_and(|status| !calls.get(key).is_some_and(|call| Arc::ptr_eq(&call.status, status))) {
            return;
        }
        (removed, registered, old) =
            (Removed::new(), status.and_then(|_| calls.remove_entry(key)), self.storage.get(key));
        let others = old.iter().flat_map(|old| old.iter()).filter(|old| !is_outdated(old)).cloned();
        let variants: Variants = match (new, &old) {
            (None, old) if !old.iter().any(|old| old.iter().any(&is_outdated)) => return,
            (Some(new), None) => Arc::new([new]),
            (new, _) => new.into_iter().chain(others).take(MAX_VARIANTS.min(config.capacity as usize)).collect(),
        };
        if variants.is_empty() {
            removed.extend(self.storage.remove(key));
        } else {
            let key = registered.take().map_or_else(|| key.clone(), |(key, _)| key);
            self.storage.put(key, variants, config, &mut removed);
        }
    }
}
