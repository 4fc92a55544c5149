//! Idle streams have been known to keep dead connections until they refuse new ones.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, Event, Registry};

use super::{FEED, STREAM, app, get, records, text, update};

const PATIENCE: Duration = Duration::from_secs(30);
/// So long that an update cannot be what makes a test pass.
const NEVER: Duration = Duration::from_hours(1);

async fn subscribe(listener: std::net::SocketAddr, uri: &str) -> TcpStream {
    let mut connection = TcpStream::connect(listener).await.unwrap();
    connection.write_all(format!("GET {uri} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).await.unwrap();
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains(r#""name":"users""#) {
        let read = timeout(PATIENCE, connection.read_buf(&mut received)).await;
        assert!(matches!(read, Ok(Ok(1..))), "no record in {:?}", String::from_utf8_lossy(&received));
    }
    connection
}

#[tokio::test]
async fn subscribers_that_leave_an_idle_stream_are_freed_and_the_next_gets_a_record_at_once() {
    let registry = Registry::new();
    let _ = registry.command("users");
    let dashboard = Dashboard::new(&registry).period(NEVER).max_subscribers(1);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app(&dashboard)).into_future());

    for uri in [STREAM, FEED].repeat(50) {
        let connection = subscribe(address, uri).await;
        assert_eq!(dashboard.subscribers(), 1);
        drop(connection);
        let left = Instant::now();
        while dashboard.subscribers() > 0 {
            assert!(left.elapsed() < PATIENCE, "a subscriber to {uri} was not freed");
            sleep(Duration::from_millis(1)).await;
        }
    }
}

#[tokio::test]
async fn closing_lets_a_graceful_shutdown_finish() {
    let registry = Registry::new();
    let _ = registry.command("users");
    let dashboard = Dashboard::new(&registry).period(NEVER);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (signal, signalled) = tokio::sync::oneshot::channel::<()>();
    let server = axum::serve(listener, app(&dashboard)).with_graceful_shutdown(signalled.map(drop));
    let server = tokio::spawn(server.into_future());
    let _watching = (subscribe(address, STREAM).await, subscribe(address, FEED).await);

    signal.send(()).unwrap();
    dashboard.close();

    timeout(PATIENCE, server).await.expect("the streams held the server up").unwrap().unwrap();
    assert_eq!(dashboard.subscribers(), 0);
    assert_eq!(text(get(&app(&dashboard), STREAM).await).await, "the dashboard has been closed\n");
}

#[tokio::test]
async fn subscriber_over_the_cap_is_told_why_and_admitted_once_another_leaves() {
    let app = app(&Dashboard::new(&Registry::new()).max_subscribers(2));
    let (first, _second) = (get(&app, STREAM).await, get(&app, FEED).await);

    let refused = get(&app, STREAM).await;
    assert_eq!(refused.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(text(refused).await, "the dashboard is at its limit of 2 subscribers\n");
    assert_eq!(get(&app, "/hystrix").await.status(), StatusCode::OK);

    drop(first);
    assert_eq!(get(&app, STREAM).await.status(), StatusCode::OK);
}

#[tokio::test(start_paused = true)]
async fn empty_registry_is_pinged_at_once_and_then_each_period() {
    let mut stream = get(&app(&Dashboard::new(&Registry::new()).period(Duration::from_secs(3))), STREAM).await;
    let began = Instant::now();
    for seconds in [0, 3, 6] {
        assert_eq!(update(&mut stream).await, "ping: \n\n");
        assert_eq!(began.elapsed(), Duration::from_secs(seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn subscribers_that_never_read_hold_up_no_call_and_queue_nothing() {
    let registry = Registry::new();
    let service = CircuitBreakerLayer::new(&registry.command("users")).layer(Mock::new(Reply::ok(())));
    let (mut stream, mut events) = (get(&app(&Dashboard::new(&registry)), STREAM).await, registry.events());
    assert_eq!(records(&mut stream).await[0]["rollingCountSuccess"], 0);

    sleep(Duration::from_mins(10)).await;
    for _ in 0..5_000 {
        service.clone().oneshot(()).now_or_never().expect("a call had to wait").unwrap();
    }

    assert_eq!(records(&mut stream).await[0]["rollingCountSuccess"], 5_000);
    assert!(stream.body_mut().frame().now_or_never().is_none(), "missed updates were queued");
    assert_eq!(events.next().await, Some(Event::Lagged(5_000 - 1_024)));
}

#[test]
#[should_panic(expected = "`period` must be from 1 ms to an hour, but is 0ns")]
fn period_of_zero_is_refused() {
    let _ = Dashboard::new(&Registry::new()).period(Duration::ZERO);
}

#[test]
#[should_panic(expected = "`max_subscribers` must be above zero")]
fn cap_of_zero_is_refused() {
    let _ = Dashboard::new(&Registry::new()).max_subscribers(0);
}
