//! A request waits for another's call only if it can hope to have that answer.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::FutureExt;
use futures::future::join_all;
use http::Request;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower_hystrix::http::by_url;
use tower_hystrix::{CacheLayer, Registry, TimeoutLayer};

use crate::support::wait::LONG;

type Header = (&'static str, &'static str);

const PLAIN: Header = ("accept", "*/*");

/// A healthy route that takes more than half of its timeout, so that no request has time for two calls.
fn slow_with<const N: usize>(headers: [Header; N]) -> Router {
    let api = Registry::new().http_server("api");
    let handler = get(move || async move {
        sleep(Duration::from_millis(600)).await;
        headers
    });
    let stack = (TimeoutLayer::new(&api, Duration::from_secs(1)), CacheLayer::new(&api, LONG, by_url));
    Router::new().route("/", handler).layer(stack)
}

fn slow(header: Header) -> Router {
    slow_with([header])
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
async fn no_burst_times_out_on_a_page_that_is_not_shared_and_only_the_first_waits_at_all() {
    for header in [("cache-control", "private"), ("set-cookie", "id=1"), ("x-says", "nothing")] {
        let app = slow(header);
        for millis in [700, 600, 600] {
            let started = Instant::now();
            assert_eq!(together(&app, [("GET", PLAIN); 2]).await, [200, 200], "{header:?}");
            assert_eq!(started.elapsed().as_millis(), millis, "{header:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn page_that_is_slower_than_the_timeout_outside_still_fills_the_cache() {
    let api = Registry::new().http_server("api");
    let handler = get(|| sleep(Duration::from_millis(250)).map(|()| [("cache-control", "max-age=60")]));
    let stack = (TimeoutLayer::new(&api, Duration::from_millis(100)), CacheLayer::new(&api, LONG, by_url));
    let app = Router::new().route("/", handler).layer(stack);
    let arrive =
        |caller| sleep(caller * Duration::from_millis(30)).then(|()| app.clone().oneshot(Request::new(Body::empty())));
    let responses = join_all((0..30).map(arrive)).await;
    assert!(responses[9..].iter().all(|response| response.as_ref().unwrap().status() == 200));
}

#[tokio::test(start_paused = true)]
async fn request_does_not_wait_for_another_variant_of_a_page_that_is_known_to_vary() {
    let app = slow_with([("vary", "accept-language"), ("cache-control", "max-age=10")]);
    together(&app, [("GET", PLAIN); 2]).await;
    let languages = ["fr", "de"].map(|language| ("GET", ("accept-language", language)));
    let started = Instant::now();
    assert_eq!(together(&app, languages).await, [200, 200]);
    assert_eq!(started.elapsed().as_millis(), 600);
}
