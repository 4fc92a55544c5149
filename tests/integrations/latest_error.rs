//! The latest error of HTTP and gRPC commands, and where its text must not go.

use std::convert::Infallible;
use std::fmt::Write;
use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::metrics::Received;
use tower_hystrix::{ErrorKind, Registry, RetryLayer, StandardLayer, TimeoutLayer, prometheus};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn route_gives_its_status_and_cause_to_the_snapshot_and_to_no_response_or_label() {
    let registry = Registry::new();
    let (route, db) = (registry.http_server("route").window(HOUR), registry.command("db"));
    let db = TimeoutLayer::new(&db, HOUR).layer(service_fn(|()| ready(Err::<(), _>("secret table"))));
    let handler = get(move || db.oneshot(())).layer(StandardLayer::new(&route, 8, HOUR));
    let app = Router::new().route("/", handler).route("/metrics", prometheus::handler(&registry));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    let (client, mut sent) = (reqwest::Client::builder().no_proxy().build().unwrap(), String::new());
    for path in ["/"; 21].into_iter().chain(["/metrics"]) {
        let response = client.get(format!("http://{address}{path}")).send().await.unwrap();
        write!(sent, "{:?}", response.headers()).unwrap();
        sent += &response.text().await.unwrap();
    }
    let error = route.snapshot().opening.unwrap().latest_error.unwrap();
    assert_eq!(&*error.text, r#"HTTP 500 Internal Server Error: command "db": failed: secret table"#);
    assert_eq!(error.caused_by.as_deref(), Some("db"));
    assert!(!sent.contains("secret"), "{sent}");
    assert!(sent.contains(r#"hystrix_callers_total{command="route",received="error"} 21"#), "{sent}");
    assert!(sent.contains(r#"hystrix_peak_active_calls{command="db"} 1"#), "{sent}");
}

#[tokio::test]
async fn grpc_status_is_given_with_its_message() {
    let users = Registry::new().grpc_client("users");
    let status = || tonic::Status::unavailable("no leader: 100% żółć").into_http::<Body>();
    let service = service_fn(|_: Request<Body>| ready(Ok::<_, Infallible>(status())));
    TimeoutLayer::new(&users, HOUR).layer(service).oneshot(Request::default()).await.unwrap();
    assert_eq!(users.snapshot().latest_error.unwrap().to_string(), "gRPC Unavailable: no leader: 100% żółć");
}

#[tokio::test]
async fn caller_whose_body_breaks_off_has_got_an_error() {
    let users = Registry::new().http_client("users");
    let broken = || Body::from_stream(futures::stream::iter([Ok("half"), Err("reset")]));
    let service = service_fn(|_: Request<Body>| ready(Ok::<_, Infallible>(Response::new(broken()))));
    let response = TimeoutLayer::new(&users, HOUR).layer(service).oneshot(Request::default()).await.unwrap();
    response.into_body().collect().await.unwrap_err();
    let snapshot = users.snapshot();
    assert_eq!(snapshot.lifetime_callers.iter().collect::<Vec<_>>(), [(Received::Error, 1)]);
    assert_eq!(snapshot.latest_error.unwrap().to_string(), "the response's body ended in an error");
}

#[tokio::test(start_paused = true)]
async fn timeout_that_cuts_a_retry_has_the_earlier_status_as_its_source() {
    let (users, was_called) = (Registry::new().http_client("users"), Arc::new(AtomicBool::new(false)));
    let service = service_fn(move |_: Request<tower_hystrix::http::Body>| {
        let hangs = was_called.swap(true, Relaxed);
        async move {
            if hangs {
                pending::<()>().await;
            }
            Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(Body::empty())
        }
    });
    let service = TimeoutLayer::new(&users, HOUR).layer(RetryLayer::new(&users).layer(service));
    let error = service.oneshot(Request::default()).await.unwrap_err();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
    assert_eq!((error.kind(), root.unwrap().to_string()), (ErrorKind::Timeout, "HTTP 503 Service Unavailable".into()));
}
