//! Unary and streaming methods, on servers that behave as those outside tonic do.

use std::time::Duration;

use futures::future::join_all;
use prost::Message;
use tonic::transport::Channel;
use tonic::{Code, Request};
use tonic_prost::ProstCodec;
use tower::Layer;
use tower_hystrix::grpc::{self, GrpcClient};
use tower_hystrix::{Action, Command, Outcome, Registry, RetryLayer, StandardLayer};

use super::peer::test_on_peer;
use crate::support::grpc_service::{Client, Order};
use crate::support::wait::{LONG, SHORT, assert_settles};

const GET: &str = "/test.Peer/Get";
const STATS: &str = "/test.Peer/GetStreamStats";
const FAIL: &str = "/test.Peer/Fail";
const LIST: &str = "/test.Peer/ListFeatures";
const SUBSCRIBE: &str = "/test.Peer/Subscribe";

fn declared() -> Command<GrpcClient> {
    Registry::new().grpc_client("api").unary([GET, STATS, FAIL]).streaming([LIST, SUBSCRIBE])
}

test_on_peer!(
    stream_outlasts_the_timeout,
    undeclared_method_is_sent_no_timeout_unless_told_to,
    subscriptions_with_a_late_head_are_whole_and_take_no_permit,
    timeout_of_an_undeclared_method_names_the_cure,
    unary_call_that_hangs_after_its_head_times_out,
    every_unary_call_carries_the_deadline,
    status_in_the_trailers_of_a_unary_call_is_retried_and_falls_back,
    request_over_the_size_limit_is_a_bad_request,
);

async fn stream_outlasts_the_timeout(channel: Channel) {
    let api = declared().send_deadline(true);
    let client = Client(StandardLayer::new(&api, 1, Duration::from_millis(400)).layer(channel));
    assert_eq!(client.texts(LIST).await.unwrap(), ["none"; 10]);
    assert_settles(&api, &[(Outcome::Success, 1)]).await;
}

async fn undeclared_method_is_sent_no_timeout_unless_told_to(channel: Channel) {
    let api = Registry::new().grpc_client("api");
    let client = Client(StandardLayer::new(&api, 1, LONG).layer(channel));
    assert_eq!(client.texts(LIST).await.unwrap(), ["none"; 10]);
    api.send_deadline(true);
    assert_eq!(client.call(GET, Order::OK).await.unwrap(), "deadline");
}

async fn subscriptions_with_a_late_head_are_whole_and_take_no_permit(channel: Channel) {
    let api = declared();
    let layer = StandardLayer::new(&api, 1, SHORT).semaphore(|semaphore| semaphore.max_streams(3));
    let client = Client(layer.layer(channel));
    let ends = join_all((0..4).map(|_| client.texts(SUBSCRIBE))).await;
    let ends: Vec<_> = ends.into_iter().map(|end| end.map(|texts| texts.len()).map_err(|end| end.code())).collect();
    assert_eq!(ends, [Ok(1), Ok(1), Ok(1), Err(Code::ResourceExhausted)]);
    assert_settles(&api, &[(Outcome::Success, 3), (Outcome::SemaphoreFull, 1)]).await;
    assert_eq!(api.snapshot().streams, 0);
}

async fn timeout_of_an_undeclared_method_names_the_cure(channel: Channel) {
    let client = Client(StandardLayer::new(&Registry::new().grpc_client("api"), 1, SHORT).layer(channel));
    let status = client.texts(SUBSCRIBE).await.unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded);
    assert!(status.message().contains("declare it with `streaming` or `descriptors`"), "{status}");
}

async fn unary_call_that_hangs_after_its_head_times_out(channel: Channel) {
    let api = declared();
    let client = Client(StandardLayer::new(&api, 1, SHORT * 6).layer(channel));
    let status = client.call(STATS, Order::OK).await.unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
    assert!(!status.message().contains("declare"), "{status}");
    assert_settles(&api, &[(Outcome::Timeout, 1)]).await;
}

async fn every_unary_call_carries_the_deadline(channel: Channel) {
    let api = declared();
    let client = Client(StandardLayer::new(&api, 100, LONG).layer(channel));
    let answers = join_all((0..100).map(|_| client.call(GET, Order::OK))).await;
    assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), ["deadline"; 100]);
    assert_settles(&api, &[(Outcome::Success, 100)]).await;
}

async fn status_in_the_trailers_of_a_unary_call_is_retried_and_falls_back(channel: Channel) {
    let api = declared();
    let standard = StandardLayer::new(&api, 1, LONG);
    let retried = Client((RetryLayer::new(&api).idempotent(), standard.clone()).layer(channel.clone()));
    let status = retried.call(FAIL, Order::OK).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "in the trailers"));
    assert_eq!(api.snapshot().lifetime[Action::Retried], 2);

    let spare = standard.fallback(|_| async { Ok(grpc::message("spare".to_owned().encode_to_vec())) });
    assert_eq!(Client(spare.layer(channel)).call(FAIL, Order::OK).await.unwrap(), "spare");
    assert_settles(&api, &[(Outcome::Failure, 4)]).await;
}

async fn request_over_the_size_limit_is_a_bad_request(channel: Channel) {
    for api in [declared(), Registry::new().grpc_client("api")] {
        let mut client = Client(StandardLayer::new(&api, 1, LONG).layer(channel.clone())).ready().await;
        let codec = ProstCodec::<String, String>::default();
        let status = client.unary(Request::new("x".repeat(2_048)), GET.parse().unwrap(), codec).await.unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert_settles(&api, &[(Outcome::BadRequest, 1)]).await;
    }
}
