//! Stacks that are put together at run time.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt};
use tower_hystrix::settings::{Scope, Setting, SettingsError, Value};
use tower_hystrix::testing::{FaultLayer, Mock, Reply};
use tower_hystrix::{
    Action, AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, Command, Error, FallbackLayer, HedgeLayer, Priority,
    RateLimitLayer, Registry, RequestCacheLayer, RetryLayer, SemaphoreLayer, SpanLayer, ThreadPool, ThreadPoolLayer,
    TimeoutLayer, Verdict,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Span,
    RequestCache,
    Fallback,
    Cache,
    Retry,
    Hedge,
    Breaker,
    RateLimit,
    Adaptive,
    Semaphore,
    Timeout,
    Pool,
    Fault,
}

impl Kind {
    /// Outermost first, in the order that the manual advises.
    pub const ALL: [Self; 13] = {
        use Kind::*;
        [
            Span,
            RequestCache,
            Fallback,
            Cache,
            Retry,
            Hedge,
            Breaker,
            RateLimit,
            Adaptive,
            Semaphore,
            Timeout,
            Pool,
            Fault,
        ]
    };
}

/// Layers that are stacked with nothing in between are what users build.
pub const UNBOXED: [[Kind; 4]; 3] = [
    [Kind::Fallback, Kind::Breaker, Kind::Semaphore, Kind::Timeout],
    [Kind::Timeout, Kind::Semaphore, Kind::Breaker, Kind::Fallback],
    [Kind::Cache, Kind::Retry, Kind::Hedge, Kind::Breaker],
];

/// Layers whose inner work can outlive its caller.
const DETACHING: [Kind; 3] = [Kind::Pool, Kind::Cache, Kind::RequestCache];

/// A request carries the reply that the mock is to give it.
#[derive(Clone, Debug)]
pub struct Request {
    pub key: Option<u32>,
    pub reply: Reply<Answer, Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// From the service, for the request with this key.
    Real(Option<u32>),
    Fallback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Broken,
    NotFound,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Trouble {}

/// How the service ends a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Answer,
    Fail,
    NotFound,
    Panic,
}

impl Request {
    pub fn new(key: Option<u32>, ending: Ending) -> Self {
        let reply = match ending {
            Ending::Answer => Reply::ok(Answer::Real(key)),
            Ending::Fail => Reply::err(Trouble::Broken),
            Ending::NotFound => Reply::err(Trouble::NotFound),
            Ending::Panic => Reply::panic(),
        };
        Self { key, reply }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { reply: self.reply.after(delay), ..self }
    }
}

/// Runs in every callback that a user can give, with the callback's name.
pub type Meddle = fn(&'static str);

#[derive(Clone)]
struct Key(u32, Meddle);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1("hash");
        self.0.hash(state);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.1("eq");
        self.0 == other.0
    }
}

impl Eq for Key {}

pub type Boxed = BoxCloneSyncService<Request, Answer, Error>;

/// Layers of one command around a mock. They have no arguments, so that settings decide everything.
pub struct Stack {
    pub kinds: Vec<Kind>,
    pub command: Command,
    pub pool: ThreadPool,
    pub mock: Mock<Request, Answer, Trouble>,
    pub service: Boxed,
    registry: Registry,
}

impl Stack {
    /// For paused time.
    pub fn inline(kinds: &[Kind]) -> Self {
        let registry = Registry::new();
        Self::new(&registry, "db", &registry.thread_pool("db").inline().build().unwrap(), kinds, |_| {})
    }

    pub fn new(registry: &Registry, name: &str, pool: &ThreadPool, kinds: &[Kind], meddle: Meddle) -> Self {
        let command = registry
            .command(name)
            .classify_errors(move |trouble: &Trouble| {
                meddle("classify_errors");
                if *trouble == Trouble::NotFound { Verdict::BadRequest } else { Verdict::Failure }
            })
            .classify_answers(move |_: &Answer| {
                meddle("classify_answers");
                Verdict::Success
            });
        let mock = Mock::with_error_type(move |request: &Request| {
            meddle("call");
            request.reply.clone()
        });
        let service = wrap(kinds, mock.clone(), &command, pool, meddle);
        Self { kinds: kinds.to_vec(), command, pool: pool.clone(), mock, service, registry: registry.clone() }
    }

    pub fn try_set(&self, setting: Setting, value: impl Into<Value>) -> Result<(), SettingsError> {
        let is_of_pool = setting.name().starts_with("pool.");
        let scope = if is_of_pool { Scope::pool(self.pool.name()) } else { Scope::command(self.command.name()) };
        self.registry.source("test").set(scope, setting, value)
    }

    pub fn set(&self, setting: Setting, value: impl Into<Value>) {
        self.try_set(setting, value).unwrap();
    }

    pub fn call(&self, request: Request) -> impl Future<Output = Result<Answer, Error>> + use<> {
        self.service.clone().oneshot(request)
    }

    /// Whether the stack has one of the `outer` layers somewhere around one of the `inner`.
    fn nests(&self, outer: &[Kind], inner: &[Kind]) -> bool {
        self.kinds.iter().skip_while(|kind| !outer.contains(kind)).skip(1).any(|kind| inner.contains(kind))
    }

    /// Whether one of these limits bounds the calls in the mock.
    pub fn is_bounded_by(&self, limits: &[Kind]) -> bool {
        // A hedge makes two attempts under one permit, and detached work can outlive its own.
        let holds = |limit: &Kind| {
            self.kinds.contains(limit) && !self.nests(&[*limit], &DETACHING) && !self.nests(&[*limit], &[Kind::Hedge])
        };
        limits.iter().any(holds)
    }

    /// Each call has one outcome, and so has each retry and each hedge.
    #[track_caller]
    pub fn assert_balance(&self, calls: u64) {
        let counts = self.command.snapshot().lifetime;
        let attempts = calls + counts[Action::Retried] + counts[Action::Hedged];
        assert_eq!(counts.calls(), attempts, "{calls} calls through {:?} counted as {counts:?}", self.kinds);
    }
}

/// Puts a box around each layer, except within the runs of `UNBOXED`.
fn wrap<S>(kinds: &[Kind], inner: S, command: &Command, pool: &ThreadPool, meddle: Meddle) -> Boxed
where
    S: Service<Request, Response = Answer, Error: Into<BoxError> + Send, Future: Send> + Clone + Send + Sync + 'static,
{
    let key = move |request: &Request| {
        meddle("key");
        request.key.map(|key| Key(key, meddle))
    };
    let copy = move |request: &Request| {
        meddle("copy");
        Some(request.clone())
    };
    let rank = move |_: &Request| {
        meddle("priority");
        Priority::Normal
    };
    let fallback = || {
        let respond = move |_, ()| async move {
            meddle("fallback");
            Ok(Answer::Fallback)
        };
        FallbackLayer::with_request(command, move |_: &Request| meddle("keep"), respond)
    };
    let retry = || {
        RetryLayer::new(command).copy_with(copy).only_if(move |_| {
            meddle("only_if");
            true
        })
    };
    let timeout = || {
        TimeoutLayer::per_request(command, move |_: &Request| {
            meddle("per_request");
            Duration::from_secs(1)
        })
    };
    let offload = || {
        let restore = move |(): &(), job: &mut dyn FnMut()| {
            meddle("restore");
            job();
        };
        ThreadPoolLayer::new(command, pool).carry(move || meddle("capture"), restore)
    };
    let cache = || CacheLayer::from_settings(command, key);
    let hedge = || HedgeLayer::new(command).copy_with(copy);
    let breaker = || CircuitBreakerLayer::new(command);
    let semaphore = || SemaphoreLayer::from_settings(command).priority(rank);

    let run = UNBOXED.iter().position(|run| kinds.ends_with(run));
    let service = match (run, kinds.last().expect("a stack has a layer")) {
        (Some(0), _) => Boxed::new((fallback(), breaker(), semaphore(), timeout()).layer(inner)),
        (Some(1), _) => Boxed::new((timeout(), semaphore(), breaker(), fallback()).layer(inner)),
        (Some(_), _) => Boxed::new((cache(), retry(), hedge(), breaker()).layer(inner)),
        (_, Kind::Span) => Boxed::new(SpanLayer::new(command).layer(inner)),
        (_, Kind::RequestCache) => Boxed::new(RequestCacheLayer::new(command, key).layer(inner)),
        (_, Kind::Fallback) => Boxed::new(fallback().layer(inner)),
        (_, Kind::Cache) => Boxed::new(cache().layer(inner)),
        (_, Kind::Retry) => Boxed::new(retry().layer(inner)),
        (_, Kind::Hedge) => Boxed::new(hedge().layer(inner)),
        (_, Kind::Breaker) => Boxed::new(breaker().layer(inner)),
        (_, Kind::RateLimit) => Boxed::new(RateLimitLayer::from_settings(command).priority(rank).layer(inner)),
        (_, Kind::Adaptive) => Boxed::new(AdaptiveLimitLayer::new(command).priority(rank).layer(inner)),
        (_, Kind::Semaphore) => Boxed::new(semaphore().layer(inner)),
        (_, Kind::Timeout) => Boxed::new(timeout().layer(inner)),
        (_, Kind::Pool) => Boxed::new(offload().layer(inner)),
        (_, Kind::Fault) => Boxed::new(FaultLayer::new(command).seed(7).layer(inner)),
    };
    match &kinds[..kinds.len() - run.map_or(1, |run| UNBOXED[run].len())] {
        [] => service,
        outer => wrap(outer, service, command, pool, meddle),
    }
}

/// The seed is fixed, unless `PROPTEST_RNG_SEED` gives one.
pub fn config() -> Config {
    let given = Config::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(7) } else { given.rng_seed };
    Config { rng_seed, failure_persistence: None, ..given }
}

pub fn on_paused_time(history: impl Future<Output = ()>) {
    // Jitter must repeat, or a failing history could be neither shrunk nor replayed.
    fastrand::seed(7);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(history);
}
