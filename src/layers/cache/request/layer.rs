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
use crate::layers::cache::base::{Base, Settings};
use crate::layers::cache::single_flight::{CacheConfig, CacheStep, CacheStepOf, Key, Search, Store};
use crate::protocol::{Audience, Cacheable, CloneService, Plain, SendService};
use crate::runtime::clock::MAX_NANOS;
use crate::settings::{Arg, Setting};

const SETTINGS: Settings = Settings {
    enabled: Setting::RequestCacheEnabled,
    capacity: Setting::RequestCacheCapacity,
    max_body: Setting::RequestCacheMaxBody,
};

/// Remembers answers for the length of one incoming request. See the [module](super).
///
/// # Panics
///
/// Each option panics on a value that is impossible, such as a capacity of zero, and names it.
#[derive(Clone)]
pub struct RequestCacheLayer<F, K, P = Plain> {
    base: Base<F, P>,
    id: LayerId,
    keep_failures: Arg,
    keys: PhantomData<fn() -> K>,
}

fn store<K: Key>(id: &LayerId) -> Option<Arc<Store<K>>> {
    RequestContext::with_current(|context| context.layer_state(id, || Store::new(Audience::OneRequest)))
}

fn search<K>(store: &Arc<Store<K>>, key: K) -> Search<'_, K> {
    Search { store, key, ttl: MAX_NANOS, audience: Audience::OneRequest }
}

impl<F, K: Hash + Eq + Clone + Send + Sync + 'static, P> RequestCacheLayer<F, K, P> {
    /// Keeps each answer under the key that `key` gives. A request with no key passes through.
    #[must_use]
    pub fn new<Request>(command: &Command<P>, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self {
            base: Base::new(command, key, Audience::OneRequest, &SETTINGS),
            id: LayerId::default(),
            keep_failures: Arg::NONE,
            keys: PhantomData,
        }
    }

    /// Also keeps errors and fallback answers for the rest of the request, as Hystrix does.
    #[must_use]
    pub fn keep_failures(mut self, keep: bool) -> Self {
        self.keep_failures = self.base.command.arg(Setting::RequestCacheKeepFailures, keep);
        self
    }

    /// Sets how many keys one request keeps. Later ones are not kept. The default is 1,024.
    #[must_use]
    #[track_caller]
    pub fn capacity(mut self, entries: usize) -> Self {
        self.base.set_capacity(entries);
        self
    }

    /// Sets the largest HTTP or gRPC body that is kept. A larger one streams through. The default is 256 KiB.
    #[must_use]
    #[track_caller]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.base.set_max_body(bytes);
        self
    }

    /// Forgets one key in the current context. The answer of a call still in flight is not kept either.
    pub fn invalidate(&self, key: &K) {
        if let Some(store) = store(&self.id) {
            store.invalidate(key);
        }
    }

    /// Forgets every key in the current context.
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
        &self.base.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let Some(key) = self.base.key(&request) else {
            return RequestCacheStep::Started { step: CacheStep::pass(inner, request) };
        };
        let config = || CacheConfig {
            keep_failures: self.base.command.state.tuning.is(Setting::RequestCacheKeepFailures, self.keep_failures),
            ..self.base.config()
        };
        if let Some(store) = store(&self.id) {
            return RequestCacheStep::Started {
                step: CacheStep::start(search(&store, key), config, inner, request, call),
            };
        }
        let (id, mut inner, config) = (self.id.clone(), inner.clone(), config());
        let start = move |call: &Call| {
            if let Some(store) = store(&id) {
                return CacheStep::start(search(&store, key), || config.clone(), &mut inner, request, call);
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
        f.debug_struct("RequestCacheLayer").field("command", &self.base.command).finish_non_exhaustive()
    }
}
