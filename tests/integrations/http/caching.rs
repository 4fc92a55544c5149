//! What the shared cache keeps of HTTP, and for how long.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::AppendHeaders;
use axum::routing::{any, get};
use futures::{StreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{Instant, advance};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::http::by_url;
use tower_hystrix::{CacheLayer, Outcome, Registry, RequestCacheLayer, RequestContext, SemaphoreLayer, TimeoutLayer};

use crate::support::http_server::{TestServer, VERSIONS, feeds, next_chunk, text};
use crate::support::wait::{LONG, SHORT, assert_settles};

type Headers = &'static [(&'static str, &'static str)];

/// A cached route that numbers its answers. Entries live for a minute, and for another if the route fails.
struct Numbered {
    app: Router,
    status: Arc<AtomicU16>,
}

impl Numbered {
    /// Its cache is told that the page is public.
    fn new(headers: Headers) -> Self {
        Self::with(headers, true)
    }

    fn by_default(headers: Headers) -> Self {
        Self::with(headers, false)
    }

    fn with(headers: Headers, assume_public: bool) -> Self {
        let (api, calls, status) =
            (Registry::new().http_server("api"), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicU16::new(200)));
        let current = status.clone();
        let handler = any(move || async move {
            let status = StatusCode::from_u16(current.load(SeqCst)).unwrap();
            let headers =
                headers.iter().map(|&(name, value)| (name, HeaderValue::from_bytes(value.as_bytes()).unwrap()));
            (status, AppendHeaders(headers), (calls.fetch_add(1, SeqCst) + 1).to_string())
        });
        let minute = Duration::from_mins(1);
        let cache = CacheLayer::new(&api, minute, by_url).stale_on_error(minute);
        let cache = if assume_public { cache.assume_public() } else { cache };
        Self { app: Router::new().route("/", handler.layer(cache)), status }
    }

    async fn send(&self, method: &str, uri: &str, headers: Headers) -> Response<Body> {
        let request = headers
            .iter()
            .fold(Request::builder().method(method).uri(uri), |request, &(name, value)| request.header(name, value));
        self.app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
    }

    async fn get(&self, headers: Headers) -> String {
        text(self.send("GET", "/", headers).await).await
    }
}

#[tokio::test(start_paused = true)]
async fn response_is_kept_for_the_lesser_of_its_own_freshness_and_the_ttl() {
    const DATE: (&str, &str) = ("date", "Mon, 01 Jan 2024 00:00:00 GMT");
    let cases: [(Headers, u64); 10] = [
        (&[], 60),
        (&[("cache-control", "public, max-age=3600")], 60),
        (&[("cache-control", "Max-Age=10")], 10),
        (&[("cache-control", "max-age=50, s-maxage=10")], 10),
        (&[("cache-control", "max-age=10"), ("age", "4")], 6),
        (&[DATE, ("expires", "Mon, 01 Jan 2024 00:00:20 GMT")], 20),
        (&[DATE, ("expires", "Monday, 01-Jan-24 00:00:20 GMT"), ("cache-control", "immutable")], 20),
        (&[DATE, ("expires", "0"), ("cache-control", "max-age=\"30\""), ("pragma", "no-cache")], 30),
        (&[("cache-control", "max-age=10"), ("cache-control", "max-age=50")], 10),
        (&[("age", "18446744073709551615")], 60),
    ];
    for (headers, seconds) in cases {
        let route = Numbered::new(headers);
        assert_eq!(route.get(&[]).await, "1");
        advance(Duration::from_secs(seconds - 1)).await;
        assert_eq!(route.get(&[]).await, "1", "{headers:?}");
        advance(Duration::from_secs(1)).await;
        assert_eq!(route.get(&[]).await, "2", "{headers:?}");
    }
}

#[tokio::test]
async fn response_that_a_shared_cache_may_not_reuse_is_not_kept() {
    let cases: [Headers; 16] = [
        &[("cache-control", "no-store")],
        &[("cache-control", "PRIVATE")],
        &[("cache-control", "max-age=60"), ("cache-control", "private=\"x-user\"")],
        &[("cache-control", "private, note=\"é\"")],
        &[("cache-control", "No-Cache")],
        &[("cache-control", "max-age=0")],
        &[("cache-control", "max-age")],
        &[("cache-control", "max-age=60, s-maxage=soon")],
        &[("cache-control", "max-age=10"), ("age", "10")],
        &[("cache-control", "immutable"), ("expires", "Mon, 01 Jan 2024 00:00:00 GMT")],
        &[("pragma", "no-cache")],
        &[("expires", "0")],
        &[("vary", "accept, *")],
        &[("vary", "not a name")],
        &[("set-cookie", "id=1")],
        &[("set-cookie", "id=1"), ("cache-control", "public, max-age=60")],
    ];
    for headers in cases {
        let route = Numbered::new(headers);
        assert_eq!([route.get(&[]).await, route.get(&[]).await], ["1", "2"], "{headers:?}");
    }
    for status in [202, 206, 302, 304, 404, 500] {
        let route = Numbered::new(&[]);
        route.status.store(status, SeqCst);
        assert_eq!([route.get(&[]).await, route.get(&[]).await], ["1", "2"], "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn hit_carries_its_age_and_nothing_of_the_first_connection() {
    let route = Numbered::new(&[("etag", "\"a\""), ("connection", "close, x-hop"), ("x-hop", "1"), ("age", "2")]);
    route.get(&[]).await;
    advance(Duration::from_secs(5)).await;
    let hit = route.send("GET", "/", &[]).await;
    assert_eq!([&hit.headers()["age"], &hit.headers()["etag"]], ["7", "\"a\""]);
    assert!(!hit.headers().contains_key("connection") && !hit.headers().contains_key("x-hop"));
}

#[tokio::test(start_paused = true)]
async fn request_can_refuse_refresh_or_outdate_an_entry() {
    let route = Numbered::new(&[]);
    assert_eq!(route.get(&[]).await, "1");
    assert_eq!(route.get(&[("cache-control", "no-store")]).await, "2");
    assert_eq!(route.get(&[("range", "bytes=0-0")]).await, "3");
    assert_eq!(route.get(&[]).await, "1");
    assert_eq!(route.get(&[("cache-control", "no-cache")]).await, "4");
    advance(Duration::from_secs(5)).await;
    assert_eq!(route.get(&[("cache-control", "max-age=9")]).await, "4");
    assert_eq!(route.get(&[("cache-control", "max-age=3")]).await, "5");
    assert_eq!(text(route.send("POST", "/", &[]).await).await, "6");
    assert_eq!(route.get(&[]).await, "7");
}

#[tokio::test]
async fn method_query_host_and_vary_each_tell_requests_apart() {
    let route = Numbered::new(&[("vary", "Accept-Language")]);
    let requests: [(&str, Headers); 7] = [
        ("/", &[]),
        ("/?page=2", &[]),
        ("/", &[("host", "a.test")]),
        ("/", &[("host", "a.test"), ("x-forwarded-host", "b.test")]),
        ("/", &[("accept-language", "fr")]),
        ("/", &[("accept-language", "fr"), ("accept-language", "de")]),
        ("https://a.test/", &[]),
    ];
    route.send("HEAD", "/", &[]).await;
    for _ in 0..2 {
        for (number, (uri, headers)) in (2..).zip(requests) {
            assert_eq!(text(route.send("GET", uri, headers).await).await, number.to_string(), "{uri} {headers:?}");
        }
    }
}

#[tokio::test]
async fn order_matters_among_the_lines_of_one_header_but_not_among_headers() {
    let route = Numbered::new(&[("vary", "x-a, x-b")]);
    assert_eq!(route.get(&[("x-a", "1"), ("x-a", "2"), ("x-b", "3")]).await, "1");
    assert_eq!(route.get(&[("x-b", "3"), ("x-a", "1"), ("x-a", "2")]).await, "1");
    assert_eq!(route.get(&[("x-a", "2"), ("x-a", "1"), ("x-b", "3")]).await, "2");
}

#[tokio::test]
async fn text_of_one_header_cannot_pass_for_another() {
    let route = Numbered::new(&[("vary", "x-a, x-b")]);
    let requests: [Headers; 7] = [
        &[],
        &[("x-a", "")],
        &[("x-a", "1")],
        &[("x-b", "1")],
        &[("x-a", "1"), ("x-b", "1")],
        &[("x-a", "1x-b1")],
        &[("forwarded", "x-a;1")],
    ];
    for (number, headers) in (1..).zip(requests) {
        assert_eq!(route.get(headers).await, number.to_string(), "{headers:?}");
    }
}

#[tokio::test]
async fn temporary_redirect_is_kept_if_it_states_its_freshness_and_a_partial_page_never_is() {
    for (status, second) in [(301, "1"), (302, "1"), (307, "1"), (201, "2"), (206, "2")] {
        let route = Numbered::by_default(&[("cache-control", "max-age=60")]);
        route.status.store(status, SeqCst);
        assert_eq!([route.get(&[]).await, route.get(&[]).await], ["1", second], "{status}");
    }
}

#[tokio::test]
async fn nested_routers_and_a_careless_key_mix_up_no_pages() {
    let api = Registry::new().http_server("api");
    let cache = CacheLayer::new(&api, LONG, |_: &axum::extract::Request| Some(())).assume_public();
    let shop = |name: &'static str| Router::new().route("/home", get(move || async move { name })).layer(cache.clone());
    let site = TestServer::serve(VERSIONS[0], Router::new().nest("/a", shop("a")).nest("/b", shop("b"))).await;
    for name in ["a", "b", "a", "b"] {
        assert_eq!(text(site.get(&format!("/{name}/home")).await).await, name);
    }
    assert_settles(&api, &[(Outcome::Success, 2), (Outcome::CacheHit, 2)]).await;
}

#[tokio::test(start_paused = true)]
async fn stale_entry_answers_a_failure_unless_it_must_be_revalidated() {
    let cases: [(Headers, _); 2] =
        [(&[("cache-control", "max-age=10")], "1"), (&[("cache-control", "max-age=10, must-revalidate")], "2")];
    for (headers, body) in cases {
        let route = Numbered::new(headers);
        route.get(&[]).await;
        route.status.store(500, SeqCst);
        advance(Duration::from_secs(20)).await;
        assert_eq!(route.get(&[]).await, body);
    }
}

#[tokio::test(start_paused = true)]
async fn body_is_kept_up_to_the_cap_and_streams_through_past_it() {
    for (chunks, hits) in [(4, 1), (5, 0), (50, 0)] {
        let api = Registry::new().http_server("api");
        let handler =
            get(move || async move { Body::from_stream(stream::repeat(Ok::<_, Infallible>("abcd")).take(chunks)) });
        let app = Router::new()
            .route("/", handler)
            .layer((CacheLayer::new(&api, LONG, by_url).assume_public().max_body(16), SemaphoreLayer::new(&api, 1)));
        for _ in 0..2 {
            assert_eq!(
                text(app.clone().oneshot(Request::new(Body::empty())).await.unwrap()).await,
                "abcd".repeat(chunks)
            );
        }
        assert_settles(&api, &[(Outcome::Success, 2 - hits), (Outcome::CacheHit, hits)]).await;
    }
}

#[tokio::test]
async fn endless_body_streams_through_as_an_open_stream() {
    for version in VERSIONS {
        let (api, (handler, mut feeds)) = (Registry::new().http_server("api"), feeds());
        let stack = (CacheLayer::new(&api, LONG, by_url).assume_public(), SemaphoreLayer::new(&api, 1).max_streams(1));
        let site = TestServer::serve(version, Router::new().route("/", handler.layer(stack))).await;
        let response = tokio::spawn(site.get("/"));
        let feed = feeds.recv().await.unwrap();
        feed.send("early");

        let mut response = response.await.unwrap();
        assert_eq!(next_chunk(&mut response).await, "early");
        feed.send("late");
        assert_eq!(next_chunk(&mut response).await, "late");
        assert_eq!(site.status("/").await, 503);
        drop(response);
        assert_settles(&api, &[(Outcome::Success, 1), (Outcome::SemaphoreFull, 1)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_body_does_not_use_up_a_timeout_outside() {
    let (api, (handler, _feeds)) = (Registry::new().http_server("api"), feeds());
    let app = Router::new()
        .route("/", handler)
        .layer((TimeoutLayer::new(&api, SHORT), CacheLayer::new(&api, LONG, by_url).assume_public()));
    let started = Instant::now();
    assert_eq!(app.oneshot(Request::new(Body::empty())).await.unwrap().status(), 200);
    assert!(started.elapsed() < SHORT);
}

#[tokio::test]
async fn trailers_are_kept_with_the_body() {
    let api = Registry::new().http_server("api");
    let trailers = http::HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
    let handler = get(|| async { Body::new(Body::from("data").with_trailers(async { Some(Ok(trailers)) })) });
    let site = TestServer::serve(
        VERSIONS[1],
        Router::new().route("/", handler.layer(CacheLayer::new(&api, LONG, by_url).assume_public())),
    )
    .await;
    for _ in 0..2 {
        let whole = site.get("/").await.collect().await.unwrap();
        assert_eq!(whole.trailers().unwrap()["x-sum"], "7");
        assert_eq!(whole.to_bytes(), "data");
    }
    assert_settles(&api, &[(Outcome::Success, 1), (Outcome::CacheHit, 1)]).await;
}

#[tokio::test]
async fn what_a_proxy_says_of_the_url_tells_requests_apart_and_what_it_says_of_the_caller_does_not() {
    let route = Numbered::new(&[]);
    let requests: [(Headers, &str); 7] = [
        (&[], "1"),
        (&[("forwarded", "for=192.0.2.1;host=a.test")], "2"),
        (&[("forwarded", "for=192.0.2.2;host=a.test")], "2"),
        (&[("forwarded", "for=192.0.2.2; Host=b.test")], "3"),
        (&[("forwarded", "for=192.0.2.1;host=a.test;proto=https")], "4"),
        (&[("x-forwarded-port", "81")], "5"),
        (&[("x-forwarded-prefix", "/shop")], "6"),
    ];
    for (headers, number) in requests {
        assert_eq!(route.get(headers).await, number, "{headers:?}");
    }
}

#[tokio::test]
async fn request_cache_gives_not_modified_only_to_the_same_condition() {
    let origin = service_fn(|request: Request<String>| async move {
        let is_current = request.headers().get("if-none-match").is_some_and(|tag| tag == "new");
        Response::builder().status(if is_current { 304 } else { 200 }).body(String::new())
    });
    let service = RequestCacheLayer::new(&Registry::new().http_client("api"), by_url).layer(origin);
    let context = RequestContext::new();
    for (header, status) in [(("if-none-match", "new"), 304), (("if-none-match", "old"), 200), (("accept", "*/*"), 200)]
    {
        let request = Request::get("/").header(header.0, header.1).body(String::new()).unwrap();
        assert_eq!(context.scope(service.clone().oneshot(request)).await.unwrap().status(), status, "{header:?}");
    }
}

#[tokio::test]
async fn by_default_only_a_response_that_states_its_freshness_is_kept() {
    let cases: [(Headers, _); 7] = [
        (&[], "2"),
        (&[("cache-control", "public")], "2"),
        (&[("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT"), ("etag", "\"a\"")], "2"),
        (&[("cache-control", "max-age=60")], "1"),
        (&[("cache-control", "s-maxage=60")], "1"),
        (&[("cache-control", "max-age=60, Proxy-Revalidate")], "1"),
        (&[("expires", "Fri, 01 Jan 2100 00:00:00 GMT")], "1"),
    ];
    for (headers, second) in cases {
        let site = TestServer::serve(VERSIONS[0], Numbered::by_default(headers).app).await;
        assert_eq!([text(site.get("/").await).await, text(site.get("/").await).await], ["1", second], "{headers:?}");
    }
}

#[tokio::test]
async fn cookie_shares_a_public_page_and_leaves_any_other_to_strangers() {
    let cases: [(Headers, _); 3] = [
        (&[("cache-control", "public, max-age=60")], ["1", "1", "1", "1"]),
        (&[("cache-control", "public, max-age=60"), ("vary", "cookie")], ["1", "2", "3", "2"]),
        (&[("cache-control", "max-age=60")], ["1", "2", "3", "2"]),
    ];
    for (version, (headers, numbers)) in VERSIONS.into_iter().flat_map(|version| cases.map(|case| (version, case))) {
        let site = TestServer::serve(version, Numbered::by_default(headers).app).await;
        let requests: [Headers; 4] = [&[("cookie", "_ga=1")], &[], &[("cookie", "_ga=2")], &[]];
        for (request, number) in requests.into_iter().zip(numbers) {
            assert_eq!(text(site.get_with("/", request).await).await, number, "{headers:?} {request:?}");
        }
    }
}

#[tokio::test]
async fn hit_is_not_modified_for_a_caller_that_has_the_page() {
    const CHANGED: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
    let cases: [(Headers, _); 8] = [
        (&[("if-none-match", "\"a,b\"")], 304),
        (&[("if-none-match", "\"x\", W/\"a,b\"")], 304),
        (&[("if-none-match", "*")], 304),
        (&[("if-modified-since", CHANGED)], 304),
        (&[("if-none-match", "\"a\", \"b\"")], 200),
        (&[("if-none-match", "\"x\""), ("if-modified-since", CHANGED)], 200),
        (&[("if-modified-since", "Sun, 31 Dec 2023 00:00:00 GMT")], 200),
        (&[("if-modified-since", "yesterday")], 200),
    ];
    for version in VERSIONS {
        let page = &[("cache-control", "max-age=60"), ("etag", "\"a,b\""), ("last-modified", CHANGED)];
        let site = TestServer::serve(version, Numbered::by_default(page).app).await;
        site.status("/").await;
        for (request, status) in cases {
            let response = site.get_with("/", request).await;
            assert_eq!(response.status(), status, "{request:?}");
            assert_eq!(response.headers()["etag"], "\"a,b\"");
            assert_eq!(text(response).await, if status == 304 { "" } else { "1" });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn page_that_is_gone_does_not_come_back_when_the_origin_fails() {
    for (between, last) in [(404, 503), (410, 503), (403, 503), (302, 302), (304, 200), (429, 200), (500, 200)] {
        let route = Numbered::by_default(&[("cache-control", "max-age=10")]);
        route.get(&[]).await;
        advance(Duration::from_secs(10)).await;
        route.status.store(between, SeqCst);
        route.get(&[]).await;
        advance(Duration::from_secs(10)).await;
        route.status.store(503, SeqCst);
        assert_eq!(route.send("GET", "/", &[]).await.status(), last, "after {between}");
    }
}

#[tokio::test(start_paused = true)]
async fn stale_grace_runs_from_the_responses_own_expiry() {
    let route = Numbered::by_default(&[("cache-control", "max-age=10")]);
    route.get(&[]).await;
    route.status.store(503, SeqCst);
    advance(Duration::from_secs(69)).await;
    assert_eq!(route.send("GET", "/", &[]).await.status(), 200);
    advance(Duration::from_secs(1)).await;
    assert_eq!(route.send("GET", "/", &[]).await.status(), 503);
}

#[tokio::test]
async fn quoted_text_is_no_directive() {
    let lines: [Headers; 3] = [
        &[("cache-control", r#"max-age=60, note="team, public, draft""#)],
        &[("cache-control", r#"max-age=60, note="a\", s-maxage=60, b""#)],
        &[("cache-control", r#"note="a, max-age=0, no-store, b\\", max-age=60"#)],
    ];
    for headers in lines {
        let route = Numbered::by_default(headers);
        let (ada, bob) = (route.get(&[("cookie", "id=ada")]).await, route.get(&[("cookie", "id=bob")]).await);
        assert_eq!([ada, bob, route.get(&[]).await, route.get(&[]).await], ["1", "2", "3", "3"], "{headers:?}");
    }
}

#[tokio::test]
async fn response_whose_directives_are_malformed_is_not_kept() {
    let lines: [Headers; 5] = [
        &[("cache-control", "private; max-age=0")],
        &[("cache-control", "no-cache; no-store")],
        &[("cache-control", "max-age=60, private;")],
        &[("cache-control", "public, note=1; private")],
        &[("cache-control", "max-age=60, note=\"a, private")],
    ];
    for headers in lines {
        let route = Numbered::new(headers);
        assert_eq!([route.get(&[]).await, route.get(&[]).await], ["1", "2"], "{headers:?}");
    }
}

#[tokio::test]
async fn age_counts_if_it_is_a_list_and_no_number_is_too_large() {
    let cases: [(Headers, _); 4] = [
        (&[("cache-control", "max-age=60"), ("age", "60, 0")], "2"),
        (&[("cache-control", "max-age=60"), ("age", "99999999999999999999")], "2"),
        (&[("cache-control", "max-age=60"), ("age", "old")], "1"),
        (&[("cache-control", "max-age=99999999999999999999,,")], "1"),
    ];
    for (headers, second) in cases {
        let route = Numbered::by_default(headers);
        assert_eq!([route.get(&[]).await, route.get(&[]).await], ["1", second], "{headers:?}");
    }
}
