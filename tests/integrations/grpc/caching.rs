//! A gRPC call is cached only by a key that the user supplies.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, stream};
use tokio::time::{Instant, sleep};
use tonic::Code;
use tonic::body::Body;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::http::by_url;
use tower_hystrix::{CacheLayer, CircuitBreakerLayer, Outcome, Registry, RetryLayer, TimeoutLayer};

use crate::support::grpc_service::{Client, Order, ScriptedService, drain, framed, given_key, raw, serve, with_header};
use crate::support::wait::{LONG, SHORT, assert_settles};

const SECOND: Duration = Duration::from_secs(1);

fn item(headers: &[(&str, &str)]) -> http::Request<Body> {
    raw("/test.Scripted/Unary", &[&[("x-item", "1")], headers].concat(), framed(&Order::OK))
}

/// A call whose message never comes.
fn trickled_item() -> http::Request<Body> {
    let frames = stream::pending::<Result<http_body::Frame<bytes::Bytes>, Infallible>>();
    item(&[]).map(|_| Body::new(http_body_util::StreamBody::new(frames)))
}

#[tokio::test]
async fn call_with_no_key_is_never_cached_even_by_its_url() {
    let api = Registry::new().grpc_client("api");
    let scripted = Client(
        (CacheLayer::new(&api, LONG, by_url), CacheLayer::new(&api, LONG, given_key)).layer(serve(ScriptedService)),
    );
    assert_eq!(scripted.code(Order::OK).await, Code::Ok);
    assert_eq!(scripted.code(Order::of(Code::NotFound)).await, Code::NotFound);
    assert_settles(&api, &[(Outcome::Success, 1), (Outcome::BadRequest, 1)]).await;
}

#[tokio::test]
async fn one_key_mixes_up_neither_methods_nor_users() {
    let api = Registry::new().grpc_server("api");
    let scripted = Client(serve(CacheLayer::new(&api, LONG, given_key).layer(ScriptedService)));
    for _ in 0..2 {
        for name in ["ada", "bob"] {
            let mut request = with_header("x-item", "1", Order::OK);
            request.metadata_mut().insert("authorization", name.parse().unwrap());
            assert_eq!(scripted.unary(request).await.unwrap(), name);
        }
        assert_eq!(scripted.unary(with_header("x-item", "1", Order::OK)).await.unwrap(), "real");
        let stream = scripted.count(with_header("x-item", "1", Order::OK.after(3))).await.unwrap();
        assert_eq!(drain(stream).await, (vec![0, 1, 2], Code::Ok));
    }
    assert_settles(&api, &[(Outcome::Success, 4), (Outcome::CacheHit, 4)]).await;
}

#[tokio::test]
async fn stream_that_fails_or_never_ends_is_passed_on_and_not_kept() {
    let api = Registry::new().grpc_client("api");
    let scripted = Client(CacheLayer::new(&api, LONG, given_key).layer(serve(ScriptedService)));
    for code in [Code::Unavailable, Code::NotFound] {
        let stream = scripted.count(with_header("x-item", "1", Order::of(code).after(2))).await.unwrap();
        assert_eq!(drain(stream).await, (vec![0, 1], code));
    }
    let mut watch = scripted.count(with_header("x-item", "1", Order::HANG.after(1))).await.unwrap();
    assert_eq!(watch.message().await.unwrap(), Some(0));
    drop(watch);
    assert_settles(&api, &[(Outcome::Failure, 1), (Outcome::BadRequest, 1), (Outcome::Success, 1)]).await;
}

#[tokio::test(start_paused = true)]
async fn caller_who_trickles_its_message_holds_up_nobody_and_the_others_still_share() {
    let api = Registry::new().grpc_server("api");
    let slow = service_fn(|request| ScriptedService.oneshot(request).then(|response| sleep(SHORT).map(|()| response)));
    let service = (TimeoutLayer::new(&api, SECOND), CacheLayer::new(&api, LONG, given_key)).layer(slow);
    let send = async |(delay, request)| {
        sleep(Duration::from_millis(delay)).await;
        let started = Instant::now();
        service.clone().oneshot(request).await.unwrap();
        started.elapsed().as_millis()
    };
    let took = join_all([(0, trickled_item()), (10, item(&[])), (20, item(&[]))].map(&send)).await;
    assert_eq!(took, [1_000, 50, 40]);
    assert_settles(&api, &[(Outcome::Cancelled, 1), (Outcome::Success, 1), (Outcome::CacheHit, 1)]).await;
}

#[tokio::test(start_paused = true)]
async fn trickled_message_harms_no_health_in_attempts_inside_the_cache() {
    let api = Registry::new().grpc_server("api");
    let attempts = (RetryLayer::new(&api).idempotent(), TimeoutLayer::new(&api, SECOND));
    (CacheLayer::new(&api, LONG, given_key), attempts).layer(ScriptedService).oneshot(trickled_item()).await.unwrap();
    assert_settles(&api, &[(Outcome::Cancelled, 3)]).await;
}

#[tokio::test]
async fn callers_short_deadline_harms_no_dependency_behind_a_cache() {
    let registry = Registry::new();
    let (front, back) = (registry.grpc_server("front"), registry.grpc_client("back"));
    let stack = (CacheLayer::new(&back, LONG, given_key), TimeoutLayer::new(&back, LONG));
    let dependency = Client(stack.layer(serve(ScriptedService)));
    let handler = service_fn(|_| async {
        let status = dependency.unary(with_header("x-item", "1", Order::HANG)).await.unwrap_err();
        Ok::<_, Infallible>(status.into_http::<Body>())
    });
    CircuitBreakerLayer::new(&front).layer(handler).oneshot(item(&[("grpc-timeout", "20m")])).await.unwrap();
    assert_settles(&back, &[(Outcome::Cancelled, 1)]).await;
}

#[tokio::test]
async fn calls_whose_metadata_differs_share_an_answer_only_if_it_is_declared_public() {
    for (is_public, header, hits) in
        [(false, "l5d-client-id", 0), (true, "l5d-client-id", 1), (true, "authorization", 0)]
    {
        let api = Registry::new().grpc_server("api");
        let cache = CacheLayer::new(&api, LONG, given_key);
        let scripted = Client(serve(if is_public { cache.assume_public() } else { cache }.layer(ScriptedService)));
        for name in ["ada", "bob"] {
            let mut request = with_header("x-item", "1", Order::OK);
            request.metadata_mut().insert(header, name.parse().unwrap());
            scripted.unary(request).await.unwrap();
        }
        assert_settles(&api, &[(Outcome::Success, 2 - hits), (Outcome::CacheHit, hits)]).await;
    }
}
