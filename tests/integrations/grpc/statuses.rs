//! How statuses are judged, in the head and in the trailers, and the statuses of rejections.

use std::convert::Infallible;
use std::error::Error as _;

use http_body_util::BodyExt;
use prost::Message;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::testing::assert_counts;
use tower_hystrix::{
    CircuitBreakerLayer, CircuitState, Error, ErrorKind, FallbackLayer, Outcome, Registry, StandardLayer, TimeoutLayer,
    Verdict, grpc,
};

use crate::support::grpc_service::{Client, Order, ScriptedService, drain, raw, serve};
use crate::support::wait::{LONG, SHORT, assert_settles, until_in_flight};

#[tokio::test]
async fn every_code_is_judged_alike_in_the_head_and_in_the_trailers() {
    for code in (0..=16).map(Code::from) {
        let registry = Registry::new();
        let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
        let channel = serve(StandardLayer::new(&server, 4, LONG).layer(ScriptedService));
        let scripted = Client(StandardLayer::new(&client, 4, LONG).layer(channel));

        assert_eq!(scripted.code(Order::of(code)).await, code);
        assert_eq!(drain(scripted.count(Order::of(code).after(2)).await.unwrap()).await, (vec![0, 1], code));
        let (on_server, on_client) = match code {
            Code::Ok => (Outcome::Success, Outcome::Success),
            Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => (Outcome::Failure, Outcome::Failure),
            Code::DeadlineExceeded => (Outcome::Timeout, Outcome::Timeout),
            Code::ResourceExhausted => (Outcome::BadRequest, Outcome::Failure),
            _ => (Outcome::BadRequest, Outcome::BadRequest),
        };
        assert_settles(&server, &[(on_server, 2)]).await;
        assert_settles(&client, &[(on_client, 2)]).await;
    }
}

#[tokio::test]
async fn unavailable_in_trailers_opens_the_circuit_and_not_found_does_not() {
    let api = Registry::new().grpc_server("api").window(LONG * 10);
    let scripted = Client(serve(CircuitBreakerLayer::new(&api).open_for(LONG).layer(ScriptedService)));
    for _ in 0..100 {
        assert_eq!(scripted.code(Order::of(Code::NotFound)).await, Code::NotFound);
    }
    assert_eq!(api.circuit().state(), CircuitState::Closed);
    for _ in 0..20 {
        drain(scripted.count(Order::of(Code::Unavailable).after(2)).await.unwrap()).await;
    }
    assert_eq!(api.circuit().state(), CircuitState::Open);
}

#[tokio::test]
async fn failure_of_a_stream_whose_request_is_still_open_counts() {
    let registry = Registry::new();
    let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
    let channel = serve(StandardLayer::new(&server, 4, LONG).layer(ScriptedService));
    let scripted = Client(StandardLayer::new(&client, 4, LONG).layer(channel));
    let chat = scripted.open("Chat", vec![Order::OK.after(1), Order::of(Code::Internal)]).await.unwrap();
    assert_eq!(drain(chat).await, (vec![0], Code::Internal));
    assert_settles(&server, &[(Outcome::Failure, 1)]).await;
    assert_settles(&client, &[(Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn classifier_judges_the_head_and_the_trailers() {
    let api = Registry::new()
        .grpc_server("api")
        .classify_statuses(|code, _| (code == Code::Aborted).then_some(Verdict::Failure));
    let scripted = Client(serve(StandardLayer::new(&api, 4, LONG).layer(ScriptedService)));
    scripted.code(Order::of(Code::Aborted)).await;
    drain(scripted.count(Order::of(Code::Aborted).after(1)).await.unwrap()).await;
    scripted.code(Order::of(Code::NotFound)).await;
    assert_settles(&api, &[(Outcome::Failure, 2), (Outcome::BadRequest, 1)]).await;
}

#[tokio::test]
async fn answer_with_no_status_is_a_failure_unless_it_is_not_grpc() {
    for (status, media, body, on_server, on_client) in [
        (200, "application/grpc", "", Outcome::Failure, Outcome::Failure),
        (200, "application/grpc+proto", "\0\0\0\0\0", Outcome::Failure, Outcome::Failure),
        (200, "application/grpc-web", "frames", Outcome::Failure, Outcome::Failure),
        (200, "text/html", "a page", Outcome::Success, Outcome::Failure),
        (502, "text/html", "a proxy's page", Outcome::Failure, Outcome::Failure),
        (404, "text/html", "", Outcome::BadRequest, Outcome::BadRequest),
    ] {
        let registry = Registry::new();
        let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
        let answer = service_fn(move |_| async move {
            let response = http::Response::builder().status(status).header("content-type", media);
            Ok::<_, Infallible>(response.body(body.to_owned()).unwrap())
        });
        let service = (CircuitBreakerLayer::new(&client), CircuitBreakerLayer::new(&server)).layer(answer);
        service.oneshot(raw("/a.B/C", &[], Vec::new())).await.unwrap().collect().await.unwrap();
        assert_counts(&server, &[(on_server, 1)]);
        assert_counts(&client, &[(on_client, 1)]);
    }
}

#[tokio::test]
async fn grpc_body_in_memory_with_no_trailers_is_a_failure() {
    let api = Registry::new().grpc_client("api");
    let full = || http_body_util::Full::new(bytes::Bytes::from_static(&[0; 5]));
    let service = CircuitBreakerLayer::new(&api)
        .layer(service_fn(|_| async { Ok::<_, Infallible>(http::Response::new(full())) }));
    service.oneshot(raw("/a.B/C", &[], Vec::new())).await.unwrap().collect().await.unwrap();
    assert_counts(&api, &[(Outcome::Failure, 1)]);
}

macro_rules! rejections {
    ($name:ident, $protocol:ident, $mount:expr) => {
        #[tokio::test]
        async fn $name() {
            let api = Registry::new().$protocol("api");
            let pick = |request: &http::Request<tonic::body::Body>| {
                if request.headers().contains_key("x-short") { SHORT } else { LONG }
            };
            let breaker = CircuitBreakerLayer::new(&api).open_for(LONG);
            let stack = (
                breaker,
                tower_hystrix::SemaphoreLayer::new(&api, 2).max_streams(2),
                TimeoutLayer::per_request(&api, pick),
            );
            let scripted = Client($mount(stack));

            assert_eq!(
                scripted.code(crate::support::grpc_service::with_header("x-short", "", Order::HANG)).await,
                Code::DeadlineExceeded
            );
            until_in_flight(&api, 0).await;
            let streams = (scripted.count(Order::HANG).await.unwrap(), scripted.count(Order::HANG).await.unwrap());
            assert_eq!(scripted.code(Order::OK).await, Code::ResourceExhausted);
            drop(streams.0);
            until_in_flight(&api, 1).await;
            assert_eq!(scripted.code(Order::OK).await, Code::Ok);

            api.circuit().trip();
            let open = scripted.unary(Order::OK).await.unwrap_err();
            assert_eq!((open.code(), open.message()), (Code::Unavailable, "circuit is open"));
            api.circuit().reset();
            assert_eq!(scripted.code(Order::OK).await, Code::Ok);
        }
    };
}

rejections!(server_rejects_with_the_right_codes_and_stays_usable, grpc_server, |stack| serve(Layer::layer(
    &stack,
    ScriptedService
)));
rejections!(channel_rejects_with_the_right_codes_and_stays_usable, grpc_client, |stack| Layer::layer(
    &stack,
    serve(ScriptedService)
));

#[tokio::test]
async fn rejections_can_be_replaced() {
    let api = Registry::new().grpc_server("api").reject_with(|_| Status::not_found("try the other region"));
    let scripted = Client(serve(CircuitBreakerLayer::new(&api).layer(ScriptedService)));
    api.circuit().force_open();
    assert_eq!(scripted.unary(Order::OK).await.unwrap_err().message(), "try the other region");
    assert_settles(&api, &[(Outcome::CircuitOpen, 1)]).await;
}

#[tokio::test]
async fn unreachable_server_is_unavailable_with_both_errors_inside() {
    // Bound and not listening, so the port stays this test's own.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = tonic::transport::Channel::from_shared(format!("http://{}", socket.local_addr().unwrap())).unwrap();
    let api = Registry::new().grpc_client("api");

    let status =
        Client(StandardLayer::new(&api, 4, LONG).layer(endpoint.connect_lazy())).unary(Order::OK).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    let error: &Error = status.source().unwrap().downcast_ref().unwrap();
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert!(error.downcast_ref::<tonic::transport::Error>().is_some());
    assert_settles(&api, &[(Outcome::Failure, 1)]).await;
}

#[tokio::test]
async fn question_mark_in_a_handler_sends_a_code_and_no_text() {
    let registry = Registry::new();
    let api = registry.grpc_server("api");
    let db = registry.command("secret-db").classify_errors(|status: &Status| match status.code() {
        Code::NotFound => Verdict::BadRequest,
        _ => Verdict::Failure,
    });
    let mut query = StandardLayer::new(&db, 1, LONG)
        .layer(service_fn(|code| async move { Err::<(), _>(Status::new(code, "secret")) }));
    let mut held = None;
    for (inner, sent) in
        [(Code::DataLoss, Code::Internal), (Code::NotFound, Code::NotFound), (Code::Ok, Code::ResourceExhausted)]
    {
        if sent == Code::ResourceExhausted {
            held = Some(tower::Service::call(&mut query, inner));
        }
        let status = Status::from(query.clone().oneshot(inner).await.unwrap_err());
        assert_eq!(status.code(), sent);
        let handler =
            service_fn(move |_| std::future::ready(Ok::<_, Infallible>(status.clone().into_http::<String>())));
        let response =
            CircuitBreakerLayer::new(&api).layer(handler).oneshot(raw("/a.B/C", &[], Vec::new())).await.unwrap();
        assert!(!format!("{:?}", response.headers()).contains("secret"));
    }
    drop(held);
    assert_counts(&api, &[(Outcome::Failure, 2), (Outcome::BadRequest, 1)]);
}

#[tokio::test]
async fn fallback_answers_with_a_message_or_a_status() {
    let registry = Registry::new();
    let (server, client) = (registry.grpc_server("server"), registry.grpc_client("client"));
    let spare = FallbackLayer::with_head(&server, |cause: Error, head| async move {
        Ok(grpc::message(format!("{:?} of {}", cause.kind(), head.uri.path()).encode_to_vec()))
    });
    let scripted = Client(serve(spare.layer(ScriptedService)));
    assert_eq!(scripted.unary(Order::of(Code::Internal)).await.unwrap(), "Failure of /test.Scripted/Unary");
    assert_eq!(scripted.unary(Order::ASK_FOR_FALLBACK).await.unwrap(), "FallbackRequested of /test.Scripted/Unary");
    assert_eq!(scripted.code(Order::of(Code::NotFound)).await, Code::NotFound);
    assert_settles(&server, &[(Outcome::Failure, 1), (Outcome::FallbackRequested, 1), (Outcome::BadRequest, 1)]).await;

    let standard = StandardLayer::new(&client, 4, SHORT).fallback(|_| async { Ok(Status::not_found("nothing yet")) });
    assert_eq!(Client(standard.layer(serve(ScriptedService))).code(Order::HANG).await, Code::NotFound);
    assert_settles(&client, &[(Outcome::Timeout, 1)]).await;
}
