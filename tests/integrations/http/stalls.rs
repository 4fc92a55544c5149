//! Bodies that stop coming, and readers that stop reading.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::http::{BodyTimeout, HttpClient};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{CircuitState, Command, Outcome, Registry, StandardLayer, TimeoutLayer};

use crate::support::http_server::{TestServer, VERSIONS, client, feeds, text};
use crate::support::wait::{LONG, assert_settles};

const SECOND: Duration = Duration::from_secs(1);
const SIZED: (&str, &str) = ("content-length", "1000");
const UNSIZED: (&str, &str) = ("content-type", "text/plain");

/// A head, this many bytes at one a second, and then silence.
fn stalling(header: (&'static str, &'static str), bytes: u64) -> Response<Body> {
    let chunks = stream::iter(0..bytes).then(|number| async move {
        if number > 0 {
            sleep(SECOND).await;
        }
        Ok::<_, Infallible>("x")
    });
    Response::builder().header(header.0, header.1).body(Body::from_stream(chunks.chain(stream::pending()))).unwrap()
}

async fn fetch(
    layer: &StandardLayer<HttpClient>,
    header: (&'static str, &'static str),
    bytes: u64,
) -> tower_hystrix::http::Body {
    let origin = service_fn(move |_| async move { Ok::<_, Infallible>(stalling(header, bytes)) });
    layer.layer(origin).oneshot(Request::new(Body::empty())).await.unwrap().into_body()
}

fn guarded(timeout: Duration) -> (Command<HttpClient>, StandardLayer<HttpClient>) {
    let api = Registry::new().http_client("api");
    let layer = StandardLayer::new(&api, 10, timeout);
    (api, layer)
}

#[tokio::test(start_paused = true)]
async fn client_waits_for_a_frame_as_long_as_its_head_warrants() {
    for (header, limit, idle, cut_after) in [
        (SIZED, SECOND / 10, None, Some(1)),
        (SIZED, SECOND * 5, None, Some(5)),
        (UNSIZED, SECOND, None, Some(60)),
        (UNSIZED, SECOND * 90, None, Some(90)),
        (("content-type", "Text/Event-Stream; charset=utf-8"), SECOND, None, None),
        (("content-type", "text/event-stream"), SECOND, Some(7), Some(7)),
        (SIZED, SECOND, Some(300), Some(300)),
    ] {
        let (api, layer) = guarded(limit);
        let layer =
            layer.timeout(|timeout| idle.into_iter().fold(timeout, |layer, idle| layer.body_idle(SECOND * idle)));
        let (body, started) = (fetch(&layer, header, 1).await, Instant::now());
        let error = timeout(SECOND * 3_600, body.collect()).await.ok().map(Result::unwrap_err);
        assert_eq!(error.is_some().then(|| started.elapsed().as_secs()), cut_after, "{header:?}");
        assert!(error.is_none_or(|error| error.is::<BodyTimeout>() && error.to_string().contains("body_idle")));
        assert_counts(&api, &[(if cut_after.is_some() { Outcome::Timeout } else { Outcome::Success }, 1)]);
        assert_idle(&api);
    }
}

#[tokio::test(start_paused = true)]
async fn servers_own_body_has_no_limit() {
    let api = Registry::new().http_server("api");
    let route =
        TimeoutLayer::new(&api, SECOND).layer(service_fn(|_| async { Ok::<_, Infallible>(stalling(SIZED, 1)) }));
    let response = route.oneshot(Request::new(Body::empty())).await.unwrap();
    timeout(SECOND * 3_600, response.collect()).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn reader_who_gives_up_on_a_known_length_is_a_timeout_only_after_an_abnormal_wait() {
    for (header, bytes, gives_up, outcome) in [
        (SIZED, 1, 8_000, Outcome::Timeout),
        (SIZED, 1, 50, Outcome::Cancelled),
        (SIZED, 100, 30_050, Outcome::Cancelled),
        (UNSIZED, 1, 8_000, Outcome::Success),
    ] {
        let (api, layer) = guarded(SECOND * 10);
        timeout(Duration::from_millis(gives_up), fetch(&layer, header, bytes).await.collect()).await.unwrap_err();
        assert_counts(&api, &[(outcome, 1)]);
    }
    let (api, layer) = guarded(SECOND);
    let unread = fetch(&layer, SIZED, 1).await;
    sleep(LONG).await;
    drop(unread);
    assert_counts(&api, &[(Outcome::Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn probe_of_known_length_that_outlasts_its_lease_passes_only_if_its_frames_come() {
    for (bytes, state) in [(1, CircuitState::HalfOpen), (100, CircuitState::Closed)] {
        let (api, layer) = guarded(LONG);
        api.circuit().trip();
        sleep(SECOND * 6).await;
        let _probe = tokio::spawn(fetch(&layer, SIZED, bytes).await.collect());
        sleep(SECOND * 6).await;
        let _next = fetch(&layer, SIZED, bytes).await;
        assert_eq!(api.circuit().state(), state);
    }
}

#[tokio::test]
async fn dependency_that_stalls_halfway_opens_the_circuit_and_is_called_again_once_well() {
    for version in VERSIONS {
        let app =
            Router::new().route("/stall", get(|| async { stalling(SIZED, 1) })).route("/", get(|| async { "ok" }));
        let (site, api) = (TestServer::serve(version, app).await, Registry::new().http_client("api"));
        let layer = StandardLayer::new(&api, 20, SECOND * 2).breaker(|breaker| breaker.open_for(SECOND / 5));
        let guarded = layer.layer(client(version));
        let call = |path| guarded.clone().oneshot(site.get_request(path));
        let stall =
            || async { assert!(call("/stall").await.unwrap().collect().await.unwrap_err().is::<BodyTimeout>()) };

        futures::future::join_all((0..20).map(|_| stall())).await;
        assert!(api.circuit().state().is_open());
        sleep(SECOND / 4).await;
        stall().await;
        assert!(api.circuit().state().is_open());
        sleep(SECOND / 4).await;
        assert_eq!(text(call("/").await.unwrap()).await, "ok");
        assert_eq!(api.circuit().state(), CircuitState::Closed);
        assert_settles(&api, &[(Outcome::Timeout, 21), (Outcome::Success, 1)]).await;
    }
}

#[tokio::test]
async fn idle_subscribers_take_no_room_from_others_even_behind_a_proxy() {
    for version in VERSIONS {
        let (registry, (events, _feeds)) = (Registry::new(), feeds());
        let (origin, front) = (registry.http_server("origin"), registry.http_server("front"));
        let app = Router::new().route("/events", events).route("/", get(|| async { "ok" }));
        let upstream = TestServer::serve(version, app.layer(StandardLayer::new(&origin, 10, LONG))).await;
        let forward = StandardLayer::new(&registry.http_client("upstream"), 10, LONG).layer(client(version));
        let proxy = Router::new().fallback(move |uri: http::Uri| forward.oneshot(upstream.get_request(uri.path())));
        let site = TestServer::serve(version, proxy.layer(StandardLayer::new(&front, 10, LONG))).await;

        let mut subscribers = Vec::new();
        for _ in 0..12 {
            subscribers.push(site.get("/events").await);
        }
        for _ in 0..25 {
            assert_eq!(site.status("/").await, 200);
        }
        for command in registry.snapshot().commands {
            assert_eq!((command.streams, command.permits, command.health.errors), (12, 0, 0), "{}", command.name);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_that_is_switched_off_cuts_no_body() {
    for header in [SIZED, UNSIZED] {
        let registry = Registry::new();
        registry.source("test").set(Scope::command("api"), Setting::TimeoutEnabled, false).unwrap();
        let body = fetch(&StandardLayer::new(&registry.http_client("api"), 10, SECOND), header, 1).await;
        let ended = timeout(SECOND * 3_600, body.collect()).await;
        assert!(ended.is_err(), "{header:?}: {ended:?}");
    }
}
