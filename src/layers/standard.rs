//! The usual layers, in the standard order, as one layer.

use std::time::Duration;

use tower::Service;
use tower_layer::{Identity, Layer};

use crate::call::{Admitted, Call, Guarded, Inner, Policy};
use crate::command::Command;
use crate::command::circuit::BreakerArgs;
use crate::error::Error;
use crate::layers::cache::request::RequestCacheLayer;
use crate::layers::circuit_breaker::{self, CircuitBreakerLayer};
use crate::layers::fallback::{
    Accepts, Covered, FallbackArgs, FallbackError, FallbackLayer, FallbackStep, FromCause, Prepare,
};
use crate::layers::limit::priority::Priority;
use crate::layers::limit::semaphore::{LimitArgs, Next, SemaphoreLayer, SemaphoreStep};
use crate::layers::thread_pool::offload::ThreadPoolLayer;
use crate::layers::thread_pool::pool::ThreadPool;
use crate::layers::timeout::{TimeoutArgs, TimeoutLayer, TimeoutStep};
use crate::protocol::{CloneService, Plain, Protocol, Receive};
use crate::runtime::clock::Tick;

/// The service of a [`StandardLayer`] that has no request cache and no fallback.
pub type Standard<S, P = Plain> = Guarded<StandardLayer<P>, S>;

/// The usual layers in one, outermost first: request cache, fallback, breaker, semaphore, timeout and thread pool.
///
/// The breaker, the semaphore and the timeout are always there, and a method adds each of the others. The result acts
/// like those layers stacked by hand. It is faster, because all but the cache and the pool are one service.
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
    /// This is the breaker's handle, so a call that meets a second breaker becomes a nested call.
    command: Command<P>,
    request_cache: C,
    fallback: F,
    args: Args,
    thread_pool: T,
}

/// The arguments of the layers that make up one service.
#[derive(Clone, Copy, Debug)]
struct Args {
    fallback: FallbackArgs,
    breaker: BreakerArgs,
    semaphore: LimitArgs,
    timeout: TimeoutArgs,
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
        Self::with(command, SemaphoreLayer::new(command, limit).args, TimeoutLayer::new(command, timeout).args)
    }

    /// Like [`new`](Self::new), but the limit and the timeout come from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command, SemaphoreLayer::from_settings(command).args, TimeoutLayer::from_settings(command).args)
    }

    fn with(command: &Command<P>, semaphore: LimitArgs, timeout: TimeoutArgs) -> Self {
        let CircuitBreakerLayer { command, args: breaker } = CircuitBreakerLayer::new(command);
        Self::of(command, Identity::new(), Args { fallback: FallbackArgs::default(), breaker, semaphore, timeout })
    }
}

impl<P, F> StandardLayer<P, Identity, F> {
    fn of(command: Command<P>, fallback: F, args: Args) -> Self {
        Self { command, request_cache: Identity::new(), fallback, args, thread_pool: Identity::new() }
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
        let Self { command, fallback, args, thread_pool, .. } = self;
        StandardLayer { request_cache: RequestCacheLayer::new(&command, key), command, fallback, args, thread_pool }
    }

    /// Adds a [`FallbackLayer`] with this async function of the cause.
    #[must_use]
    pub fn fallback<G, Fut, R>(self, respond: G) -> StandardLayer<P, C, FromCause<G>, T>
    where
        G: FnOnce(Error) -> Fut + Clone,
        Fut: Future<Output = Result<R, FallbackError>>,
    {
        let Self { command, request_cache, args, thread_pool, .. } = self;
        StandardLayer {
            fallback: FallbackLayer::new(&command, respond).fallback,
            command,
            request_cache,
            args,
            thread_pool,
        }
    }

    /// Adds a [`ThreadPoolLayer`] on this pool.
    #[must_use]
    pub fn thread_pool(self, pool: &ThreadPool) -> StandardLayer<P, C, F, ThreadPoolLayer<P>> {
        let Self { command, request_cache, fallback, args, .. } = self;
        StandardLayer { thread_pool: ThreadPoolLayer::new(&command, pool), command, request_cache, fallback, args }
    }

    /// Sets the breaker's options, as in `.breaker(|breaker| breaker.min_calls(10))`.
    ///
    /// # Panics
    ///
    /// If `configure` returns a layer of another command.
    #[must_use]
    #[track_caller]
    pub fn breaker(mut self, configure: impl FnOnce(CircuitBreakerLayer<P>) -> CircuitBreakerLayer<P>) -> Self {
        let layer = configure(CircuitBreakerLayer { command: self.command.clone(), args: self.args.breaker });
        self.check_command(&layer.command);
        self.args.breaker = layer.args;
        self
    }

    /// Sets the semaphore's options, as in `.semaphore(|semaphore| semaphore.max_streams(500))`.
    ///
    /// # Panics
    ///
    /// If `configure` returns a layer of another command.
    #[must_use]
    #[track_caller]
    pub fn semaphore(mut self, configure: impl FnOnce(SemaphoreLayer<P>) -> SemaphoreLayer<P>) -> Self {
        let layer = configure(SemaphoreLayer::with(self.command.clone(), self.args.semaphore));
        self.check_command(&layer.command);
        self.args.semaphore = layer.args;
        self
    }

    /// Sets the timeout's options, as in `.timeout(|timeout| timeout.body_idle(limit))`.
    ///
    /// # Panics
    ///
    /// If `configure` returns a layer of another command.
    #[must_use]
    #[track_caller]
    pub fn timeout(mut self, configure: impl FnOnce(TimeoutLayer<P>) -> TimeoutLayer<P>) -> Self {
        let layer = configure(TimeoutLayer { command: self.command.clone(), args: self.args.timeout });
        self.check_command(&layer.command);
        self.args.timeout = layer.args;
        self
    }

    #[track_caller]
    fn check_command(&self, other: &Command<P>) {
        let (own, other) = (&self.command.state, &other.state);
        assert!(own.key() == other.key(), "the `StandardLayer` of {own:?} cannot use a layer of the command {other:?}");
    }
}

impl<P, C, G, T> StandardLayer<P, C, FromCause<G>, T> {
    /// Sets the fallback's [option of this name](FallbackLayer::answer_unsafe_methods).
    #[must_use]
    pub fn answer_unsafe_methods(mut self, answer: bool) -> Self {
        self.args.fallback.answers_unsafe_methods = answer;
        self
    }
}

impl<S: CloneService, P: Clone, C, F: Clone, T> Layer<S> for StandardLayer<P, C, F, T>
where
    T: Layer<S, Service: CloneService>,
    C: Layer<Guarded<StandardLayer<P, Identity, F>, T::Service>>,
{
    type Service = C::Service;

    fn layer(&self, inner: S) -> Self::Service {
        let middle = StandardLayer::of(self.command.clone(), self.fallback.clone(), self.args);
        self.request_cache.layer(Guarded::new(middle, self.thread_pool.layer(inner)))
    }
}

/// The step of the breaker, the semaphore and the timeout.
type StandardStep<F, S, Request> = Admitted<SemaphoreStep<TimeoutStep<F>, TimeoutArgs, S, Request>>;

impl Args {
    #[inline]
    fn start<S: Service<Request> + Clone, Request, P: Receive<Request>>(
        &self,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> StandardStep<Inner<S, Request, P>, S, Request> {
        circuit_breaker::admit(&self.breaker, call, || {
            self.semaphore.start::<_, _, _, P>(self.timeout, Priority::Normal, inner, request, call)
        })
    }
}

impl<S, Request, P> Policy<S, Request> for StandardLayer<P>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = StandardStep<Inner<S, Request, P>, S, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        self.args.start(inner, request, call)
    }
}

impl<S, Request, P, G> Policy<S, Request> for StandardLayer<P, Identity, FromCause<G>>
where
    S: Service<Request> + Clone,
    FromCause<G>: Prepare<Request>,
    P: Accepts<FromCause<G>, S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Covered<
        StandardStep<Inner<S, Request, P>, S, Request>,
        <FromCause<G> as Prepare<Request>>::Prepared,
        Result<P::Response, P::Error>,
    >;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let start = |request| self.args.start(inner, request, call);
        FallbackStep::start::<P, _, _>(&self.fallback, self.args.fallback, request, call, start)
    }
}

impl<S: Service<Request> + Clone, Request, P: Receive<Request>> Next<S, Request, P> for TimeoutArgs {
    type Step = TimeoutStep<Inner<S, Request, P>>;

    #[inline]
    fn start(self, since: Tick, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        Self::start(&self, since, inner, request, call)
    }
}
