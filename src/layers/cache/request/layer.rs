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
use crate::layers::cache::{Key, ReuseStep, Reusing, Store, Terms};
use crate::protocol::{Audience, Cacheable, CloneService, Plain, SendService};
use crate::runtime::clock::MAX_NANOS;
use crate::settings::{Arg, Setting};

/// Remembers answers for the length of one incoming request. See the [module](super).
///
/// # Panics
///
/// Each option panics on a value that is impossible, such as a capacity of zero, and names it.
#[derive(Clone)]
pub struct RequestCacheLayer<F, K, P = Plain> {
    command: Command<P>,
    key: F,
    id: LayerId,
    keep_failures: Arg,
    capacity: Arg,
    max_body: Arg,
    keys: PhantomData<fn() -> K>,
}

fn store<K: Key>(id: &LayerId) -> Option<Arc<Store<K>>> {
    RequestContext::with_current(|context| context.layer_state(id, || Store::new(Audience::OneRequest)))
}

impl<F, K: Hash + Eq + Clone + Send + Sync + 'static, P> RequestCacheLayer<F, K, P> {
    /// Keeps each answer under the key that `key` gives. A request with no key passes through.
    #[must_use]
    pub fn new<Request>(command: &Command<P>, key: F) -> Self
    where
        F: Fn(&Request) -> Option<K> + Clone,
    {
        Self {
            command: command.mount(Setting::RequestCacheEnabled),
            key,
            id: LayerId::default(),
            keep_failures: Arg::NONE,
            capacity: Arg::NONE,
            max_body: Arg::NONE,
            keys: PhantomData,
        }
    }

    /// Also keeps errors and fallback answers for the rest of the request, as Hystrix does.
    #[must_use]
    pub fn keep_failures(mut self, keep: bool) -> Self {
        self.keep_failures = self.command.arg(Setting::RequestCacheKeepFailures, keep);
        self
    }

    /// Sets how many keys one request keeps. Later ones are not kept. The default is 1,024.
    #[must_use]
    #[track_caller]
    pub fn capacity(mut self, entries: usize) -> Self {
        self.capacity = self.command.arg(Setting::RequestCacheCapacity, entries);
        self
    }

    /// Sets the largest HTTP or gRPC body that is kept. A larger one streams through. The default is 256 KiB.
    #[must_use]
    #[track_caller]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = self.command.arg(Setting::RequestCacheMaxBody, bytes);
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
    type Step = RequestCacheStep<Reusing<S, Request, P, K>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let state = &self.command.state;
        let Some(key) = state.is(Setting::RequestCacheEnabled).then(|| (self.key)(&request)).flatten() else {
            return RequestCacheStep::Started { step: ReuseStep::pass(inner, request) };
        };
        let terms = Terms {
            stale_on_error: 0,
            keep_failures: state.tuning.is(Setting::RequestCacheKeepFailures, self.keep_failures),
            capacity: state.tuning.get(Setting::RequestCacheCapacity, self.capacity),
            max_body: state.tuning.get(Setting::RequestCacheMaxBody, self.max_body),
        };
        if let Some(store) = store(&self.id) {
            return RequestCacheStep::Started {
                step: ReuseStep::start(&store, key, MAX_NANOS, || terms, inner, request, call),
            };
        }
        let (id, mut inner) = (self.id.clone(), inner.clone());
        let start = move |call: &Call| {
            if let Some(store) = store(&id) {
                return ReuseStep::start(&store, key, MAX_NANOS, || terms, &mut inner, request, call);
            }
            if call.command().is_first(Warning::NoContext) {
                tracing::warn!(
                    command = ?call.command().name(),
                    "the request cache has no RequestContext, so it caches nothing; add a RequestContextLayer to the server",
                );
            }
            ReuseStep::pass(&mut inner, request)
        };
        RequestCacheStep::Deferred { start: Some(Box::new(start)) }
    }
}

impl<F, K, P> fmt::Debug for RequestCacheLayer<F, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestCacheLayer").field("command", &self.command).finish_non_exhaustive()
    }
}
