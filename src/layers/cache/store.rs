//! One cache's kept answers and calls in flight, under one lock so that an invalidation beats both.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::Key;
use super::shelf::{Kept, Shelf, Variants};
use crate::call::Resource;
use crate::protocol::{Audience, Upload};
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;

const MAX_VARIANTS: usize = 8;

/// What everyone on one shared call knows of it.
#[derive(Default)]
pub(super) struct Status {
    leader_left: AtomicBool,
    followed: AtomicBool,
    degraded: Arc<std::sync::atomic::AtomicBool>,
}

impl Status {
    pub(super) fn resource(&self) -> Resource {
        Resource::SharedCall(self.degraded.clone())
    }

    /// Whether a fallback had a part in the answer, as far as it has come.
    pub(super) fn is_degraded(&self) -> bool {
        self.degraded.load(Relaxed)
    }

    pub(super) fn leader_leaves(&self) {
        self.leader_left.store(true, Relaxed);
    }

    pub(super) fn has_leader(&self) -> bool {
        !self.leader_left.load(Relaxed)
    }

    pub(super) fn follow(&self) {
        self.followed.store(true, Relaxed);
    }

    pub(super) fn is_followed(&self) -> bool {
        self.followed.load(Relaxed)
    }
}

pub(super) struct Listing {
    pub(super) status: Arc<Status>,
    /// A weak handle to the shared future, and its question. Only its callers know their types.
    pub(super) flight: Box<dyn Any + Send>,
    /// The request's body, if its leader had not sent it all.
    pub(super) upload: Option<Arc<dyn Upload>>,
}

impl Listing {
    /// Whether the call may be hung. Callers that kept joining it would keep it so for ever.
    pub(super) fn is_stalled(&self) -> bool {
        !self.status.has_leader() || self.upload.as_ref().is_some_and(|upload| upload.is_awaited())
    }
}

pub struct Store<K> {
    pub(super) flights: Mutex<HashMap<K, Listing>>,
    pub(super) shelf: Shelf<K>,
}

impl<K> Store<K> {
    pub(crate) fn new(audience: Audience) -> Self {
        let shelf = match audience {
            Audience::OneRequest => Shelf::Request(Mutex::default()),
            Audience::Everyone => Shelf::Shared(OnceLock::new()),
        };
        Self { flights: Mutex::default(), shelf }
    }

    #[inline]
    pub(super) fn audience(&self) -> Audience {
        match self.shelf {
            Shelf::Request(_) => Audience::OneRequest,
            Shelf::Shared(_) => Audience::Everyone,
        }
    }
}

impl<K: Key> Store<K> {
    /// Forgets the key. A call in flight still answers those who wait for it, but is not kept or joined.
    pub(crate) fn invalidate(&self, key: &K) {
        let mut flights = self.flights.lock();
        let removed = (flights.remove_entry(key), self.shelf.remove(key));
        drop(flights);
        drop(removed);
    }

    pub(crate) fn clear(&self) {
        let mut flights = self.flights.lock();
        let removed = (std::mem::take(&mut *flights), self.shelf.clear());
        drop(flights);
        drop(removed);
    }

    /// Takes a call off the list, and keeps its answer if it was still on it.
    pub(super) fn land(
        &self,
        key: &K,
        status: &Arc<Status>,
        keep: Option<(Kept, u64)>,
        is_replaced: impl Fn(&Kept) -> bool,
    ) {
        if let Some((_, capacity)) = keep {
            self.shelf.resize(capacity);
        }
        let mut flights = self.flights.lock();
        if !flights.get(key).is_some_and(|listing| Arc::ptr_eq(&listing.status, status)) {
            return;
        }
        let Some((key, _listing)) = flights.remove_entry(key) else { return };
        let removed = keep.map(|(kept, capacity)| {
            let old = self.shelf.get(&key);
            let others = old.iter().flat_map(|old| old.iter()).filter(|old| !is_replaced(old)).cloned();
            let variants: Variants =
                [kept].into_iter().chain(others).take(MAX_VARIANTS.min(capacity as usize)).collect();
            (self.shelf.put(key, variants, capacity), old)
        });
        drop(flights);
        drop(removed);
    }
}
