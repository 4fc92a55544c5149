//! The standard order as one layer.

use std::time::Duration;

use tower_layer::{Identity, Layer};

use crate::command::Command;
use crate::error::Error;
use crate::layers::cache::request::RequestCacheLayer;
use crate::layers::circuit_breaker::{CircuitBreaker, CircuitBreakerLayer};
use crate::layers::fallback::{FallbackError, FallbackLayer, FromCause};
use crate::layers::limit::semaphore::{Semaphore, SemaphoreLayer};
use crate::layers::thread_pool::offload::ThreadPoolLayer;
use crate::layers::thread_pool::pool::ThreadPool;
use crate::layers::timeout::{Timeout, TimeoutLayer};
use crate::protocol::{CloneService, Plain};

/// The service of a [`StandardLayer`] that has no request cache and no fallback.
pub type Standard<S, P = Plain> = CircuitBreaker<Semaphore<Timeout<S, P>, P>, P>;

/// The standard order in one line: request cache, fallback, breaker, semaphore, timeout, thread pool.
///
/// The middle three are always there, and the others are added by name. It is made of those same layers,
/// so for any other option or order, stack them yourself.
///
/// ```
/// use std::time::Duration;
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Registry, StandardLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let users = Registry::new().command("users");
/// let service = ServiceBuilder::new()
///     .layer(StandardLayer::new(&users, 32, Duration::from_millis(200)).fallback(|_| async { Ok("guest") }))
///     .service_fn(|_id: u32| async { Err::<&str, _>("down") });
///
/// assert_eq!(service.oneshot(7).await.unwrap(), "guest");
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct StandardLayer<P = Plain, C = Identity, F = Identity, T = Identity> {
    command: Command<P>,
    request_cache: C,
    fallback: F,
    always: (CircuitBreakerLayer<P>, SemaphoreLayer<P>, TimeoutLayer<P>),
    thread_pool: T,
}

impl<P> StandardLayer<P> {
    /// A breaker, a limit of `limit` calls at once, and a timeout.
    ///
    /// # Panics
    ///
    /// If `limit` or `timeout` is zero.
    #[must_use]
    #[track_caller]
    pub fn new(command: &Command<P>, limit: usize, timeout: Duration) -> Self {
        Self::with(command, SemaphoreLayer::new(command, limit), TimeoutLayer::new(command, timeout))
    }

    /// The same, with a limit and a timeout that come from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command, SemaphoreLayer::from_settings(command), TimeoutLayer::from_settings(command))
    }

    fn with(command: &Command<P>, semaphore: SemaphoreLayer<P>, timeout: TimeoutLayer<P>) -> Self {
        Self {
            command: command.clone(),
            request_cache: Identity::new(),
            fallback: Identity::new(),
            always: (CircuitBreakerLayer::new(command), semaphore, timeout),
            thread_pool: Identity::new(),
        }
    }
}

impl<P, C, F, T> StandardLayer<P, C, F, T> {
    /// Adds a [`RequestCacheLayer`] with this key.
    #[must_use]
    pub fn request_cache<G, Request, K>(self, key: G) -> StandardLayer<P, RequestCacheLayer<G, K, P>, F, T>
    where
        G: Fn(&Request) -> Option<K> + Clone,
        K: std::hash::Hash + Eq + Clone + Send + Sync + 'static,
    {
        let Self { command, fallback, always, thread_pool, .. } = self;
        StandardLayer { request_cache: RequestCacheLayer::new(&command, key), command, fallback, always, thread_pool }
    }

    /// Adds a [`FallbackLayer`] with this async function of the cause.
    #[must_use]
    pub fn fallback<G, Fut, R>(self, respond: G) -> StandardLayer<P, C, FallbackLayer<FromCause<G>, P>, T>
    where
        G: FnOnce(Error) -> Fut + Clone,
        Fut: Future<Output = Result<R, FallbackError>>,
    {
        let Self { command, request_cache, always, thread_pool, .. } = self;
        StandardLayer { fallback: FallbackLayer::new(&command, respond), command, request_cache, always, thread_pool }
    }

    /// Adds a [`ThreadPoolLayer`] on this pool.
    #[must_use]
    pub fn thread_pool(self, pool: &ThreadPool) -> StandardLayer<P, C, F, ThreadPoolLayer<P>> {
        let Self { command, request_cache, fallback, always, .. } = self;
        StandardLayer { thread_pool: ThreadPoolLayer::new(&command, pool), command, request_cache, fallback, always }
    }

    /// Sets the breaker's options, as in `.breaker(|breaker| breaker.min_calls(10))`.
    #[must_use]
    pub fn breaker(mut self, configure: impl FnOnce(CircuitBreakerLayer<P>) -> CircuitBreakerLayer<P>) -> Self {
        self.always.0 = configure(self.always.0);
        self
    }

    /// Sets the semaphore's options, as in `.semaphore(|semaphore| semaphore.max_streams(500))`.
    #[must_use]
    pub fn semaphore(mut self, configure: impl FnOnce(SemaphoreLayer<P>) -> SemaphoreLayer<P>) -> Self {
        self.always.1 = configure(self.always.1);
        self
    }

    /// Sets the timeout's options, as in `.timeout(|timeout| timeout.body_idle(limit))`.
    #[must_use]
    pub fn timeout(mut self, configure: impl FnOnce(TimeoutLayer<P>) -> TimeoutLayer<P>) -> Self {
        self.always.2 = configure(self.always.2);
        self
    }
}

impl<P, C, G, T> StandardLayer<P, C, FallbackLayer<G, P>, T> {
    /// Sets the fallback's [option of this name](FallbackLayer::answer_unsafe_methods).
    #[must_use]
    pub fn answer_unsafe_methods(mut self, answer: bool) -> Self {
        self.fallback = self.fallback.answer_unsafe_methods(answer);
        self
    }
}

impl<S: CloneService, P: Clone, C, F, T> Layer<S> for StandardLayer<P, C, F, T>
where
    T: Layer<S, Service: CloneService>,
    F: Layer<Standard<T::Service, P>>,
    C: Layer<F::Service>,
{
    type Service = C::Service;

    fn layer(&self, inner: S) -> Self::Service {
        self.request_cache.layer(self.fallback.layer(self.always.layer(self.thread_pool.layer(inner))))
    }
}
