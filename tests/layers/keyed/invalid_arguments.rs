//! A key whose closure gives a layer an invalid argument.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::timeout::TimeoutLayer as TowerTimeout;
use tower::util::MapErrLayer;
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_hystrix::Outcome::{CircuitOpen, Success};
use tower_hystrix::grpc::GrpcClient;
use tower_hystrix::settings::SettingsError;
use tower_hystrix::testing::{Mock, Reply, assert_counts};
use tower_hystrix::{
    CircuitBreakerLayer, CircuitState, Command, Error, ErrorKind, KeyedLayer, Registry, SemaphoreLayer, StandardLayer,
};

use crate::support::http_server::{TestServer, VERSIONS, text};
use crate::support::log::Log;

const CAUSE: &str = "`semaphore.limit` expects a whole number from 1 to 4294967295, but got 0";

/// The key is the limit.
fn limit(command: &Command, key: Option<&str>) -> SemaphoreLayer {
    SemaphoreLayer::new(command, key.map_or(1, |key| key.parse().unwrap()))
}

fn mock() -> Mock<u32, ()> {
    Mock::new(Reply::ok(()))
}

const KEY: fn(&u32) -> Option<u32> = |key| Some(*key);

#[tokio::test]
async fn call_gets_the_cause_and_harms_neither_other_keys_nor_the_command_around_it() {
    let (registry, mock, log) = (Registry::new(), mock(), Log::capture());
    let keyed = KeyedLayer::new(&registry, "api", KEY, |command, key| limit(&command, key)).layer(mock.clone());
    let error = keyed.clone().oneshot(0).await.unwrap_err();
    assert_eq!(error.to_string(), format!("layers could not be built: command \"api:0\": {CAUSE}"));
    assert_eq!((error.kind(), error.command()), (ErrorKind::CircuitOpen, "api:0"));
    assert!(error.downcast_ref::<SettingsError>().is_some());

    let outer = registry.command("outer");
    let service = CircuitBreakerLayer::new(&outer).layer(keyed);
    for _ in 0..30 {
        service.clone().oneshot(0).await.unwrap_err();
    }
    service.oneshot(1).await.unwrap();
    assert_eq!((mock.calls(), outer.circuit().state()), (1, CircuitState::Closed));
    assert_counts(&registry.command("api:0"), &[(CircuitOpen, 31)]);
    assert_eq!(log.lines_with(CAUSE).len(), 1);
}

#[tokio::test]
async fn key_works_as_soon_as_its_data_is_corrected() {
    let (registry, row) = (Registry::new(), Arc::new(AtomicUsize::new(1)));
    let read = row.clone();
    let keyed = KeyedLayer::new(&registry, "api", KEY, move |command: Command, _| {
        let limit = read.load(Relaxed);
        SemaphoreLayer::new(&command.window(Duration::from_secs(1 + limit as u64)), limit)
    });
    row.store(0, Relaxed);
    keyed.layer(mock()).oneshot(7).await.unwrap_err();
    row.store(4, Relaxed);
    keyed.layer(mock()).oneshot(7).await.unwrap();
    let snapshot = registry.command("api:7").snapshot();
    assert_eq!((snapshot.limit, snapshot.window.as_secs()), (Some(4), 5));
}

#[test]
#[should_panic(expected = "semaphore.limit")]
fn invalid_constant_panics_at_the_start() {
    _ = KeyedLayer::new(&Registry::new(), "api", KEY, |command: Command, _| SemaphoreLayer::new(&command, 0));
}

#[tokio::test]
async fn stack_that_boxes_its_errors_returns_the_cause_boxed() {
    let stack = |command, key: Option<&str>| (TowerTimeout::new(Duration::from_hours(1)), limit(&command, key));
    let service = KeyedLayer::new(&Registry::new(), "api", KEY, stack).layer(mock());
    let error: BoxError = tokio::spawn(async move { service.oneshot(0).await }).await.unwrap().unwrap_err();
    assert!(error.is::<Error>() && error.to_string().ends_with(CAUSE), "{error}");
}

#[tokio::test]
async fn stack_that_cannot_return_the_cause_leaves_the_key_to_the_shared_stack() {
    let registry = Registry::new();
    let stack = |command, key: Option<&str>| (MapErrLayer::new(|_: Error| 0_u8), limit(&command, key));
    KeyedLayer::new(&registry, "api", KEY, stack).layer(mock()).oneshot(0).await.unwrap();
    assert_counts(&registry.command("api"), &[(Success, 1)]);
    assert_counts(&registry.command("api:0"), &[]);
}

#[tokio::test]
async fn route_answers_503_without_the_cause_and_the_others_go_on() {
    let per_route = KeyedLayer::per_route(&Registry::new(), "api", |command, route| {
        StandardLayer::new(&command, usize::from(route != Some("/bad")), Duration::from_hours(1))
    });
    let app = Router::new().route("/bad", get("bad")).route("/good", get("good")).layer(per_route);
    for version in VERSIONS {
        let server = TestServer::serve(version, app.clone()).await;
        for (path, expected) in [("/bad", (503, "Service Unavailable")), ("/good", (200, "good"))] {
            let response = server.get(path).await;
            assert_eq!((response.status().as_u16(), &*text(response).await), expected);
        }
    }
}

#[tokio::test]
async fn route_behind_axums_middleware_answers_503_too() {
    let pass = |request: axum::extract::Request, next: axum::middleware::Next| next.run(request);
    let per_route = KeyedLayer::per_route(&Registry::new(), "api", move |command, route| {
        (axum::middleware::from_fn(pass), SemaphoreLayer::new(&command, usize::from(route.is_none())))
    });
    let app = Router::new().route("/", get("bad")).layer(per_route);
    assert_eq!(app.oneshot(http::Request::new(String::new())).await.unwrap().status(), 503);
}

#[tokio::test]
async fn grpc_client_gets_unavailable_with_the_cause_as_its_source() {
    let per_method = KeyedLayer::per_method(&Registry::new(), "api", |command: Command<GrpcClient>, method| {
        SemaphoreLayer::new(&command, usize::from(method.is_none()))
    });
    let server = service_fn(|_| ready(Ok::<_, Infallible>(tonic::Status::ok("").into_http::<tonic::body::Body>())));
    let status = HealthClient::new(per_method.layer(server)).check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert!(std::error::Error::source(&status).unwrap().to_string().ends_with(CAUSE), "{status}");
}

#[tokio::test]
async fn corrected_data_may_give_an_option_from_another_line() {
    let (registry, row) = (Registry::new(), Arc::new(AtomicUsize::new(1)));
    let read = row.clone();
    let keyed = KeyedLayer::new(&registry, "api", KEY, move |command: Command, _| match read.load(Relaxed) {
        limit @ ..10 => SemaphoreLayer::new(&command.group("free"), limit),
        limit => SemaphoreLayer::new(&command.group("paid"), limit),
    });
    row.store(0, Relaxed);
    keyed.layer(mock()).oneshot(7).await.unwrap_err();
    row.store(50, Relaxed);
    keyed.layer(mock()).oneshot(7).await.unwrap();
    assert_eq!(registry.command("api:7").snapshot().group.as_deref(), Some("paid"));
}

#[tokio::test]
async fn closure_never_replaces_an_option_that_other_code_gave() {
    let registry = Registry::new();
    registry.command("api:7").group("chosen");
    let stack = |command: Command, _: Option<&str>| SemaphoreLayer::new(&command.group("other"), 1);
    let keyed = KeyedLayer::new(&registry, "api", KEY, stack);
    for _ in 0..2 {
        let error = keyed.layer(mock()).oneshot(7).await.unwrap_err();
        assert!(error.to_string().contains("the group cannot be set"), "{error}");
    }
}
