//! How methods are declared, and what the layers make of each kind.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, sleep, timeout};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::grpc::GrpcClient;
use tower_hystrix::testing::{assert_counts, assert_idle};
use tower_hystrix::{CircuitBreakerLayer, CircuitState, Command, Outcome, Registry, StandardLayer, TimeoutLayer};

use crate::support::grpc_service::{Client, Order, ScriptedService, framed, raw};

const SECOND: Duration = Duration::from_secs(1);
const CHECK: &str = "/grpc.health.v1.Health/Check";
const WATCH: &str = "/grpc.health.v1.Health/Watch";

/// The `grpc-timeout` that a call goes out with, from a client whose timeout is five seconds.
async fn sent_by(api: &Command<GrpcClient>, path: &str) -> Option<http::HeaderValue> {
    let echo = service_fn(|request: http::Request<Body>| async move {
        let mut response = Status::ok("").into_http::<Body>();
        response.headers_mut().extend(request.headers().clone());
        Ok::<_, Infallible>(response)
    });
    let client = TimeoutLayer::new(api, SECOND * 5).layer(echo);
    client.oneshot(raw(path, &[], Vec::new())).await.unwrap().headers_mut().remove("grpc-timeout")
}

async fn sent(path: &str) -> Option<http::HeaderValue> {
    let api = Registry::new().grpc_client("api").descriptors(tonic_health::pb::FILE_DESCRIPTOR_SET);
    sent_by(&api.unary(["a.B/Watch"]), path).await
}

#[tokio::test(start_paused = true)]
async fn declared_method_wins_over_descriptors_in_either_order() {
    let (api, descriptors) = (|| Registry::new().grpc_client("api"), tonic_health::pb::FILE_DESCRIPTOR_SET);
    for api in [api().streaming([CHECK]).descriptors(descriptors), api().descriptors(descriptors).streaming([CHECK])] {
        assert_eq!(sent_by(&api, CHECK).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_is_sent_only_with_a_method_that_is_declared_unary() {
    for unary in [CHECK, "/a.B/Watch", "/an/origin/grpc.health.v1.Health/Check"] {
        assert_eq!(sent(unary).await.unwrap(), "5000000u", "{unary}");
    }
    for other in [WATCH, "/a.B/Get", "/"] {
        assert_eq!(sent(other).await, None, "{other}");
    }
}

#[tokio::test(start_paused = true)]
async fn remote_callers_deadline_is_passed_on_with_every_method_even_under_a_nearer_timeout() {
    let handler = service_fn(|_| async {
        for (path, expected) in [(CHECK, "2000000u"), (WATCH, "9000000u"), ("/a.B/Get", "9000000u")] {
            assert_eq!(sent(path).await.unwrap(), expected, "{path}");
        }
        Ok::<_, Infallible>(Status::ok("").into_http::<Body>())
    });
    let front = Registry::new().grpc_server("front");
    let request = raw("/a.B/C", &[("grpc-timeout", "9S")], Vec::new());
    TimeoutLayer::new(&front, SECOND * 2).layer(handler).oneshot(request).await.unwrap();
    assert_counts(&front, &[(Outcome::Success, 1)]);
}

#[test]
#[should_panic = "as in \"/package.Service/Method\", but got \"GetItem\""]
fn name_with_no_service_is_refused() {
    Registry::new().grpc_client("api").unary(["GetItem"]);
}

#[test]
#[should_panic = "expects an encoded `FileDescriptorSet`"]
fn text_of_a_proto_file_is_refused() {
    Registry::new().grpc_client("api").descriptors(b"syntax = \"proto3\";");
}

async fn answer_after(wait: Duration) -> Result<http::Response<Body>, Infallible> {
    sleep(wait).await;
    Ok(Status::ok("").into_http())
}

#[tokio::test(start_paused = true)]
async fn fallback_does_not_give_up_early_on_a_stream() {
    for (path, code) in [(WATCH, "0"), (CHECK, "5")] {
        let registry = Registry::new();
        let api = registry.grpc_client("api").descriptors(tonic_health::pb::FILE_DESCRIPTOR_SET);
        let layer = StandardLayer::new(&api, 1, SECOND * 5).fallback(|_| async { Ok(Status::not_found("")) });
        let client = layer.layer(service_fn(|_| answer_after(Duration::from_millis(950))));
        let outer = TimeoutLayer::new(&registry.grpc_server("outer"), SECOND).layer(client);
        assert_eq!(outer.oneshot(raw(path, &[], Vec::new())).await.unwrap().headers()["grpc-status"], code);
    }
}

#[tokio::test(start_paused = true)]
async fn quiet_subscription_is_neither_slow_nor_a_timeout_and_passes_as_a_probe() {
    let api = Registry::new().grpc_client("api").streaming([WATCH]);
    let layer = StandardLayer::new(&api, 1, SECOND).breaker(|breaker| breaker.min_calls(1).slow_calls(SECOND, 1));
    let watch = || layer.layer(service_fn(|_| answer_after(SECOND * 60))).oneshot(raw(WATCH, &[], Vec::new()));
    timeout(SECOND * 30, watch()).await.unwrap_err();
    watch().await.unwrap();
    assert_counts(&api, &[(Outcome::Cancelled, 1), (Outcome::Success, 1)]);
    assert_eq!(api.circuit().state(), CircuitState::Closed);

    api.circuit().trip();
    sleep(SECOND * 6).await;
    let probe = tokio::spawn(watch());
    sleep(SECOND * 6).await;
    let _next = tokio::spawn(watch());
    sleep(SECOND).await;
    assert_eq!((api.circuit().state(), probe.is_finished()), (CircuitState::Closed, false));
}

#[tokio::test(start_paused = true)]
async fn call_dropped_before_any_message_is_a_success_only_if_it_is_declared_a_stream() {
    for (is_declared, count, reads, outcome) in [
        (false, 0, true, Outcome::Timeout),
        (false, 0, false, Outcome::Cancelled),
        (false, 1, true, Outcome::Success),
        (true, 0, true, Outcome::Success),
    ] {
        let api = Registry::new().grpc_client("api").streaming(is_declared.then_some("/test.Scripted/Count"));
        let client = Client(StandardLayer::new(&api, 1, SECOND).layer(ScriptedService));
        let stream = client.count(Order::HANG.after(count)).await.unwrap();
        if reads {
            timeout(SECOND * 5, stream.count()).await.unwrap_err();
        } else {
            drop(stream);
        }
        assert_counts(&api, &[(outcome, 1)]);
        assert_idle(&api);
    }
}

#[tokio::test(start_paused = true)]
async fn server_waits_for_an_upload_that_is_declared_a_stream() {
    let api = Registry::new().grpc_server("api").streaming(["/test.Scripted/Gather"]);
    let orders = stream::iter(0..5).then(|_| async {
        sleep(SECOND).await;
        Ok::<_, Infallible>(Frame::data(Bytes::from(framed(&Order::OK))))
    });
    let request = raw("/test.Scripted/Gather", &[], Vec::new()).map(|_| Body::new(StreamBody::new(orders)));
    let response = StandardLayer::new(&api, 1, SECOND).layer(ScriptedService).oneshot(request).await.unwrap();
    assert_eq!(response.collect().await.unwrap().trailers().unwrap()["grpc-status"], "0");
    assert_counts(&api, &[(Outcome::Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn unary_answer_that_is_too_large_to_hold_back_arrives_in_full_and_is_still_timed() {
    let api = Registry::new().grpc_client("api").unary([CHECK]);
    let huge = service_fn(|_| async {
        let frames = stream::repeat(Bytes::from(vec![0; 1 << 20])).take(20).map(Frame::data).map(Ok::<_, Infallible>);
        Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames.chain(stream::pending()))))
    });
    let started = Instant::now();
    let response = StandardLayer::new(&api, 1, SECOND).layer(huge).oneshot(raw(CHECK, &[], Vec::new())).await.unwrap();
    assert_eq!(started.elapsed(), Duration::ZERO);
    let body = response.collect().await.unwrap();
    assert_eq!((&body.trailers().unwrap()["grpc-status"], started.elapsed().as_secs()), (&4.into(), 1));
    assert_eq!(body.to_bytes().len(), 20 << 20);
    assert_counts(&api, &[(Outcome::Timeout, 1)]);
}

#[tokio::test(start_paused = true)]
async fn unary_answer_that_came_in_time_can_be_read_late() {
    let api = Registry::new().grpc_client("api").unary(["/test.Scripted/Unary"]);
    let request = raw("/test.Scripted/Unary", &[], framed(&Order::OK));
    let response = StandardLayer::new(&api, 1, SECOND).layer(ScriptedService).oneshot(request).await.unwrap();
    sleep(SECOND * 5).await;
    assert_eq!(response.collect().await.unwrap().trailers().unwrap()["grpc-status"], "0");
    assert_counts(&api, &[(Outcome::Success, 1)]);
}

#[tokio::test]
async fn unary_answer_that_breaks_off_is_a_failure() {
    for (end, code) in [(None, Code::Unknown), (Some(Status::cancelled("reset")), Code::Cancelled)] {
        let api = Registry::new().grpc_client("api").unary(["/test.Scripted/Unary"]);
        let broken = service_fn(move |_| {
            let frames = [Ok(Frame::data(Bytes::from_static(&[0; 5])))].into_iter().chain(end.clone().map(Err));
            async { Ok::<_, Infallible>(http::Response::new(StreamBody::new(stream::iter(frames)))) }
        });
        assert_eq!(Client(CircuitBreakerLayer::new(&api).layer(broken)).code(Order::OK).await, code);
        assert_counts(&api, &[(Outcome::Failure, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn stream_that_the_server_resets_at_the_deadline_is_a_timeout() {
    let api = Registry::new().grpc_client("api").unary(["/test.Scripted/Unary"]);
    let strict = service_fn(|_| async {
        let reset = stream::once(sleep(SECOND)).map(|()| Err::<Frame<Bytes>, _>(Status::cancelled("reset")));
        Ok::<_, Infallible>(http::Response::new(StreamBody::new(reset)))
    });
    assert_eq!(Client(TimeoutLayer::new(&api, SECOND).layer(strict)).code(Order::OK).await, Code::DeadlineExceeded);
    assert_counts(&api, &[(Outcome::Timeout, 1)]);
}
