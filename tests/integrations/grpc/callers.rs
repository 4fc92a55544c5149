//! Nothing that a remote caller does can open the circuit of a healthy service.

use std::time::Duration;

use futures::StreamExt;
use tonic::Code;
use tonic::transport::Channel;
use tower::{Layer, ServiceExt};
use tower_hystrix::grpc::GrpcServer;
use tower_hystrix::{Command, Outcome, Registry, StandardLayer, TimeoutLayer};

use crate::support::grpc_service::{Client, Order, ScriptedService, drain, framed, raw, serve};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

/// A server whose circuit opens on the first error.
fn touchy(
    limit: impl FnOnce(TimeoutLayer<GrpcServer>) -> TimeoutLayer<GrpcServer>,
    timeout: Duration,
) -> (Command<GrpcServer>, Channel) {
    let api = Registry::new().grpc_server("api");
    let standard =
        StandardLayer::new(&api, 4, timeout).breaker(|breaker| breaker.consecutive_failures(1).open_for(LONG));
    let channel = serve((standard, limit(TimeoutLayer::new(&api, LONG))).layer(ScriptedService));
    (api, channel)
}

#[tokio::test]
async fn request_that_tonic_cannot_read_is_a_bad_request_though_it_says_internal() {
    let (api, channel) = touchy(|limit| limit, LONG);
    let bodies = [
        Vec::new(),
        vec![0, 0, 0, 0, 1, 0xff],
        vec![0, 0, 0, 0, 9, 1],
        vec![1, 0, 0, 0, 0],
        vec![7, 0, 0, 0, 0],
        framed(&Order::OK).repeat(2),
    ];
    for body in &bodies {
        let response = channel.clone().oneshot(raw("/test.Scripted/Unary", &[], body.clone())).await.unwrap();
        assert_eq!(response.headers()["grpc-status"], "13", "{body:?}");
    }
    let in_a_stream = channel.oneshot(raw("/test.Scripted/Chat", &[], bodies[1].clone())).await.unwrap();
    let trailers = http_body_util::BodyExt::collect(in_a_stream).await.unwrap().trailers().cloned();
    assert_eq!(trailers.unwrap()["grpc-status"], "13");
    assert_settles(&api, &[(Outcome::BadRequest, 7)]).await;
}

#[tokio::test]
async fn caller_who_hangs_up_harms_nothing() {
    let (api, channel) = touchy(|limit| limit, LONG);
    let scripted = Client(channel);
    let mut unary = Box::pin(scripted.unary(Order::HANG));
    tokio::select! {
        _ = &mut unary => panic!("it hangs"),
        () = until_in_flight(&api, 1) => drop(unary),
    }
    assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;

    let mut watch = scripted.count(Order::HANG.after(1)).await.unwrap();
    assert_eq!(watch.next().await.unwrap().unwrap(), 0);
    drop(watch);
    assert_settles(&api, &[(Outcome::Cancelled, 1), (Outcome::Success, 1)]).await;
}

#[tokio::test]
async fn caller_who_never_finishes_its_request_harms_nothing() {
    let (api, channel) = touchy(|limit| limit, SHORT);
    for method in ["Gather", "Unary"] {
        assert_eq!(
            Client(channel.clone()).open(method, vec![Order::OK]).await.unwrap_err().code(),
            Code::DeadlineExceeded
        );
    }
    assert_settles(&api, &[(Outcome::Cancelled, 2)]).await;
}

#[tokio::test]
async fn caller_who_falls_silent_in_a_chat_harms_nothing() {
    let (api, channel) = touchy(|limit| limit.body_idle(SHORT), LONG);
    let chat = Client(channel).open("Chat", Vec::new()).await.unwrap();
    assert_eq!(drain(chat).await.1, Code::DeadlineExceeded);
    assert_settles(&api, &[(Outcome::Cancelled, 1)]).await;
}

#[tokio::test(start_paused = true)]
async fn caller_who_reads_slowly_harms_neither_the_server_nor_its_own_client() {
    let registry = Registry::new();
    let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
    let stack = (StandardLayer::new(&client, 1, LONG), TimeoutLayer::new(&server, LONG).body_total(SHORT));
    let stream = Client(stack.layer(ScriptedService)).count(Order::HANG.after(3)).await.unwrap();
    tokio::time::sleep(SHORT * 2).await;
    assert_settles(&server, &[(Outcome::Cancelled, 1)]).await;
    assert_eq!(drain(stream).await.1, Code::DeadlineExceeded);
    assert_settles(&client, &[(Outcome::Cancelled, 1)]).await;
}
