//! A request waits for another's call only if it can hope to have that answer.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::future::join_all;
use http::Request;
use tower::ServiceExt;
use tower_hystrix::http::by_url;
use tower_hystrix::{CacheLayer, Registry, TimeoutLayer};

use super::settle::LONG;

type Header = (&'static str, &'static str);

const PLAIN: Header = ("accept", "*/*");

/// A healthy route that takes more than half of its timeout, so that no request has time for two calls.
fn slow(header: Header) -> Router {
    let api = Registry::new().http_server("api");
    let handler = get(move || async move {
        tokio::time::sleep(Duration::from_millis(600)).await;
        [header]
    });
    let stack = (TimeoutLayer::new(&api, Duration::from_secs(1)), CacheLayer::new(&api, LONG, by_url));
    Router::new().route("/", handler).layer(stack)
}

async fn together(app: &Router, requests: [(&str, Header); 2]) -> Vec<u16> {
    let send = |(method, (name, value))| async move {
        let request = Request::builder().method(method).header(name, value).body(Body::empty()).unwrap();
        app.clone().oneshot(request).await.unwrap().status().as_u16()
    };
    join_all(requests.map(send)).await
}

#[tokio::test(start_paused = true)]
async fn request_does_not_wait_for_an_answer_that_it_would_refuse() {
    for second in [
        ("HEAD", PLAIN),
        ("GET", ("cache-control", "no-cache")),
        ("GET", ("cache-control", "min-fresh=99")),
        ("GET", ("x-forwarded-host", "b.test")),
    ] {
        let app = slow(("cache-control", "max-age=10"));
        assert_eq!(together(&app, [("GET", PLAIN), second]).await, [200, 200], "{second:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn requests_stop_waiting_for_a_page_that_turned_out_not_to_be_shared() {
    for header in [("cache-control", "private"), ("set-cookie", "id=1")] {
        let app = slow(header);
        together(&app, [("GET", PLAIN); 2]).await;
        for _ in 0..3 {
            assert_eq!(together(&app, [("GET", PLAIN); 2]).await, [200, 200], "{header:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn request_does_not_wait_for_another_variant_of_a_page_that_is_known_to_vary() {
    let app = slow(("vary", "accept-language"));
    together(&app, [("GET", PLAIN); 2]).await;
    let languages = ["fr", "de"].map(|language| ("GET", ("accept-language", language)));
    assert_eq!(together(&app, languages).await, [200, 200]);
}
