//! reqwest against a real server: in a guard, under layers, and in reqwest-middleware.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::response::Redirect;
use axum::routing::{any, get};
use futures::future::BoxFuture;
use futures::stream;
use http::{Extensions, StatusCode};
use reqwest::{Client, RequestBuilder, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tower::{Layer, ServiceExt};
use tower_hystrix::Outcome::{BadRequest, Cancelled, Failure, Success, Timeout};
use tower_hystrix::http::{FailedStatus, HttpClient, by_url};
use tower_hystrix::reqwest_client::{ReqwestLayer, ReqwestMiddleware};
use tower_hystrix::retry::Idempotent;
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{
    CacheLayer, CallError, Command, Error, ErrorKind, FallbackLayer, Guard, HedgeLayer, Registry, RetryLayer,
    StandardLayer, TimeoutLayer, Verdict,
};

const LONG: Duration = Duration::from_mins(1);
const SHORT: Duration = Duration::from_millis(50);

struct TestServer {
    base: String,
    client: Client,
    /// Requests for `/flaky` and `/slow`, the first of which fails or hangs.
    calls: Arc<AtomicUsize>,
}

impl TestServer {
    async fn serve() -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let flaky = async |State(calls): State<Arc<AtomicUsize>>, body: String| {
            (if calls.fetch_add(1, Relaxed) == 0 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }, body)
        };
        let slow = async |State(calls): State<Arc<AtomicUsize>>| {
            if calls.fetch_add(1, Relaxed) == 0 {
                std::future::pending::<()>().await;
            }
            ([("cache-control", "max-age=600")], "late")
        };
        let app = axum::Router::new()
            .route("/status/{code}", get(async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap()))
            .route("/moved", any(async || Redirect::temporary("/echo")))
            .route("/echo", any(async |body: String| ([("cache-control", "max-age=600")], format!("got {body}"))))
            .route("/head", any(async |request: Request| format!("{:?}", request.headers())))
            .route("/busy", get(async || (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "60")])))
            .route("/stall", get(async || axum::body::Body::from_stream(stream::pending::<io::Result<String>>())))
            .route("/hang", get(std::future::pending::<()>))
            .route("/flaky", any(flaky))
            .route("/slow", get(slow))
            .with_state(calls.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { base, client: Client::builder().no_proxy().build().unwrap(), calls }
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.url(path))
    }

    fn with(&self, middleware: impl Middleware) -> ClientWithMiddleware {
        ClientBuilder::new(self.client.clone()).with(middleware).build()
    }
}

fn api() -> Command<HttpClient> {
    Registry::new().http_client("api")
}

/// A port that is ours, and that refuses connections for as long as the socket is kept.
fn refusing() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    (socket, url)
}

#[tokio::test]
async fn guard_judges_the_status_of_a_response_and_of_error_for_status() {
    let (site, api) = (TestServer::serve().await, Registry::new().command("api"));
    let guard = Guard::new(StandardLayer::new(&api, 1, LONG));
    for code in [200, 404, 429, 503] {
        let send = || site.get(&format!("/status/{code}")).send();
        assert_eq!(guard.run(send()).await.unwrap().status(), code);
        let read = guard.run(async { send().await?.error_for_status()?.text().await }).await;
        assert_eq!(matches!(read, Err(CallError::Inner(error)) if error.is_status()), code != 200);
    }
    let unbuilt = guard.run(site.client.get("no url").send()).await;
    assert!(matches!(unbuilt, Err(CallError::Inner(error)) if error.is_builder()));
    assert_counts(&api, &[(Success, 2), (BadRequest, 3), (Failure, 4)]);
}

#[tokio::test]
async fn request_and_response_are_those_of_the_bare_client() {
    let (site, api) = (TestServer::serve().await, api());
    let layers = (RetryLayer::new(&api), StandardLayer::new(&api, 1, LONG));
    let service = ReqwestLayer::new(layers.clone()).layer(site.client.clone());
    let chain = site.with(ReqwestMiddleware::new(layers));
    let seen = async |response: Response| {
        let names: Vec<_> = response.headers().keys().map(ToString::to_string).collect();
        let head = (response.url().clone(), response.status(), response.content_length(), response.remote_addr());
        (head, names.into_iter().collect::<std::collections::BTreeSet<_>>(), response.text().await.unwrap())
    };
    let streamed = || reqwest::Body::wrap(http_body_util::Full::new(bytes::Bytes::from("a stream")));
    let requests: [&dyn Fn() -> RequestBuilder; 6] = [
        &|| site.get("/head?q=1#part").bearer_auth("token"),
        &|| site.client.post(site.url("/head")),
        &|| site.client.put(site.url("/head")).body("text"),
        &|| site.get("/moved"),
        &|| site.client.put(site.url("/moved")).body("sent again"),
        &|| site.client.put(site.url("/echo")).body(streamed()),
    ];
    for request in requests {
        let bare = seen(request().send().await.unwrap()).await;
        assert_eq!(seen(service.clone().oneshot(request().build().unwrap()).await.unwrap()).await, bare);
        assert_eq!(seen(chain.execute(request().build().unwrap()).await.unwrap()).await, bare);
    }
    assert_counts(&api, &[(Success, 12)]);
    assert_idle(&api);
}

#[tokio::test]
async fn errors_are_reqwests_own_and_classifiers_see_them() {
    let (site, (_socket, refused)) = (TestServer::serve().await, refusing());
    let by_cause = |error: &reqwest::Error| if error.is_timeout() { Verdict::BadRequest } else { Verdict::Failure };
    let api = api().classify_errors(by_cause);
    let service = ReqwestLayer::new(StandardLayer::new(&api, 1, LONG)).layer(site.client.clone());
    let chain = site.with(ReqwestMiddleware::new(StandardLayer::new(&api, 1, LONG)));
    for (request, expected) in
        [(site.client.get(refused), (true, false)), (site.get("/hang").timeout(SHORT), (false, true))]
    {
        let request = || request.try_clone().unwrap().build().unwrap();
        let Err(CallError::Inner(error)) = service.clone().oneshot(request()).await else { panic!("not reqwest's") };
        assert_eq!((error.is_connect(), error.is_timeout()), expected);
        let error = chain.execute(request()).await.unwrap_err();
        assert_eq!((error.is_connect(), error.is_timeout()), expected);
    }
    assert_counts(&api, &[(Failure, 2), (BadRequest, 2)]);
}

#[tokio::test]
async fn middleware_gives_the_layers_error_or_their_fallback() {
    let (site, api) = (TestServer::serve().await, api());
    let timeout = TimeoutLayer::new(&api, SHORT);
    let error = site.with(ReqwestMiddleware::new(timeout.clone())).get(site.url("/hang")).send().await.unwrap_err();
    let reqwest_middleware::Error::Middleware(error) = error else { panic!("not the middleware's") };
    assert_eq!(error.downcast_ref().map(Error::kind), Some(ErrorKind::Timeout));

    let fallback = FallbackLayer::new(&api, async |_| Ok(http::Response::new(String::from("spare"))));
    let response = site.with(ReqwestMiddleware::new((fallback, timeout))).get(site.url("/hang")).send().await.unwrap();
    assert_eq!(response.url().as_str(), site.url("/hang"));
    assert_eq!(response.text().await.unwrap(), "spare");
    assert_counts(&api, &[(Timeout, 2)]);
}

#[tokio::test]
async fn retry_sends_a_marked_post_through_the_later_middleware_again() {
    fn count<'a>(
        request: reqwest::Request,
        extensions: &'a mut Extensions,
        next: Next<'a>,
    ) -> BoxFuture<'a, reqwest_middleware::Result<Response>> {
        *extensions.get_or_insert(0_u32) += 1;
        next.run(request, extensions)
    }
    let (site, api) = (TestServer::serve().await, api());
    let chain =
        ClientBuilder::from_client(site.with(ReqwestMiddleware::new(RetryLayer::new(&api)))).with(count).build();
    let post = || chain.post(site.url("/flaky")).body("order");
    assert_eq!(post().send().await.unwrap().status(), 502);

    site.calls.store(0, Relaxed);
    let mut extensions = Extensions::new();
    extensions.insert(Idempotent(true));
    let response = chain.execute_with_extensions(post().build().unwrap(), &mut extensions).await.unwrap();
    assert_eq!((&*response.text().await.unwrap(), extensions.get()), ("order", Some(&2_u32)));
}

#[tokio::test]
async fn hedge_runs_beside_the_first_attempt_in_a_chain() {
    let (site, api) = (TestServer::serve().await, api());
    let chain = site.with(ReqwestMiddleware::new(HedgeLayer::new(&api).delay(SHORT)));
    assert_eq!(chain.get(site.url("/slow")).send().await.unwrap().text().await.unwrap(), "late");
    assert_counts(&api, &[(Success, 1), (Cancelled, 1)]);
}

#[tokio::test]
async fn cached_response_keeps_the_url_that_it_came_from() {
    let (site, api) = (TestServer::serve().await, api());
    let chain = site.with(ReqwestMiddleware::new(CacheLayer::new(&api, LONG, by_url)));
    for _ in 0..2 {
        assert_eq!(chain.get(site.url("/moved")).send().await.unwrap().url().as_str(), site.url("/echo"));
    }
    assert_eq!(api.snapshot().lifetime[tower_hystrix::Outcome::CacheHit], 1);
}

#[tokio::test]
async fn caller_of_a_shared_call_is_answered_after_the_one_that_sent_it_has_left() {
    let (site, api) = (TestServer::serve().await, api());
    let chain = site.with(ReqwestMiddleware::new(CacheLayer::new(&api, LONG, by_url)));
    let first = tokio::spawn(chain.get(site.url("/slow")).send());
    while site.calls.load(Relaxed) == 0 {
        tokio::time::sleep(SHORT).await;
    }
    let mut second = std::pin::pin!(chain.get(site.url("/slow")).send());
    assert!(futures::poll!(&mut second).is_pending());
    first.abort();
    assert_eq!(second.await.unwrap().text().await.unwrap(), "late");
    assert_eq!(api.snapshot().lifetime[Failure], 0);
}

#[tokio::test]
async fn error_is_reqwests_own_after_retries_too() {
    let (site, (_socket, refused), api) = (TestServer::serve().await, refusing(), api());
    let request = || site.client.get(&refused).build().unwrap();
    let result = ReqwestLayer::new(RetryLayer::new(&api)).layer(site.client.clone()).oneshot(request()).await;
    assert!(matches!(result, Err(CallError::Inner(error)) if error.is_connect()));
    let chain = site.with(ReqwestMiddleware::new(RetryLayer::new(&api)));
    assert!(chain.execute(request()).await.unwrap_err().is_connect());
    assert_counts(&api, &[(Failure, 6)]);
}

#[tokio::test]
async fn guards_retry_obeys_retry_after_and_its_filter_sees_the_status() {
    let (site, api) = (TestServer::serve().await, Registry::new().command("api"));
    let is_worth_it = |cause: &Error| cause.downcast_ref().is_some_and(|FailedStatus(status)| *status != 501);
    let guard = Guard::new(RetryLayer::new(&api).only_if(is_worth_it));
    for (path, failures) in [("/status/503", 3), ("/status/501", 4), ("/busy", 5)] {
        guard.run_with(|| site.get(path).send()).await.unwrap();
        assert_counts(&api, &[(Failure, failures)]);
    }
}

#[tokio::test]
async fn guard_gives_the_status_as_its_latest_error() {
    let (site, api) = (TestServer::serve().await, Registry::new().command("api"));
    Guard::new(StandardLayer::new(&api, 1, LONG)).run(site.get("/status/503").send()).await.unwrap();
    assert_eq!(&*api.snapshot().latest_error.unwrap().text, "HTTP 503 Service Unavailable");
}

#[tokio::test]
async fn stalled_body_is_a_timeout_to_reqwest() {
    let (site, api) = (TestServer::serve().await, api());
    let chain = site.with(ReqwestMiddleware::new(TimeoutLayer::new(&api, LONG).body_idle(SHORT)));
    let response = chain.get(site.url("/stall")).send().await.unwrap();
    assert!(response.text().await.unwrap_err().is_timeout());
    assert_counts(&api, &[(Timeout, 1)]);
}
