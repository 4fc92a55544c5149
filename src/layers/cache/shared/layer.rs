use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::Cache;
use crate::call::{Call, Guarded, Policy};
use crate::command::Command;
use crate::error::Error;
use crate::layers::cache::args::{CommonArgs, SettingNames};
use crate::layers::cache::single_flight::{CacheConfig, CacheStep, CacheStepOf, Key, LookupRef, Store, Weigh};
use crate::protocol::{Audience, Cacheable, CloneService, Plain, SendService};
use crate::settings::{Arg, Setting};

const SETTINGS: SettingNames =
    SettingNames { enabled: Setting::CacheEnabled, capacity: Setting::CacheCapacity, max_body: Setting::CacheMaxBody };

/// Remembers answers for a while, for all callers. See the [module](super).
///
/// # Panics
///
/// A method panics if its argument is impossible, such as a capacity of zero. The message names the argument.
#[derive(Clone)]
pub struct CacheLayer<F, K, P = Plain> {
    args: CommonArgs<F, P>,
    store: Arc<Store<K>>,
    ttl: Arg,
    stale_on_error: Arg,
    max_bytes: Arg,
    weigh: Option<Weigh>,
}

impl<F, K: Hash + Eq + Clone + Send + Sync + 'static, P> CacheLayer<F, K, P> {
    /// Stores each answer for `ttl` under the key that `key` returns. A request with no key bypasses the cache.
    #[must_use]
    #[track_caller]
    pub fn new<Request>(command: &Command<P>, ttl: Duration, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self { ttl: command.arg(Setting::CacheTtl, ttl), ..Self::from_settings(command, key) }
    }

    /// Like [`new`](Self::new), but the time to live comes from the settings.
    #[must_use]
    pub fn from_settings<Request>(command: &Command<P>, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        let audience = Audience::Everyone { assume_public: false };
        Self {
            args: CommonArgs::new(command, key, audience, &SETTINGS),
            store: Arc::new(Store::new(audience)),
            ttl: Arg::NONE,
            stale_on_error: Arg::NONE,
            max_bytes: Arg::NONE,
            weigh: None,
        }
    }

    /// Sets how many entries are stored before the least used are evicted. The default is 1,024.
    ///
    /// The capacity is split evenly among shards, so one shard can evict while another still has room.
    #[must_use]
    #[track_caller]
    pub fn capacity(mut self, entries: usize) -> Self {
        self.args.set_capacity(entries);
        self
    }

    /// Sets how many bytes all entries may take before the least used are evicted. The default is 64 MiB.
    ///
    /// An HTTP or gRPC response, a `String` and a `Vec<u8>` are measured with their contents. Any other answer counts
    /// as the size of its type, unless [`weigh`](Self::weigh) measures it.
    #[must_use]
    #[track_caller]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = self.args.command.arg(Setting::CacheMaxBytes, bytes);
        self
    }

    /// When a call fails, answers with the key's expired entry if it expired less than `grace` ago.
    #[must_use]
    #[track_caller]
    pub fn stale_on_error(mut self, grace: Duration) -> Self {
        self.stale_on_error = self.args.command.arg(Setting::CacheStaleOnError, grace);
        self
    }

    /// Sets the largest HTTP or gRPC body that is stored, in bytes. The default is 256 KiB.
    ///
    /// A larger body is streamed to the caller, and not stored.
    #[must_use]
    #[track_caller]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.args.set_max_body(bytes);
        self
    }

    /// Removes one key. If a call for it is in flight, its answer will not be stored.
    pub fn invalidate(&self, key: &K) {
        self.store.invalidate(key);
    }

    /// Removes every key.
    pub fn clear(&self) {
        self.store.clear();
    }
}

impl<F, K> CacheLayer<F, K> {
    /// Sets the function that measures an answer for [`max_bytes`](Self::max_bytes). `T` is the service's response.
    #[must_use]
    pub fn weigh<T: 'static>(mut self, bytes: impl Fn(&T) -> usize + Send + Sync + 'static) -> Self {
        self.weigh = Some(Arc::new(move |copy| copy.downcast_ref::<Result<T, Error>>()?.as_ref().ok().map(&bytes)));
        self
    }
}

impl<F, K, P> CacheLayer<F, K, P> {
    #[allow(dead_code, reason = "only integrations use it")]
    pub(crate) fn with_audience(mut self, audience: Audience) -> Self {
        self.args.audience = audience;
        self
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
    type Step = CacheStepOf<S, Request, P, K>;

    fn command(&self) -> &Command<P> {
        &self.args.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let Some(key) = self.args.key(&request) else { return CacheStep::pass(inner, request) };
        let tuning = &self.args.command.state.tuning;
        let config = || CacheConfig {
            max_bytes: tuning.get(Setting::CacheMaxBytes, self.max_bytes),
            stale_on_error: tuning.get(Setting::CacheStaleOnError, self.stale_on_error),
            weigh: self.weigh.clone(),
            ..self.args.config()
        };
        let ttl = tuning.get(Setting::CacheTtl, self.ttl);
        CacheStep::start(
            LookupRef { store: &self.store, key, ttl, audience: self.args.audience },
            config,
            inner,
            request,
            call,
        )
    }
}

impl<F, K, P> fmt::Debug for CacheLayer<F, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheLayer").field("command", &self.args.command).finish_non_exhaustive()
    }
}
