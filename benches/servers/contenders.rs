//! The servers that are compared. Their handlers do no work, which is the worst case for a layer.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::error_handling::HandleErrorLayer;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use seatbelt::breaker::Breaker;
use seatbelt::timeout::Timeout;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tokio::net::TcpListener;
use tonic::Status;
use tonic::transport::Server;
use tonic::transport::server::{Router as GrpcRouter, TcpIncoming};
use tower::layer::util::Identity;
use tower::{Layer, ServiceBuilder};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_hystrix::{CircuitBreakerLayer, RateLimitLayer, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer};
use tower_resilience::{bulkhead, circuitbreaker, timelimiter};

const LIMIT: usize = 1_000;
const TIMEOUT: Duration = Duration::from_secs(10);
const RATE: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Get,
    /// The handler suspends once, so a timeout needs its timer.
    GetThatWaits,
    /// The handler reads a body of 1 KiB.
    Post,
    /// Each client address has a quota.
    RateLimited,
    Unary,
}

pub const LOADS: [(Load, &str); 5] = [
    (Load::Get, "axum, GET"),
    (Load::GetThatWaits, "axum, GET that waits"),
    (Load::Post, "axum, POST"),
    (Load::RateLimited, "axum, rate limit"),
    (Load::Unary, "tonic, unary"),
];

/// Runs a server on a listener.
pub type Serve = Box<dyn FnOnce(TcpListener) -> BoxFuture<'static, ()>>;

/// The first is the bare server.
pub fn contenders(load: Load) -> Vec<(&'static str, Serve)> {
    let waits = async || {
        tokio::task::yield_now().await;
        "hello"
    };
    let routes = match load {
        Load::Get => guarded(&get(async || "hello")),
        Load::GetThatWaits => guarded(&get(waits)),
        Load::Post => guarded(&post(async |_: Bytes| "hello")),
        Load::RateLimited => rate_limited(&get(async || "hello")),
        Load::Unary => return unary().into_iter().map(|(name, router)| (name, serve_tonic(router))).collect(),
    };
    routes.into_iter().map(|(name, route)| (name, serve_axum(route))).collect()
}

fn serve_axum(route: MethodRouter) -> Serve {
    // Without `with_state`, axum would apply the layers again for each request.
    let app = Router::new().route("/", route).with_state(()).into_make_service_with_connect_info::<SocketAddr>();
    Box::new(|listener| axum::serve(listener, app).into_future().map(|end| end.expect("a server")).boxed())
}

fn serve_tonic(router: GrpcRouter) -> Serve {
    Box::new(|listener| {
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        router.serve_with_incoming(incoming).map(|end| end.expect("a server")).boxed()
    })
}

fn guarded(route: &MethodRouter) -> Vec<(&'static str, MethodRouter)> {
    type Out = Result<Response, std::convert::Infallible>;
    async fn unavailable<E>(_: E) -> StatusCode {
        StatusCode::SERVICE_UNAVAILABLE
    }
    let rejection = || StatusCode::SERVICE_UNAVAILABLE.into_response();

    let tower = ServiceBuilder::new().load_shed().concurrency_limit(LIMIT).timeout(TIMEOUT);
    let context = ResilienceContext::<Request, Out>::new(tick::Clock::new_tokio());
    let seatbelt = (
        Breaker::layer("breaker", &context)
            .recovery_with(|out: &Out, _| match out {
                Ok(response) if !response.status().is_server_error() => RecoveryInfo::never(),
                _ => RecoveryInfo::retry(),
            })
            .rejected_input(move |_, _| Ok(rejection())),
        Timeout::layer("timeout", &context).timeout(TIMEOUT).timeout_output(move |_| Ok(rejection())),
    );
    // seatbelt's layers are not `Clone`, which axum asks for.
    let seatbelt = std::sync::Arc::new(seatbelt);
    let seatbelt = tower::layer::layer_fn(move |inner: axum::routing::Route| seatbelt.layer(inner));
    let resilience = (
        circuitbreaker::CircuitBreakerLayer::builder().build().expect("valid"),
        bulkhead::BulkheadLayer::builder().max_concurrent_calls(LIMIT).reject_when_full().build().expect("valid"),
        timelimiter::TimeLimiterLayer::builder().timeout_duration(TIMEOUT).cancel_running_future(true).build(),
    );

    let command = || Registry::new().http_server("route");
    let standard = || StandardLayer::new(&command(), LIMIT, TIMEOUT);
    let own = command();
    let separate = (CircuitBreakerLayer::new(&own), SemaphoreLayer::new(&own, LIMIT), TimeoutLayer::new(&own, TIMEOUT));
    vec![
        ("no layer", route.clone()),
        ("a layer that does nothing", route.clone().layer(Identity::new())),
        ("tower: limit, timeout", route.clone().layer((HandleErrorLayer::new(unavailable), tower))),
        ("seatbelt: breaker, timeout", route.clone().layer(seatbelt)),
        (
            "tower-resilience: breaker, limit, timeout",
            route.clone().layer((HandleErrorLayer::new(unavailable), resilience)),
        ),
        ("StandardLayer", route.clone().layer(standard())),
        ("StandardLayer with a fallback", route.clone().layer(standard().fallback(|_| async { Ok("sorry") }))),
        ("its three layers, stacked by hand", route.clone().layer(separate)),
    ]
}

fn rate_limited(route: &MethodRouter) -> Vec<(&'static str, MethodRouter)> {
    let governor = GovernorConfigBuilder::default().per_nanosecond(1_000).burst_size(RATE).finish().expect("a rate");
    let limit = RateLimitLayer::new(&Registry::new().http_server("route"), RATE as usize, Duration::from_secs(1))
        .per_key(|request: &Request| Some(request.extensions().get::<ConnectInfo<SocketAddr>>()?.ip()));
    vec![
        ("no layer", route.clone()),
        ("a layer that does nothing", route.clone().layer(Identity::new())),
        ("tower_governor", route.clone().layer(GovernorLayer::new(governor))),
        ("RateLimitLayer", route.clone().layer(limit)),
    ]
}

fn unary() -> Vec<(&'static str, GrpcRouter)> {
    let (_reporter, health) = tonic_health::server::health_reporter();
    let standard = || StandardLayer::new(&Registry::new().grpc_server("service"), LIMIT, TIMEOUT);
    let covered = standard().fallback(|_| async { Ok(Status::unavailable("sorry")) });
    vec![
        ("no layer", Server::builder().add_service(health.clone())),
        ("a layer that does nothing", Server::builder().add_service(Identity::new().layer(health.clone()))),
        ("StandardLayer", Server::builder().add_service(standard().layer(health.clone()))),
        ("StandardLayer with a fallback", Server::builder().add_service(covered.layer(health))),
    ]
}
