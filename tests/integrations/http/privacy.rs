//! Two users must never see each other's response, whether it is kept or still in flight.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::response::AppendHeaders;
use axum::routing::get;
use futures::stream;
use http::{HeaderMap, Request};
use tower::{Layer, ServiceExt};
use tower_hystrix::http::by_url;
use tower_hystrix::testing::Gate;
use tower_hystrix::{CacheLayer, FallbackLayer, Outcome, Registry, RequestCacheLayer, RequestContext};

use crate::support::http_server::{TestServer, VERSIONS, client, text};
use crate::support::log::Log;
use crate::support::wait::{LONG, assert_settles, until_in_flight};

/// Answers with the value of one request header, once the gate is open.
fn mirror(header: &'static str, extra: Option<(&'static str, &'static str)>, gate: &Gate) -> Router {
    let gate = gate.clone();
    let handler = get(move |headers: HeaderMap| async move {
        gate.pass().await;
        (AppendHeaders(extra), headers.get(header).map_or("nobody", |name| name.to_str().unwrap()).to_owned())
    });
    Router::new().route("/", handler)
}

#[tokio::test]
async fn users_get_their_own_response_at_once_and_later() {
    let cases = [
        ("authorization", None),
        ("authorization", Some(("cache-control", "public, max-age=60"))),
        ("proxy-authorization", None),
        ("cookie", None),
        ("cookie", Some(("cache-control", "max-age=60"))),
        ("l5d-client-id", None),
        ("x-name", None),
        ("x-api-key", None),
        ("x-session-id", None),
        ("x-user-id", None),
        ("x-forwarded-email", None),
        ("x-forwarded-client-cert", None),
        ("x-tenant", None),
        ("x-amzn-oidc-identity", None),
        ("x-ms-client-principal", None),
        ("x-name", Some(("cache-control", "private"))),
        ("x-name", Some(("set-cookie", "id=1"))),
        ("x-name", Some(("vary", "x-name"))),
    ];
    for (version, (header, extra)) in VERSIONS.into_iter().flat_map(|version| cases.map(|case| (version, case))) {
        let (api, gate) = (Registry::new().http_server("api"), Gate::new());
        let site =
            TestServer::serve(version, mirror(header, extra, &gate).layer(CacheLayer::new(&api, LONG, by_url))).await;
        let ask = move |name| async move { text(site.get_with("/", &[(header, name)]).await).await };

        let (ada, bob) = (tokio::spawn(ask("ada")), tokio::spawn(ask("bob")));
        until_in_flight(&api, 2).await;
        gate.open();
        assert_eq!([ada.await.unwrap(), bob.await.unwrap()], ["ada", "bob"], "{header} {extra:?}");
        assert_eq!(text(site.get("/").await).await, "nobody", "{header} {extra:?}");
        assert_eq!([ask("bob").await, ask("ada").await], ["bob", "ada"], "{header} {extra:?}");
    }
}

#[tokio::test]
async fn strangers_share_one_call_for_a_public_page() {
    static BROWSER: [(&str, &str); 3] = [("user-agent", "Firefox"), ("cookie", "_ga=1"), ("x-user-theme", "dark")];
    let public = Some(("cache-control", "public, max-age=60"));
    for version in VERSIONS {
        let (api, gate) = (Registry::new().http_server("api"), Gate::new());
        let site =
            TestServer::serve(version, mirror("x-name", public, &gate).layer(CacheLayer::new(&api, LONG, by_url)))
                .await;
        let calls: Vec<_> = (0..5).map(|_| tokio::spawn(site.get_with("/", &BROWSER))).collect();
        until_in_flight(&api, 5).await;
        gate.let_through(1);
        for call in calls {
            assert_eq!(text(call.await.unwrap()).await, "nobody");
        }
        assert_settles(&api, &[(Outcome::Success, 1), (Outcome::CacheHit, 4)]).await;
    }
}

#[tokio::test]
async fn fallback_for_one_user_is_not_kept_for_another() {
    let api = Registry::new().http_server("api");
    let fallback =
        FallbackLayer::with_head(&api, |_, head| async move { Ok(head.headers["x-name"].to_str()?.to_owned()) });
    let app = crate::support::http_server::statuses()
        .layer(fallback)
        .layer(CacheLayer::new(&api, LONG, by_url).assume_public());
    let site = TestServer::serve(VERSIONS[0], app).await;
    for name in ["ada", "bob"] {
        assert_eq!(text(site.get_with("/500", &[("x-name", name)]).await).await, name);
    }
}

#[tokio::test]
async fn request_cache_remembers_private_answers_for_the_same_headers_only() {
    let (command, gate) = (Registry::new().http_client("api"), Gate::new());
    gate.open();
    let site = TestServer::serve(VERSIONS[0], mirror("x-name", Some(("cache-control", "private")), &gate)).await;
    let service = RequestCacheLayer::new(&command, by_url).layer(client(site.version));
    for _ in 0..2 {
        let calls = async {
            for (name, trace) in [("ada", "1"), ("bob", "2"), ("ada", "3"), ("bob", "4")] {
                let request = site.request("GET", "/", &[("x-name", name), ("traceparent", trace)], Body::empty());
                assert_eq!(text(service.clone().oneshot(request).await.unwrap()).await, name);
            }
        };
        RequestContext::new().scope(calls).await;
    }
    assert_settles(&command, &[(Outcome::Success, 4), (Outcome::CacheHit, 4)]).await;
}

#[tokio::test]
async fn client_keeps_nothing_for_a_sensitive_header_or_a_user_in_the_url() {
    let command = Registry::new().http_client("api");
    let answer = tower::service_fn(|_| async { std::io::Result::Ok(http::Response::new(String::from("mine"))) });
    let service = CacheLayer::new(&command, LONG, by_url).assume_public().layer(answer);
    let mut secret = http::HeaderValue::from_static("ada");
    secret.set_sensitive(true);
    for _ in 0..2 {
        for request in
            [http::Request::get("http://a.test/").header("x-who", &secret), http::Request::get("http://ada:pw@a.test/")]
        {
            service.clone().oneshot(request.body(String::new()).unwrap()).await.unwrap();
        }
    }
    assert_settles(&command, &[(Outcome::Success, 4)]).await;
}

#[tokio::test]
async fn fallback_for_one_user_is_not_kept_by_a_cache_across_the_wire() {
    let registry = Registry::new();
    let (api, proxy) = (registry.http_server("api"), registry.http_client("proxy"));
    let fallback =
        FallbackLayer::with_head(&api, |_, head| async move { Ok(head.headers["x-name"].to_str()?.to_owned()) });
    let site = TestServer::serve(VERSIONS[0], crate::support::http_server::statuses().layer(fallback)).await;
    let service = CacheLayer::new(&proxy, LONG, by_url).assume_public().layer(client(site.version));
    for name in ["ada", "bob"] {
        let request = site.request("GET", "/500", &[("x-name", name)], Body::empty());
        assert_eq!(text(service.clone().oneshot(request).await.unwrap()).await, name);
    }
}

/// A cached route whose body is made while it is read.
fn streamed<F: Future<Output = &'static str> + Send + 'static>(make: fn() -> F) -> Router {
    let body = move || async move { Body::from_stream(stream::once(async move { Ok::<_, Infallible>(make().await) })) };
    Router::new()
        .route("/", get(body))
        .layer(CacheLayer::new(&Registry::new().http_server("api"), LONG, by_url).assume_public())
}

#[tokio::test]
async fn body_that_is_read_for_everyone_sees_no_callers_context() {
    let app = streamed(|| async { RequestContext::current().and_then(|context| context.get()).unwrap_or("nobody") });
    for name in ["ada", "bob"] {
        let context = RequestContext::new();
        context.insert(name);
        let response = context.scope(app.clone().oneshot(Request::new(Body::empty()))).await.unwrap();
        assert_eq!(text(response).await, "nobody");
    }
}

#[tokio::test]
async fn body_that_a_fallback_had_a_part_in_is_not_kept() {
    let app = streamed(|| {
        let down = tower::service_fn(|()| async { Err::<u8, _>(std::io::Error::other("down")) });
        let guarded = FallbackLayer::value(&Registry::new().command("users"), 0).layer(down);
        async { guarded.oneshot(()).await.map_or("failed", |_| "guest") }
    });
    let app = app.layer(CacheLayer::new(&Registry::new().http_server("site"), LONG, by_url).assume_public());
    for _ in 0..2 {
        let response = app.clone().oneshot(Request::new(Body::empty())).await.unwrap();
        assert!(!response.headers().contains_key("age"));
        assert_eq!(text(response).await, "guest");
    }
}

#[tokio::test]
async fn user_that_middleware_has_moved_into_an_extension_gets_their_own_page_and_the_log_says_why_once() {
    let log = Log::capture();
    let sign_in = axum::middleware::map_request(|mut request: Request<Body>| async {
        let name = request.headers_mut().remove("authorization").unwrap().to_str().unwrap().to_owned();
        request.extensions_mut().insert(name);
        request
    });
    let page = get(|axum::Extension(name): axum::Extension<String>| async { name });
    let cache = CacheLayer::new(&Registry::new().http_server("api"), LONG, by_url);
    let site = TestServer::serve(VERSIONS[0], Router::new().route("/", page).layer(cache).layer(sign_in)).await;
    for name in ["ada", "bob", "ada"] {
        assert_eq!(text(site.get_with("/", &[("authorization", name)]).await).await, name);
    }
    assert_eq!(log.text().matches("does not state its freshness").count(), 1);
}
