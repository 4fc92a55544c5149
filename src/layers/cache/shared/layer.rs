use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::Cache;
use crate::call::{Call, Guarded, Policy};
use crate::command::Command;
use crate::layers::cache::{Key, ReuseStep, Reusing, Store, Terms};
use crate::protocol::{Audience, Cacheable, CloneService, Plain, SendService};
use crate::settings::{Arg, Setting};

/// Remembers answers for a while, for all callers. See the [module](super).
///
/// # Panics
///
/// Each argument panics on a value that is impossible, such as a capacity of zero, and names it.
#[derive(Clone)]
pub struct CacheLayer<F, K, P = Plain> {
    command: Command<P>,
    key: F,
    store: Arc<Store<K>>,
    ttl: Arg,
    stale_on_error: Arg,
    capacity: Arg,
    max_body: Arg,
}

impl<F, K: Hash + Eq + Clone + Send + Sync + 'static, P> CacheLayer<F, K, P> {
    /// Keeps each answer for `ttl` under the key that `key` gives. A request with no key passes through.
    #[must_use]
    #[track_caller]
    pub fn new<Request>(command: &Command<P>, ttl: Duration, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self { ttl: command.arg(Setting::CacheTtl, ttl), ..Self::from_settings(command, key) }
    }

    /// The same, with a time to live that comes from the settings.
    #[must_use]
    pub fn from_settings<Request>(command: &Command<P>, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self {
            command: command.mount(Setting::CacheEnabled),
            key,
            store: Arc::new(Store::new(Audience::Everyone)),
            ttl: Arg::NONE,
            stale_on_error: Arg::NONE,
            capacity: Arg::NONE,
            max_body: Arg::NONE,
        }
    }

    /// Sets how many entries are kept. The least used make way. The default is 1,024.
    ///
    /// The room is split evenly among shards, rounded up, so one shard can evict while another has room.
    #[must_use]
    #[track_caller]
    pub fn capacity(mut self, entries: usize) -> Self {
        self.capacity = self.command.arg(Setting::CacheCapacity, entries);
        self
    }

    /// Answers a failed call with an entry that expired up to this long ago.
    #[must_use]
    #[track_caller]
    pub fn stale_on_error(mut self, grace: Duration) -> Self {
        self.stale_on_error = self.command.arg(Setting::CacheStaleOnError, grace);
        self
    }

    /// Sets the largest HTTP or gRPC body that is kept. A larger one streams through. The default is 256 KiB.
    #[must_use]
    #[track_caller]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = self.command.arg(Setting::CacheMaxBody, bytes);
        self
    }

    /// Forgets one key. The answer of a call still in flight is not kept either.
    pub fn invalidate(&self, key: &K) {
        self.store.invalidate(key);
    }

    /// Forgets every key.
    pub fn clear(&self) {
        self.store.clear();
    }
}

impl<S: CloneService, F: Clone, K: Clone, P: Clone> Layer<S> for CacheLayer<F, K, P> {
    type Service = Cache<S, F, K, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, F, K, P> Policy<S, Request> for CacheLayer<F, K, P>
where
    S: SendService<Request>,
    Request: Send + 'static,
    F: Fn(&Request) -> Option<K>,
    K: Key,
    P: Cacheable<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Reusing<S, Request, P, K>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let state = &self.command.state;
        let Some(key) = state.is(Setting::CacheEnabled).then(|| (self.key)(&request)).flatten() else {
            return ReuseStep::pass(inner, request);
        };
        let terms = || Terms {
            stale_on_error: state.tuning.get(Setting::CacheStaleOnError, self.stale_on_error),
            keep_failures: false,
            capacity: state.tuning.get(Setting::CacheCapacity, self.capacity),
            max_body: state.tuning.get(Setting::CacheMaxBody, self.max_body),
        };
        ReuseStep::start(&self.store, key, state.tuning.get(Setting::CacheTtl, self.ttl), terms, inner, request, call)
    }
}

impl<F, K, P> fmt::Debug for CacheLayer<F, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheLayer").field("command", &self.command).finish_non_exhaustive()
    }
}
