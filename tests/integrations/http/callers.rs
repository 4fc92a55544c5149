//! Nothing that a remote caller does can open the circuit of a healthy service.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::routing::{get, post};
use futures::stream;
use http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_hystrix::http::HttpServer;
use tower_hystrix::testing::{Gate, assert_counts};
use tower_hystrix::{CircuitState, Command, Outcome, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer};

use crate::support::http_server::{Feed, TestServer, VERSIONS, client, statuses, text};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

/// A stack whose circuit opens on the first error.
fn touchy(timeout: Duration) -> (Command<HttpServer>, StandardLayer<HttpServer>) {
    let api = Registry::new().http_server("api");
    let layer =
        StandardLayer::new(&api, 100, timeout).breaker(|breaker| breaker.consecutive_failures(1).open_for(LONG));
    (api, layer)
}

/// Answers 500 if the upload breaks, as a careless handler does.
async fn careless(body: Body) -> Result<Bytes, StatusCode> {
    axum::body::to_bytes(body, 1 << 20).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

#[tokio::test]
async fn callers_who_hang_up_are_cancelled_and_none_is_lost() {
    for version in VERSIONS {
        let ((api, layer), gate) = (touchy(LONG), Gate::new());
        let held = gate.clone();
        let site =
            TestServer::serve(version, Router::new().route("/", get(|| async move { held.pass().await })).layer(layer))
                .await;
        let mut calls: Vec<_> = (0..100).map(|_| tokio::spawn(site.status("/"))).collect();
        until_in_flight(&api, 100).await;

        calls.drain(..40).for_each(|call| call.abort());
        until_in_flight(&api, 60).await;
        gate.open();
        for call in calls {
            assert_eq!(call.await.unwrap(), 200);
        }
        assert_settles(&api, &[(Outcome::Success, 60), (Outcome::Cancelled, 40)]).await;
        assert_eq!(api.circuit().state(), CircuitState::Closed);
    }
}

#[tokio::test]
async fn trickled_upload_times_out_without_harming_health() {
    for version in VERSIONS {
        let (api, layer) = touchy(SHORT);
        let site = TestServer::serve(version, Router::new().route("/", post(careless)).layer(layer)).await;
        let (feed, body) = Feed::new();
        feed.send("a little");
        assert_eq!(site.send(site.request("POST", "/", &[], body)).await.status(), 504);
        assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;
        assert_eq!(api.circuit().state(), CircuitState::Closed);
    }
}

#[tokio::test]
async fn malformed_upload_does_not_harm_health_even_if_the_handler_says_500() {
    let (api, layer) = touchy(LONG);
    let site = TestServer::serve(VERSIONS[0], Router::new().route("/", post(careless)).layer(layer)).await;
    let mut stream = TcpStream::connect(site.address).await.unwrap();
    stream.write_all(b"POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\nnot a size\r\n").await.unwrap();
    let mut line = [0; 12];
    stream.read_exact(&mut line).await.unwrap();
    assert_eq!(&line, b"HTTP/1.1 500");
    assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;
}

/// An upload that takes this long, to a handler that reads it, works for a while and answers with a status.
async fn upload(layer: StandardLayer<HttpServer>, takes: Duration, works: Duration, status: StatusCode) -> StatusCode {
    let handler = post(move |_: Bytes| async move {
        sleep(works).await;
        status
    });
    let body = Body::from_stream(stream::once(async move {
        sleep(takes).await;
        Ok::<_, Infallible>("all of it")
    }));
    let app = Router::new().route("/", handler).layer(layer);
    app.oneshot(Request::post("/").body(body).unwrap()).await.unwrap().status()
}

#[tokio::test(start_paused = true)]
async fn upload_excuses_only_what_it_caused() {
    let second = Duration::from_secs(1);
    for (takes, works, status, outcome) in [
        (9, 2, StatusCode::OK, Outcome::Cancelled),
        (1, 60, StatusCode::OK, Outcome::Timeout),
        (9, 0, StatusCode::INTERNAL_SERVER_ERROR, Outcome::Failure),
    ] {
        let (api, layer) = touchy(second * 10);
        assert!(upload(layer, second * takes, second * works, status).await.is_server_error());
        assert_counts(&api, &[(outcome, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_upload_is_not_a_slow_call() {
    let second = Duration::from_secs(1);
    for (takes, works, state) in [(5, 0, CircuitState::Closed), (0, 5, CircuitState::Open)] {
        let (api, layer) = touchy(LONG);
        let layer = layer.breaker(|breaker| breaker.min_calls(1).slow_calls(second, 50));
        assert_eq!(upload(layer, second * takes, second * works, StatusCode::OK).await, 200);
        assert_eq!(api.circuit().state(), state);
    }
}

#[tokio::test]
async fn trickled_upload_through_a_proxy_does_not_harm_the_upstream() {
    let upstream = TestServer::serve(VERSIONS[0], Router::new().route("/", post(careless))).await;
    let ((api, layer), backend) = (touchy(LONG), Registry::new().http_client("backend"));
    let forward = TimeoutLayer::new(&backend, SHORT * 20).layer(client(upstream.version));
    let proxy = post(move |body: Body| forward.oneshot(upstream.request("POST", "/", &[], body)));
    let site = TestServer::serve(VERSIONS[0], Router::new().route("/", proxy).layer(layer)).await;

    let (_feed, body) = Feed::new();
    assert_eq!(site.send(site.request("POST", "/", &[], body)).await.status(), 504);
    assert_settles(&backend, &[(Outcome::Cancelled, 1)]).await;
    assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;
}

#[tokio::test]
async fn caller_who_stops_reading_loses_its_place_and_harms_nothing() {
    for version in VERSIONS {
        let (api, layer) = touchy(LONG);
        let chunk = Bytes::from(vec![0; 1 << 16]);
        let endless = get(|| async { Body::from_stream(stream::repeat(Ok::<_, Infallible>(chunk))) });
        let stack = (layer, TimeoutLayer::new(&api, LONG).body_idle(SHORT).body_total(SHORT * 10));
        let site = TestServer::serve(version, Router::new().route("/", endless.layer(stack))).await;

        let unread = site.get("/").await;
        assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;
        assert_eq!((unread.status(), api.circuit().state()), (StatusCode::OK, CircuitState::Closed));
    }
}

#[tokio::test]
async fn deadline_header_means_nothing_to_an_http_server() {
    let (api, layer) = touchy(SHORT);
    let site = TestServer::serve(VERSIONS[1], statuses().layer(layer)).await;
    assert_eq!(site.get_with("/hang", &[("grpc-timeout", "1n")]).await.status(), 504);
    assert_settles(&api, &[(Outcome::Timeout, 1)]).await;
}

#[tokio::test]
async fn watched_upload_arrives_whole_and_keeps_its_limit() {
    for version in VERSIONS {
        let (api, layer) = touchy(LONG);
        let echo = post(|body: Bytes| async { body }).layer(axum::extract::DefaultBodyLimit::max(8));
        let site = TestServer::serve(version, Router::new().route("/", echo).layer(layer)).await;
        assert_eq!(text(site.send(site.request("POST", "/", &[], "12345678".into())).await).await, "12345678");
        assert_eq!(site.send(site.request("POST", "/", &[], "123456789".into())).await.status(), 413);
        assert_settles(&api, &[(Outcome::Success, 1), (Outcome::BadRequest, 1)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_with_a_body_that_cannot_be_watched_is_an_error_only_while_no_other_call_succeeds() {
    let handler = tower::service_fn(async |request: http::Request<_>| {
        sleep(if request.uri() == "/hang" { LONG } else { SHORT / 5 }).await;
        Ok::<_, Infallible>(http::Response::new(String::new()))
    });
    let (api, layer) = touchy(SHORT);
    let post = |path| {
        let body = http_body_util::Limited::new(Body::from("all here"), 100);
        layer.layer(handler).oneshot(http::Request::post(path).body(body).unwrap())
    };
    tokio::try_join!(post("/hang"), post("/")).unwrap();
    assert_counts(&api, &[(Outcome::Cancelled, 1), (Outcome::Success, 1)]);
    post("/hang").await.unwrap();
    assert_counts(&api, &[(Outcome::Cancelled, 1), (Outcome::Success, 1), (Outcome::Timeout, 1)]);
}

#[tokio::test(start_paused = true)]
async fn source_that_gives_up_on_a_slow_reader_harms_neither_a_proxy_nor_its_upstream() {
    let minute = Duration::from_mins(1);
    for (reader_pauses, source_pauses, outcome) in
        [(minute, Duration::ZERO, Outcome::Cancelled), (SHORT * 100, minute, Outcome::Failure)]
    {
        let ((api, layer), backend) = (touchy(LONG), Registry::new().http_client("backend"));
        let upstream = tower::service_fn(move |_| async move {
            let cut = stream::once(async move {
                sleep(source_pauses).await;
                Err::<Bytes, _>(std::io::Error::other("the connection was reset"))
            });
            Ok::<_, Infallible>(http::Response::new(Body::from_stream(cut)))
        });
        let proxy = (layer, TimeoutLayer::new(&backend, LONG)).layer(upstream);
        let response = proxy.oneshot(Request::new(Body::empty())).await.unwrap();
        sleep(reader_pauses).await;
        http_body_util::BodyExt::collect(response).await.unwrap_err();
        assert_counts(&backend, &[(outcome, 1)]);
        assert_counts(&api, &[(outcome, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_upload_does_not_harm_health_after_a_wait_in_the_queue() {
    let millis = Duration::from_millis;
    for is_standard in [false, true] {
        let api = Registry::new().http_server("api");
        let queue = |semaphore: SemaphoreLayer<_>| semaphore.queue(1, LONG);
        let app = Router::new().route("/", post(move |_: Bytes| sleep(millis(250))));
        let app = if is_standard {
            app.layer(StandardLayer::new(&api, 1, millis(300)).semaphore(queue))
        } else {
            app.layer((queue(SemaphoreLayer::new(&api, 1)), TimeoutLayer::new(&api, millis(300))))
        };
        let app = app.with_state(());
        let send = |body| app.clone().oneshot(Request::post("/").body(body).unwrap());
        // It waits 250 ms for a permit, and then its upload takes two thirds of the timeout.
        let slow = Body::from_stream(stream::once(async move {
            sleep(millis(200)).await;
            Ok::<_, Infallible>("late")
        }));
        let (first, second) = tokio::join!(send(Body::empty()), send(slow));
        assert_eq!([first.unwrap().status(), second.unwrap().status()], [200, 504]);
        assert_eq!(api.snapshot().lifetime[Outcome::Cancelled], 1, "standard: {is_standard}");
    }
}
