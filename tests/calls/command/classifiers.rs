//! Every classifier returns a `Verdict` or an `Option<Verdict>`, and `None` means the default.

use std::convert::Infallible;
use std::future::ready;
use std::io::{self, ErrorKind::NotFound};

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::Outcome::{BadRequest, Failure, FallbackRequested, Success};
use tower_hystrix::testing::assert_counts;
use tower_hystrix::{Command, Registry, SemaphoreLayer, Verdict};

use crate::support::log::Log;

async fn call(command: &Command, answer: io::Result<u32>) {
    _ = SemaphoreLayer::new(command, 1).layer(service_fn(ready)).oneshot(answer).await;
}

#[tokio::test]
async fn none_leaves_errors_and_answers_to_the_default() {
    let users = Registry::new()
        .command("users")
        .classify_errors(|error: &io::Error| (error.kind() == NotFound).then_some(Verdict::BadRequest))
        .classify_answers(|answer: &u32| (*answer == 0).then_some(Verdict::FallbackRequested));
    for answer in [Err(NotFound.into()), Err(io::Error::other("down")), Ok(0), Ok(1)] {
        call(&users, answer).await;
    }
    assert_counts(&users, &[(BadRequest, 1), (Failure, 1), (FallbackRequested, 1), (Success, 1)]);
}

#[tokio::test]
async fn classifier_that_returns_none_is_not_reported_as_missing_the_type() {
    let log = Log::capture();
    let users = Registry::new().command("users").classify_errors(|_: &io::Error| None);
    for _ in 0..10 {
        call(&users, Err(io::Error::other("down"))).await;
    }
    assert_counts(&users, &[(Failure, 10)]);
    assert_eq!(log.text(), "");
}

#[tokio::test]
async fn first_verdict_of_several_classifiers_wins() {
    let users = Registry::new()
        .command("users")
        .classify_dyn_errors(|error| (error.to_string() == "busy").then_some(Verdict::FallbackRequested))
        .classify_errors(|_: &io::Error| Verdict::BadRequest);
    call(&users, Err(io::Error::other("busy"))).await;
    call(&users, Err(io::Error::other("malformed"))).await;
    assert_counts(&users, &[(FallbackRequested, 1), (BadRequest, 1)]);
}

#[tokio::test]
async fn http_and_grpc_classifiers_take_a_bare_verdict() {
    let registry = Registry::new();
    let http = registry.http_client("http").classify_responses(|_| Verdict::BadRequest);
    let grpc = registry.grpc_client("grpc").classify_statuses(|_, _| Verdict::BadRequest);
    let ok = || http::Response::builder().header("grpc-status", "0").body(String::new()).unwrap();
    let (inner, request) = (service_fn(|_| ready(Ok::<_, Infallible>(ok()))), || http::Request::new(String::new()));
    SemaphoreLayer::new(&http, 1).layer(inner).oneshot(request()).await.unwrap();
    SemaphoreLayer::new(&grpc, 1).layer(inner).oneshot(request()).await.unwrap();
    assert_counts(&http, &[(BadRequest, 1)]);
    assert_counts(&grpc, &[(BadRequest, 1)]);
}
