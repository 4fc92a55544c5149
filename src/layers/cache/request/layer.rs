use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use tower_layer::Layer;

use super::RequestCache;
use super::step::RequestCacheStep;
use crate::call::{Call, Guarded, Policy};
use crate::command::{Command, Warning};
use crate::context::{LayerId, RequestContext};
use crate::layers::cache::args::{CommonArgs, SettingNames};
use crate::layers::cache::single_flight::{CacheConfig, CacheStep, CacheStepOf, Key, LookupRef, Store};
use crate::protocol::{Audience, Cacheable, CloneService, Plain, SendService};
use crate::runtime::clock::MAX_NANOS;
use crate::settings::{Arg, Setting};

const SETTINGS: SettingNames = SettingNames {
    enabled: Setting::RequestCacheEnabled,
    capacity: Setting::RequestCacheCapacity,
    max_body: Setting::RequestCacheMaxBody,
};

/// Remembers answers for the length of one incoming request. See the [module](super).
///
/// # Panics
///
/// An option panics if its value is impossible, such as a capacity of zero. The message names the option.
#[derive(Clone)]
pub struct RequestCacheLayer<F, K, P = Plain> {
    args: CommonArgs<F, P>,
    id: LayerId,
    keep_failures: Arg,
    keys: PhantomData<fn() -> K>,
}

fn store<K: Key>(id: &LayerId) -> Option<Arc<Store<K>>> {
    RequestContext::with_current(|context| context.layer_state(id, || Store::new(Audience::OneRequest)))
}

fn lookup_in<K>(store: &Arc<Store<K>>, key: K) -> LookupRef<'_, K> {
    LookupRef { store, key, ttl: MAX_NANOS, audience: Audience::OneRequest }
}

impl<F, K: Hash + Eq + Clone + Send + Sync + 'static, P> RequestCacheLayer<F, K, P> {
    /// Stores each answer under the key that `key` returns. A request with no key bypasses the cache.
    #[must_use]
    pub fn new<Request>(command: &Command<P>, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self {
            args: CommonArgs::new(command, key, Audience::OneRequest, &SETTINGS),
            id: LayerId::default(),
            keep_failures: Arg::NONE,
            keys: PhantomData,
        }
    }

    /// With `true`, errors and fallback answers are also stored for the rest of the request, as in Hystrix.
    #[must_use]
    pub fn keep_failures(mut self, keep: bool) -> Self {
        self.keep_failures = self.args.command.arg(Setting::RequestCacheKeepFailures, keep);
        self
    }

    /// Sets how many keys one request can store. Answers for further keys are not stored. The default is 1,024.
    #[must_use]
    #[track_caller]
    pub fn capacity(mut self, entries: usize) -> Self {
        self.args.set_capacity(entries);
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

    /// Removes one key from the current context. If a call for it is in flight, its answer will not be stored.
    pub fn invalidate(&self, key: &K) {
        if let Some(store) = store(&self.id) {
            store.invalidate(key);
        }
    }

    /// Removes every key from the current context.
    pub fn clear(&self) {
        if let Some(store) = store::<K>(&self.id) {
            store.clear();
        }
    }
}

impl<S: CloneService, F: Clone, K: Clone, P: Clone> Layer<S> for RequestCacheLayer<F, K, P> {
    type Service = RequestCache<S, F, K, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, F, K, P> Policy<S, Request> for RequestCacheLayer<F, K, P>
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
    type Step = RequestCacheStep<CacheStepOf<S, Request, P, K>>;

    fn command(&self) -> &Command<P> {
        &self.args.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let Some(key) = self.args.key(&request) else {
            return RequestCacheStep::Started { step: CacheStep::pass(inner, request) };
        };
        let config = || CacheConfig {
            keep_failures: self.args.command.state.tuning.is(Setting::RequestCacheKeepFailures, self.keep_failures),
            ..self.args.config()
        };
        if let Some(store) = store(&self.id) {
            return RequestCacheStep::Started {
                step: CacheStep::start(lookup_in(&store, key), config, inner, request, call),
            };
        }
        let (id, mut inner, config) = (self.id.clone(), inner.clone(), config());
        let start = move |call: &Call| {
            if let Some(store) = store(&id) {
                return CacheStep::start(lookup_in(&store, key), || config.clone(), &mut inner, request, call);
            }
            if call.command().is_first(Warning::NoContext) {
                tracing::warn!(
                    command = ?call.command().name(),
                    "the request cache has no RequestContext, so it caches nothing; add a RequestContextLayer to the server",
                );
            }
            CacheStep::pass(&mut inner, request)
        };
        RequestCacheStep::Deferred { start: Some(Box::new(start)) }
    }
}

impl<F, K, P> fmt::Debug for RequestCacheLayer<F, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestCacheLayer").field("command", &self.args.command).finish_non_exhaustive()
    }
}
