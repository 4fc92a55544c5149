//! What the request cache and the shared cache have in common: kept answers, and calls shared in flight.

mod flight;
mod lookup;
mod miss;
pub mod request;
pub mod shared;
mod shelf;
mod step;
mod store;

use std::hash::Hash;

pub(crate) use self::step::ReuseStep;
pub(crate) use self::store::Store;
use crate::call::Inner;
use crate::protocol::{AnswerOf, Reuse};

const OVER: &str = "a step is not polled after it is ready";

/// The [`ReuseStep`] for a service.
pub(crate) type Reusing<S, Request, P, K> = ReuseStep<
    Request,
    Inner<S, Request, P>,
    AnswerOf<S, Request, P>,
    K,
    <P as Reuse<Request, AnswerOf<S, Request, P>>>::Question,
>;

/// What a cache's key must be.
pub trait Key: Hash + Eq + Clone + Send + Sync + 'static {}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Key for K {}

/// A cache's settings as one miss found them. Durations are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) stale_on_error: u64,
    pub(crate) keep_failures: bool,
    pub(crate) capacity: u64,
    pub(crate) max_body: u64,
}
