//! The code behind both caches. Answers are stored by key, and concurrent misses for one key share one call.
//!
//! The caller that starts a shared call is its leader, and the callers that wait for it are its followers.

mod entry;
mod load;
mod lookup;
mod lru;
mod miss;
mod shared_call;
mod status;
mod step;
mod storage;
mod store;

use std::any::Any;
use std::hash::Hash;
use std::sync::Arc;

pub(super) use self::lookup::LookupRef;
pub(super) use self::step::CacheStep;
pub(super) use self::store::Store;
use crate::call::Inner;
use crate::protocol::{AnswerOf, Reuse};

const POLLED_AFTER_READY: &str = "a step is not polled after it is ready";

/// The [`CacheStep`] for a service.
pub(super) type CacheStepOf<S, Request, P, K> = CacheStep<
    Request,
    Inner<S, Request, P>,
    AnswerOf<S, Request, P>,
    K,
    <P as Reuse<Request, AnswerOf<S, Request, P>>>::Query,
>;

/// The bounds on a cache's key.
pub trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// The user's function for the size of an answer in bytes. It returns `None` for an answer of another type.
pub(super) type Weigh = Arc<dyn Fn(&dyn Any) -> Option<usize> + Send + Sync>;

/// A cache's settings at the time of a miss. Durations are in nanoseconds.
#[derive(Clone)]
pub(super) struct CacheConfig {
    pub(super) capacity: u64,
    pub(super) max_body: u64,
    pub(super) max_bytes: u64,
    pub(super) stale_on_error: u64,
    pub(super) keep_failures: bool,
    pub(super) weigh: Option<Weigh>,
}
