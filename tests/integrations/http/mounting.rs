//! Where the layers mount, and what may stand between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn};
use axum::routing::{MethodRouter, get, post};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tower::{Layer, ServiceBuilder};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::trace::TraceLayer;
use tower_hystrix::http::{HttpServer, by_url};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::Gate;
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, CircuitState, Command, FallbackLayer, Outcome, Registry, RequestCacheLayer,
    RequestContextLayer, SemaphoreLayer, StandardLayer, ThreadPoolLayer, TimeoutLayer,
};

use crate::support::http_server::{TestServer, VERSIONS, statuses, text};
use crate::support::wait::{LONG, SHORT, assert_settles};

/// `/a` and `/b` under one stack, mounted in each of axum's ways, with and without state.
fn mount(way: usize, command: &Command<HttpServer>, handler: MethodRouter<u8>) -> Router {
    let layer = StandardLayer::new(command, 5, LONG);
    let routes = |handler: MethodRouter<u8>| Router::new().route("/a", handler.clone()).route("/b", handler);
    match way {
        0 => routes(handler).layer(layer).with_state(7),
        1 => routes(handler).route_layer(layer).with_state(7),
        2 => routes(handler.layer(layer)).with_state(7),
        3 => routes(handler).with_state(7).layer(layer),
        4 => routes(handler).with_state(7).route_layer(layer),
        _ => {
            let handler = handler.with_state(7).layer(layer);
            Router::new().route("/a", handler.clone()).route("/b", handler)
        }
    }
}

#[tokio::test]
async fn limit_holds_across_routes_and_connections_however_it_is_mounted() {
    for (way, version) in (0..6).zip(VERSIONS.into_iter().cycle()) {
        let (command, gate) = (Registry::new().http_server("api"), Gate::new());
        let held = gate.clone();
        let site =
            TestServer::serve(version, mount(way, &command, get(|_: State<u8>| async move { held.pass().await })))
                .await;

        let mut calls: FuturesUnordered<_> = (0..50).map(|n| site.status(["/a", "/b"][n % 2])).collect();
        assert_eq!(calls.by_ref().take(45).collect::<Vec<_>>().await, [StatusCode::SERVICE_UNAVAILABLE; 45]);
        gate.open();
        assert_eq!(calls.collect::<Vec<_>>().await, [StatusCode::OK; 5]);
        assert_settles(&command, &[(Outcome::Success, 5), (Outcome::SemaphoreFull, 45)]).await;
    }
}

#[tokio::test]
async fn breaker_opens_across_routes_and_connections_however_it_is_mounted() {
    for (way, version) in (0..6).zip(VERSIONS.into_iter().cycle()) {
        let command = Registry::new().http_server("api").window(LONG * 10);
        let site = TestServer::serve(version, mount(way, &command, get(|| async { StatusCode::BAD_GATEWAY }))).await;
        for n in 0..20 {
            assert_eq!(site.status(["/a", "/b"][n % 2]).await, StatusCode::BAD_GATEWAY);
        }
        assert_eq!(command.circuit().state(), CircuitState::Open);
    }
}

#[tokio::test]
async fn full_stack_mounts_with_no_glue_and_a_layer_switches_off() {
    for version in VERSIONS {
        let registry = Registry::new();
        let (api, pool) = (registry.http_server("api"), registry.thread_pool("api").build().unwrap());
        let stack = ServiceBuilder::new()
            .layer(RequestContextLayer::new())
            .layer(RequestCacheLayer::new(&api, by_url))
            .layer(FallbackLayer::value(&api, "spare"))
            .layer(CacheLayer::new(&api, LONG, by_url).assume_public())
            .layer(CircuitBreakerLayer::new(&api))
            .layer(SemaphoreLayer::new(&api, 4))
            .layer(TimeoutLayer::new(&api, LONG))
            .layer(ThreadPoolLayer::new(&api, &pool));
        let site = TestServer::serve(version, statuses().layer(stack)).await;

        assert_eq!(text(site.get("/200").await).await, "from the handler: 200");
        assert_eq!(text(site.get("/200").await).await, "from the handler: 200");
        assert_eq!(text(site.get("/500").await).await, "spare");
        registry.source("operator").set(Scope::command("api"), Setting::FallbackEnabled, false).unwrap();
        assert_eq!(site.status("/500").await, 500);
        assert_settles(&api, &[(Outcome::Success, 1), (Outcome::CacheHit, 1), (Outcome::Failure, 2)]).await;
    }
}

#[tokio::test]
async fn other_middleware_between_the_layers_changes_no_count() {
    for (is_chained, version) in
        [false, true].into_iter().flat_map(|chained| VERSIONS.map(|version| (chained, version)))
    {
        let api = Registry::new().http_server("api");
        let passes = Arc::new(AtomicUsize::new(0));
        let counter = passes.clone();
        let counting = from_fn(move |request: Request, next: Next| {
            counter.fetch_add(1, SeqCst);
            next.run(request)
        });
        let pick = |request: &Request| if request.uri().path() == "/hang" { SHORT } else { LONG };
        let (breaker, semaphore) = (CircuitBreakerLayer::new(&api), SemaphoreLayer::new(&api, 4));
        let timeout = TimeoutLayer::per_request(&api, pick);
        let app = statuses()
            .route("/long", get(|| async { "compress me ".repeat(1_000) }))
            .route("/panic", get(|| async { std::panic::resume_unwind(Box::new("on purpose")) as () }));
        let app = if is_chained {
            let app = app.layer(timeout).layer(CatchPanicLayer::new()).layer(counting).layer(semaphore);
            app.layer(CompressionLayer::new()).layer(TraceLayer::new_for_http()).layer(breaker)
        } else {
            let outer = ServiceBuilder::new().layer(breaker).layer(TraceLayer::new_for_http());
            let outer = outer.layer(CompressionLayer::new()).layer(semaphore);
            app.layer(outer.layer(counting).layer(CatchPanicLayer::new()).layer(timeout))
        };
        let site = TestServer::serve(version, app).await;

        let compressed = site.get_with("/long", &[("accept-encoding", "gzip")]).await;
        assert_eq!(compressed.headers()["content-encoding"], "gzip");
        assert!(compressed.collect().await.unwrap().to_bytes().len() < 1_000);
        for (path, status) in [("/404", 404), ("/500", 500), ("/panic", 500), ("/hang", 504)] {
            assert_eq!(site.status(path).await, status);
        }
        let expected = [(Outcome::Success, 1), (Outcome::BadRequest, 1), (Outcome::Failure, 2), (Outcome::Timeout, 1)];
        assert_settles(&api, &expected).await;
        assert_eq!(passes.load(SeqCst), 5);
    }
}

#[tokio::test]
async fn layers_wrap_a_whole_router_on_bare_hyper() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api");
        let app = statuses().route("/echo", post(|body: Bytes| async { body }));
        let service = TowerToHyperService::new(StandardLayer::new(&api, 4, LONG).layer(app));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = TestServer { address: listener.local_addr().unwrap(), version };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, service) =
                    (hyper_util::server::conn::auto::Builder::new(TokioExecutor::new()), service.clone());
                tokio::spawn(async move { server.serve_connection(TokioIo::new(stream), service).await });
            }
        });

        assert_eq!(text(site.send(site.request("POST", "/echo", &[], "hello".into())).await).await, "hello");
        assert_eq!(site.status("/503").await, 503);
        assert_settles(&api, &[(Outcome::Success, 1), (Outcome::Failure, 1)]).await;
    }
}

#[tokio::test]
async fn fixed_length_survives_the_layers() {
    let api = Registry::new().http_server("api");
    let site = TestServer::serve(VERSIONS[0], statuses().layer(StandardLayer::new(&api, 4, LONG))).await;
    assert_eq!(site.get("/200").await.headers()["content-length"], "21");
}
