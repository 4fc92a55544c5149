//! Which features each interface has. They are macros because the layers' bounds cannot be named outside the crate.

use std::future::ready;
use std::time::Duration;

use axum::body::Body as AxumBody;
use futures::StreamExt;
use tonic::body::Body as TonicBody;
use tower::Layer;
use tower::layer::util::Identity;
use tower_hystrix::grpc::{GrpcClient, GrpcServer};
use tower_hystrix::{
    AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, Command, FallbackLayer, HedgeLayer, KeyedLayer,
    RateLimitLayer, Registry, RequestCacheLayer, RequestContextLayer, RetryLayer, SemaphoreLayer, SpanLayer,
    StandardLayer, ThreadPoolLayer, TimeoutLayer,
};

use crate::cell::Case::{Failure, Hit, Miss, Open, RequestHit, Retried, Success, Uncounted};
use crate::cell::{self, Cell, Conduct, KEYS, MAX_TASKS};
use crate::plain::{self, Plain, echo};
use crate::traffic::{Kind, METHODS, Traffic};
use crate::wire::Wire;

const HOUR: Duration = Duration::from_hours(1);
const LIMIT: usize = 1_000;

fn standard<P>(command: &Command<P>) -> StandardLayer<P> {
    StandardLayer::new(command, LIMIT, HOUR)
}

fn watched<P>(registry: &Registry, command: &Command<P>) -> StandardLayer<P> {
    tokio::spawn(registry.events().for_each(|_| ready(())));
    standard(command)
}

fn rate_limit<P>(command: &Command<P>) -> RateLimitLayer<P> {
    RateLimitLayer::new(command, u32::MAX as usize, Duration::from_secs(1))
}

fn pool<P>(registry: &Registry, command: &Command<P>) -> ThreadPoolLayer<P> {
    ThreadPoolLayer::new(command, &registry.thread_pool("bench").threads(8).queue(LIMIT).build().expect("valid"))
}

/// Ties the protocol of a keyed layer to that of a command.
fn standard_like<P>(_: &Command<P>) -> fn(Command<P>, Option<&str>) -> StandardLayer<P> {
    |command, _| standard(&command)
}

/// A cell for each row. `$how` is the macro that makes calls through the row's layer.
macro_rules! cells {
    ($via:ident, $how:ident, |$registry:ident, $command:ident| $($feature:literal, $case:ident: $layer:expr;)*) => {
        vec![$(Cell::new($feature, $case, |$registry| {
            let $command = &$via.command($registry);
            $how!($via, $case, $layer)
        })),*]
    };
}

macro_rules! as_service {
    ($via:ident, $case:ident, $layer:expr) => {
        $via.calls($case, $layer.layer($via.service($case)))
    };
}

macro_rules! as_future {
    ($via:ident, $case:ident, $layer:expr) => {
        plain::guarded($case, $layer, |guard, conduct, id| guard.run(echo(conduct, id)))
    };
}

macro_rules! as_closure {
    ($via:ident, $case:ident, $layer:expr) => {
        plain::guarded($case, $layer, |guard, conduct, id| guard.run_with(move || echo(conduct, id)))
    };
}

/// The features that need nothing of a request.
macro_rules! any_call {
    ($via:ident, $once:ident, $repeated:ident) => {{
        let answer = $via.fallback();
        let fallback =
            |command: &_| FallbackLayer::new(command, move |_| ready(Ok(answer()))).answer_unsafe_methods(true);
        let mut cells = cells! { $via, $once, |registry, command|
            "span", Success: SpanLayer::new(command);
            "timeout", Success: TimeoutLayer::new(command, HOUR);
            "semaphore", Success: SemaphoreLayer::new(command, LIMIT);
            "adaptive limit", Success: AdaptiveLimitLayer::new(command);
            "rate limit", Success: rate_limit(command);
            "breaker", Success: CircuitBreakerLayer::new(command);
            "breaker, open", Open: CircuitBreakerLayer::new(command).open_for(HOUR);
            "fallback", Success: fallback(command);
            "fallback, used", Failure: fallback(command);
            "standard", Success: standard(command);
            "standard, watched", Success: watched(registry, command);
            "thread pool", Success: pool(registry, command);
        };
        cells.extend(cells! { $via, $repeated, |registry, command|
            "retry", Success: RetryLayer::new(command);
            "retry, used", Retried: RetryLayer::new(command);
            "hedge", Success: HedgeLayer::new(command).delay(HOUR);
        });
        cells
    }};
}

/// All the features of a service. `$caches` says whether a cache can answer its requests.
macro_rules! any_service {
    ($via:ident, $caches:expr) => {{
        let key = $via.key();
        let mut cells = vec![Cell::new("bare", Uncounted, |_| as_service!($via, Uncounted, Identity::new()))];
        cells.extend(any_call!($via, as_service, as_service));
        cells.extend(cells! { $via, as_service, |registry, command|
            "rate limit per key", Success: rate_limit(command).per_key(key);
            "standard per key", Success: KeyedLayer::new(registry, "keyed", key, standard_like(command));
            "standard, in context", Success: (RequestContextLayer::new(), standard(command));
            "request cache, miss", Miss: (RequestContextLayer::new(), RequestCacheLayer::new(command, key));
            "cache, miss", Miss: CacheLayer::new(command, HOUR, key).capacity(KEYS as usize / 2);
        });
        if $caches {
            cells.extend(cells! { $via, as_service, |registry, command|
                "cache, hit", Hit: CacheLayer::new(command, HOUR, key);
                "request cache, hit", RequestHit: RequestCacheLayer::new(command, key);
            });
        }
        cells
    }};
}

/// The same for HTTP or gRPC, with the keyed layer that the protocol has of its own.
macro_rules! any_wire {
    ($kind:ident, $is_server:literal, $command:expr, $bodies:expr, $keyed:path) => {{
        let via =
            Wire { traffic: Box::leak(Box::new(Traffic::new($kind, $is_server))), command: $command, bodies: $bodies };
        let mut cells = any_service!(via, !matches!($kind, Kind::Post | Kind::Upload));
        cells.extend(cells! { via, as_service, |registry, command|
            "standard per endpoint", Success: $keyed(registry, "keyed", standard_like(command));
        });
        cells
    }};
}

fn service(suspends: bool) -> Vec<Cell> {
    let via = Plain { suspends };
    let mut cells = any_service!(via, true);
    cells.extend([via.collapser("collapser, 4 keys", 4), via.collapser("collapser, 64 keys", 64)]);
    cells
}

fn guard() -> Vec<Cell> {
    let (via, conduct) = (Plain { suspends: false }, Conduct::new(Uncounted, false));
    let bare = |_: &_| cell::calls(Uncounted, move |id| async move { echo(conduct, id).await == Ok(id) });
    [Cell::new("bare", Uncounted, bare)].into_iter().chain(any_call!(via, as_future, as_closure)).collect()
}

fn http_server(kind: Kind) -> Vec<Cell> {
    any_wire!(
        kind,
        true,
        |registry| registry.http_server("bench"),
        (AxumBody::new, AxumBody::new),
        KeyedLayer::per_endpoint
    )
}

fn http_client(kind: Kind) -> Vec<Cell> {
    any_wire!(kind, false, |registry| registry.http_client("bench"), (AxumBody::new, |body| body), KeyedLayer::per_host)
}

fn grpc_server(kind: Kind) -> Vec<Cell> {
    fn command(registry: &Registry) -> Command<GrpcServer> {
        registry.grpc_server("bench")
    }
    any_wire!(kind, true, command, (TonicBody::new, TonicBody::new), KeyedLayer::per_method)
}

fn grpc_client(kind: Kind) -> Vec<Cell> {
    fn command(registry: &Registry) -> Command<GrpcClient> {
        let paths = |name| (0..METHODS).map(move |number| format!("/shop.Catalog/{name}{number}"));
        registry.grpc_client("bench").unary(paths("Get")).streaming(paths("List"))
    }
    any_wire!(kind, false, command, (TonicBody::new, TonicBody::new), KeyedLayer::per_method)
}

/// A column of the table. Its first cell is the bare service.
pub struct Column {
    pub interface: &'static str,
    pub variant: &'static str,
    /// If there are several, they run on two workers.
    pub tasks: u64,
    pub cells: fn() -> Vec<Cell>,
}

pub fn columns() -> Vec<Column> {
    let column = |interface, variant, cells| Column { interface, variant, tasks: 1, cells };
    vec![
        column("plain", "service", || service(false)),
        column("plain", "guard", guard),
        Column { tasks: MAX_TASKS, ..column("plain", "×64", || service(true)) },
        column("HTTP server", "GET", || http_server(Kind::Get)),
        column("HTTP server", "GET+", || http_server(Kind::Download)),
        column("HTTP server", "POST", || http_server(Kind::Post)),
        column("HTTP server", "POST+", || http_server(Kind::Upload)),
        column("HTTP client", "GET", || http_client(Kind::Get)),
        column("HTTP client", "GET+", || http_client(Kind::Download)),
        column("HTTP client", "POST", || http_client(Kind::Post)),
        column("HTTP client", "POST+", || http_client(Kind::Upload)),
        column("gRPC server", "unary", || grpc_server(Kind::Unary)),
        column("gRPC server", "stream+", || grpc_server(Kind::Stream)),
        column("gRPC client", "unary", || grpc_client(Kind::Unary)),
        column("gRPC client", "stream+", || grpc_client(Kind::Stream)),
    ]
}
