//! A fallback never says that a write was made, unless it knows what it answers.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::Redirect;
use axum::routing::any;
use http::{Request, Response, StatusCode};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{Action, ErrorKind, FallbackLayer, Registry, StandardLayer, TimeoutLayer};

use crate::support::http_server::{TestServer, VERSIONS};
use crate::support::wait::LONG;

fn request(method: &str) -> Request<Body> {
    Request::builder().method(method).body(Body::empty()).unwrap()
}

#[tokio::test]
async fn fallback_that_cannot_see_the_request_turns_no_write_into_a_success() {
    let api = Registry::new().http_server("api");
    let down = || any(|| async { StatusCode::INTERNAL_SERVER_ERROR });
    let standard = StandardLayer::new(&Registry::new().http_server("told"), 4, LONG);
    let app = Router::new()
        .route("/value", down().layer(FallbackLayer::value(&api, "[]")))
        .route("/redirect", down().layer(FallbackLayer::new(&api, |_| async { Ok(Redirect::to("/")) })))
        .route("/sorry", down().layer(FallbackLayer::value(&api, StatusCode::SERVICE_UNAVAILABLE)))
        .route("/head", down().layer(FallbackLayer::with_head(&api, |_, _| async { Ok(StatusCode::ACCEPTED) })))
        .route("/told", down().layer(standard.fallback(|_| async { Ok("[]") }).answer_unsafe_methods(true)));
    let site = TestServer::serve(VERSIONS[0], app).await;
    for (path, read, write) in
        [("/value", 200, 500), ("/redirect", 303, 500), ("/sorry", 503, 503), ("/head", 202, 202), ("/told", 200, 200)]
    {
        for (methods, status) in
            [(&["GET", "HEAD", "OPTIONS"][..], read), (&["POST", "PUT", "PATCH", "DELETE", "LOCK"], write)]
        {
            for method in methods {
                assert_eq!(
                    site.send(site.request(method, path, &[], Body::empty())).await.status(),
                    status,
                    "{method} {path}"
                );
            }
        }
    }
    assert_eq!(api.snapshot().lifetime[Action::FallbackDeclined], 10);
}

#[tokio::test]
async fn client_gets_the_error_of_its_write() {
    let api = Registry::new().http_client("api");
    let refused = service_fn(|_| async { Err::<Response<Body>, _>("refused") });
    let client = FallbackLayer::value(&api, "[]").layer(refused);
    assert_eq!(client.clone().oneshot(request("GET")).await.unwrap().status(), 200);
    assert_eq!(client.oneshot(request("POST")).await.unwrap_err().kind(), ErrorKind::Failure);
}

#[tokio::test(start_paused = true)]
async fn write_that_the_fallback_may_not_answer_gets_all_of_the_enclosing_time() {
    let registry = Registry::new();
    let slow = service_fn(|_| async {
        sleep(Duration::from_millis(950)).await;
        Ok::<_, Infallible>(Response::builder().status(201).body(Body::empty()).unwrap())
    });
    let outer = TimeoutLayer::new(&registry.http_server("outer"), Duration::from_secs(1));
    let route = (outer, FallbackLayer::value(&registry.http_client("api"), "[]")).layer(slow);
    assert_eq!(route.clone().oneshot(request("GET")).await.unwrap().status(), 200);
    assert_eq!(route.oneshot(request("POST")).await.unwrap().status(), 201);
}
