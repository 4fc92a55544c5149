//! Responses that go on after their head.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::WebSocketUpgrade;
use axum::response::Sse;
use axum::response::sse::Event;
use axum::routing::get;
use futures::{SinkExt, StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep};
use tokio_tungstenite::tungstenite::Message;
use tower::ServiceExt;
use tower_hystrix::http::{BodyTimeout, by_url};
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{CacheLayer, CircuitBreakerLayer, Outcome, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer};

use crate::support::http_server::{TestServer, VERSIONS, feeds, next_chunk, text};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn open_streams_count_against_max_streams_until_they_end_or_are_dropped() {
    for version in VERSIONS {
        let (api, (handler, mut feeds)) = (Registry::new().http_server("api"), feeds());
        let layer = StandardLayer::new(&api, 1, LONG).semaphore(|semaphore| semaphore.max_streams(2));
        let site = TestServer::serve(version, Router::new().route("/", handler.layer(layer))).await;
        let (first, second) = (site.get("/").await, site.get("/").await);
        let (first_feed, _second_feed) = (feeds.recv().await.unwrap(), feeds.recv().await.unwrap());
        assert_eq!(site.status("/").await, 503);

        first_feed.send("all");
        drop(first_feed);
        assert_eq!(text(first).await, "all");
        let third = site.get("/").await;
        assert_eq!((third.status().as_u16(), site.status("/").await.as_u16()), (200, 503));

        drop(second);
        until_in_flight(&api, 1).await;
        assert_eq!(site.get("/").await.status(), 200);
        drop(third);
        assert_settles(&api, &[(Outcome::Success, 4), (Outcome::SemaphoreFull, 2)]).await;
    }
}

#[tokio::test]
async fn stream_cut_short_by_the_service_is_a_failure() {
    for version in VERSIONS {
        let (api, (handler, mut feeds)) = (Registry::new().http_server("api"), feeds());
        let handler =
            handler.layer::<_, Infallible>(SemaphoreLayer::new(&api, 2)).layer(CircuitBreakerLayer::new(&api));
        let site = TestServer::serve(version, Router::new().route("/", handler)).await;
        let (mut response, feed) = (site.get("/").await, feeds.recv().await.unwrap());
        feed.send("half");
        assert_eq!(next_chunk(&mut response).await, "half");
        feed.fail();
        assert!(response.collect().await.is_err());
        assert_settles(&api, &[(Outcome::Failure, 1)]).await;
    }
}

#[tokio::test]
async fn body_that_falls_short_of_its_length_or_panics_is_a_failure() {
    let api = Registry::new().http_server("api");
    let chunks = || stream::iter([Ok::<_, Infallible>("12345")]);
    let sized =
        |length: &'static str| get(move || async move { ([("content-length", length)], Body::from_stream(chunks())) });
    let panics =
        get(move || async move { Body::from_stream(chunks().inspect(|_| std::panic::resume_unwind(Box::new(())))) });
    let app = Router::new().route("/short", sized("9")).route("/exact", sized("5")).route("/panics", panics);
    let site = TestServer::serve(VERSIONS[0], app.layer(StandardLayer::new(&api, 4, LONG))).await;

    assert_eq!(text(site.get("/exact").await).await, "12345");
    for path in ["/short", "/panics"] {
        if let Ok(response) = crate::support::http_server::client(site.version).request(site.get_request(path)).await {
            assert!(response.collect().await.is_err());
        }
    }
    assert_settles(&api, &[(Outcome::Success, 1), (Outcome::Failure, 2)]).await;
}

#[tokio::test]
async fn head_request_is_a_success_that_keeps_no_permit() {
    for version in VERSIONS {
        let (api, (endless, _feeds)) = (Registry::new().http_server("api"), feeds());
        let layer = StandardLayer::new(&api, 1, LONG);
        let app = Router::new()
            .route("/endless", endless.layer(layer.clone()))
            .route("/fixed", get(|| async { "12345" }).layer(layer));
        let site = TestServer::serve(version, app).await;

        assert_eq!(site.send(site.request("HEAD", "/endless", &[], Body::empty())).await.status(), 200);
        let fixed = site.send(site.request("HEAD", "/fixed", &[], Body::empty())).await;
        assert_eq!(fixed.headers()["content-length"], "5");
        assert_settles(&api, &[(Outcome::Success, 2)]).await;
    }
}

#[tokio::test]
async fn server_sent_events_outlive_the_timeout_and_pass_the_cache() {
    for version in VERSIONS {
        let api = Registry::new().http_server("api");
        let events = get(|| async {
            Sse::new(stream::iter(0..).then(|n: u32| async move {
                sleep(SHORT * 2).await;
                Ok::<_, Infallible>(Event::default().data(n.to_string()))
            }))
        });
        let stack = (CacheLayer::new(&api, LONG, by_url).assume_public(), StandardLayer::new(&api, 1, SHORT * 5));
        let site = TestServer::serve(version, Router::new().route("/", events.layer(stack))).await;

        let mut response = site.get("/").await;
        for n in 0..4 {
            assert_eq!(next_chunk(&mut response).await, format!("data: {n}\n\n"));
        }
        assert_eq!(api.snapshot().streams, 1);
        drop(response);
        assert_settles(&api, &[(Outcome::Success, 1)]).await;
    }
}

#[tokio::test]
async fn websocket_upgrades_through_the_layers_and_then_holds_no_permit() {
    let registry = Registry::new();
    let (api, pool) = (registry.http_server("api"), registry.thread_pool("api").build().unwrap());
    let echo = get(|upgrade: WebSocketUpgrade| async {
        upgrade.on_upgrade(|mut socket| async move {
            while let Some(Ok(message)) = socket.recv().await {
                drop(socket.send(message).await);
            }
        })
    });
    let stack =
        (CacheLayer::new(&api, LONG, by_url).assume_public(), StandardLayer::new(&api, 1, LONG).thread_pool(&pool));
    let site = TestServer::serve(VERSIONS[0], Router::new().route("/", echo.layer(stack))).await;

    let connect = || tokio_tungstenite::connect_async(format!("ws://{}/", site.address));
    for (mut socket, _) in [connect().await.unwrap(), connect().await.unwrap()] {
        socket.send(Message::text("ping")).await.unwrap();
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("ping"));
    }
    assert_settles(&api, &[(Outcome::Success, 2)]).await;
}

/// A chunk after each of these gaps, then silence, under limits of 2 s idle and 10 s in all.
async fn limited(
    gaps: &'static [u64],
    is_chained: bool,
) -> (tower_hystrix::Command<tower_hystrix::http::HttpServer>, Body) {
    let api = Registry::new().http_server("api");
    let handler = get(move || async move {
        let chunks = stream::iter(gaps).then(|gap| async {
            if *gap > 0 {
                sleep(Duration::from_secs(*gap)).await;
            }
            Ok::<_, Infallible>("chunk")
        });
        Body::from_stream(chunks.chain(stream::pending()))
    });
    let (semaphore, timeout) =
        (SemaphoreLayer::new(&api, 1), TimeoutLayer::new(&api, LONG).body_idle(SECOND * 2).body_total(SECOND * 10));
    let app = Router::new().route("/", handler);
    let app = if is_chained { app.layer(timeout).layer(semaphore) } else { app.layer((semaphore, timeout)) };
    (api, app.oneshot(Request::new(Body::empty())).await.unwrap().into_body())
}

#[tokio::test(start_paused = true)]
async fn idle_or_overlong_body_is_cut_and_counts_as_a_timeout() {
    for is_chained in [false, true] {
        for (gaps, cut_after) in [(&[1, 1][..], 4), (&[1; 30], 10)] {
            let ((api, body), started) = (limited(gaps, is_chained).await, Instant::now());
            let error = body.collect().await.unwrap_err().into_inner();
            assert_eq!(started.elapsed().as_secs(), cut_after);
            assert!(
                std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source())
                    .any(<dyn std::error::Error>::is::<BodyTimeout>)
            );
            assert_counts(&api, &[(Outcome::Timeout, 1)]);
            assert_idle(&api);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slow_reader_passes_no_idle_limit_and_is_blamed_for_the_total() {
    for is_chained in [false, true] {
        let (api, mut body) = limited(&[0; 30], is_chained).await;
        for _ in 0..4 {
            assert!(body.frame().await.unwrap().is_ok());
            sleep(SECOND * 3).await;
        }
        assert!(body.frame().await.unwrap().is_err());
        assert_counts(&api, &[(Outcome::Cancelled, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn reader_that_never_reads_loses_its_place_at_the_total_limit() {
    for is_chained in [false, true] {
        let (api, _unread) = limited(&[0; 30], is_chained).await;
        sleep(SECOND * 9).await;
        assert_eq!(api.snapshot().streams, 1);
        sleep(SECOND * 2).await;
        assert_counts(&api, &[(Outcome::Cancelled, 1)]);
        assert_idle(&api);
    }
}

#[tokio::test]
async fn body_is_send_and_sync_and_wrapping_it_changes_nothing() {
    fn shareable<T: Send + Sync + Unpin>(value: T) -> T {
        value
    }
    use http_body::Body as _;
    use tower_hystrix::http::Body as Own;
    let body = shareable(Own::new(Own::new(Body::from("hello"))));
    assert_eq!(body.size_hint().exact(), Some(5));
    assert_eq!(body.collect().await.unwrap().to_bytes(), "hello");
    assert!(Own::new(Body::empty()).is_end_stream());
}
