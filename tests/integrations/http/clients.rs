//! hyper-util's client and reqwest.

use axum::Router;
use http_body_util::BodyExt;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};
use tower_hystrix::http::{HttpClient, by_url};
use tower_hystrix::testing::assert_actions;
use tower_hystrix::{
    Action, CacheLayer, CircuitBreakerLayer, CircuitState, Error, ErrorKind, Outcome, Registry, RequestContext,
    RetryLayer, Standard, StandardLayer, TimeoutLayer,
};

use crate::support::http_server::{Hyper, TestServer, VERSIONS, client, feeds, statuses, text};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

/// A wrapped client has a type that a field can name.
struct Api {
    client: Standard<Hyper, HttpClient>,
}

#[tokio::test]
async fn client_judges_statuses_and_hands_them_over_unchanged() {
    for version in VERSIONS {
        let (site, command) = (TestServer::serve(version, statuses()).await, Registry::new().http_client("api"));
        let api = Api { client: StandardLayer::new(&command, 4, LONG).layer(client(version)) };
        for code in [200, 302, 404, 429, 503] {
            let response = api.client.clone().oneshot(site.get_request(&format!("/{code}"))).await.unwrap();
            assert_eq!(text(response).await, format!("from the handler: {code}"));
        }
        assert_settles(&command, &[(Outcome::Success, 2), (Outcome::BadRequest, 1), (Outcome::Failure, 2)]).await;
    }
}

#[tokio::test]
async fn rejected_client_gets_an_error_and_counted_rejections_open_its_circuit() {
    for version in VERSIONS {
        let (site, command) = (
            TestServer::serve(version, statuses()).await,
            Registry::new().http_client("api").window(LONG * 10).count_rejections(true),
        );
        let kind = async |timeout, path| {
            let layer = StandardLayer::new(&command, 1, timeout).breaker(|breaker| breaker.open_for(LONG));
            layer.layer(client(version)).oneshot(site.get_request(path)).await.unwrap_err().kind()
        };
        assert_eq!(kind(SHORT, "/hang").await, ErrorKind::Timeout);
        tokio::spawn(StandardLayer::new(&command, 1, LONG).layer(client(version)).oneshot(site.get_request("/hang")));
        until_in_flight(&command, 1).await;
        for _ in 0..19 {
            assert_eq!(kind(LONG, "/200").await, ErrorKind::SemaphoreFull);
        }
        assert_eq!(command.circuit().state(), CircuitState::Open);
        assert_eq!(kind(LONG, "/200").await, ErrorKind::CircuitOpen);
    }
}

#[tokio::test]
async fn refused_connection_is_a_failure_with_hypers_error_inside() {
    // Bound and not listening, so the port stays this test's own.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (site, command) = (
        TestServer { address: socket.local_addr().unwrap(), version: VERSIONS[0] },
        Registry::new().http_client("api"),
    );

    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&command))
        .buffer(4)
        .layer(TimeoutLayer::new(&command, LONG));
    let error: Error = service.service(client(site.version)).oneshot(site.get_request("/")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert!(error.downcast_ref::<hyper_util::client::legacy::Error>().unwrap().is_connect());
    assert_settles(&command, &[(Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn download_is_an_open_stream_and_fails_if_it_is_cut() {
    for version in VERSIONS {
        let ((handler, mut feeds), command) = (feeds(), Registry::new().http_client("api"));
        let site = TestServer::serve(version, Router::new().route("/", handler)).await;
        let service = StandardLayer::new(&command, 1, LONG)
            .semaphore(|semaphore| semaphore.max_streams(1))
            .layer(client(version));

        let download = service.clone().oneshot(site.get_request("/")).await.unwrap();
        assert_eq!(service.oneshot(site.get_request("/")).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
        feeds.recv().await.unwrap().fail();
        assert!(download.collect().await.is_err());
        assert_settles(&command, &[(Outcome::Failure, 1), (Outcome::SemaphoreFull, 1)]).await;
    }
}

#[tokio::test]
async fn full_stack_wraps_hyper_with_a_body_that_cannot_be_cloned() {
    for version in VERSIONS {
        let (site, registry) = (TestServer::serve(version, statuses()).await, Registry::new());
        let (command, pool) = (registry.http_client("api"), registry.thread_pool("api").build().unwrap());
        let standard = StandardLayer::new(&command, 4, LONG).request_cache(by_url).fallback(|_| async { Ok("spare") });
        let service = (CacheLayer::new(&command, LONG, by_url).assume_public(), standard.thread_pool(&pool))
            .layer(client(version));
        for (path, body) in [("/200", "from the handler: 200"), ("/200", "from the handler: 200"), ("/500", "spare")] {
            let call = RequestContext::new().scope(service.clone().oneshot(site.get_request(path)));
            assert_eq!(text(call.await.unwrap()).await, body);
        }
        assert_settles(&command, &[(Outcome::Success, 1), (Outcome::CacheHit, 1), (Outcome::Failure, 1)]).await;
    }
}

#[tokio::test]
async fn reqwest_works_through_its_service_impl() {
    let (site, command) = (TestServer::serve(VERSIONS[0], statuses()).await, Registry::new().http_client("api"));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let service =
        StandardLayer::new(&command, 4, LONG).layer(tower::service_fn(move |request: http::Request<String>| {
            let client = client.clone();
            async move { Ok::<_, BoxError>(http::Response::from(client.oneshot(request.try_into()?).await?)) }
        }));
    for code in [200, 500] {
        let request = http::Request::get(site.url(&format!("/{code}"))).body(String::new()).unwrap();
        let response =
            reqwest::Response::from(service.clone().oneshot(request).await.unwrap().map(reqwest::Body::wrap));
        assert_eq!(response.text().await.unwrap(), format!("from the handler: {code}"));
    }
    assert_settles(&command, &[(Outcome::Success, 1), (Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn proxied_body_is_judged_by_each_command_it_passes() {
    let ((handler, mut feeds), registry) = (feeds(), Registry::new());
    let upstream = TestServer::serve(VERSIONS[0], Router::new().route("/", handler)).await;
    let (front, back) = (registry.http_server("front"), registry.http_client("back"));
    let forward = StandardLayer::new(&back, 1, LONG).layer(client(upstream.version));
    let proxy = axum::routing::get(move || forward.oneshot(upstream.get_request("/")));
    let site =
        TestServer::serve(VERSIONS[1], Router::new().route("/", proxy.layer(StandardLayer::new(&front, 1, LONG))))
            .await;

    let response = site.get("/").await;
    assert_eq!((front.snapshot().streams, back.snapshot().streams), (1, 1));
    feeds.recv().await.unwrap().fail();
    assert!(response.collect().await.is_err());
    assert_settles(&front, &[(Outcome::Failure, 1)]).await;
    assert_settles(&back, &[(Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn retry_sends_a_small_body_again_and_a_large_one_once() {
    for (version, size, attempts, action) in VERSIONS
        .into_iter()
        .flat_map(|version| [(version, 1 << 10, 2, Action::Retried), (version, 1 << 17, 1, Action::NotReplayable)])
    {
        let (seen, mut bodies) = tokio::sync::mpsc::unbounded_channel();
        let failing = axum::routing::put(move |body: bytes::Bytes| async move {
            seen.send(body).unwrap();
            http::StatusCode::SERVICE_UNAVAILABLE
        });
        let (site, command) =
            (TestServer::serve(version, Router::new().route("/", failing)).await, Registry::new().http_client("api"));
        let body: Vec<_> = (0..size).map(|n: u32| (n % 251) as u8).collect();

        let service = RetryLayer::new(&command).max_attempts(2).layer(client(version));
        assert_eq!(service.oneshot(site.request("PUT", "/", &[], body.clone().into())).await.unwrap().status(), 503);
        assert_eq!(std::iter::from_fn(|| bodies.try_recv().ok()).collect::<Vec<_>>(), vec![body; attempts]);
        assert_actions(&command, &[(action, 1)]);
    }
}
