//! What stands between a client and a method: balancers, proxies, tonic's own timeout and gRPC-Web.

use std::convert::Infallible;

use bytes::Bytes;
use futures::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::Code;
use tonic::body::Body;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::testing::assert_counts;
use tower_hystrix::{CircuitBreakerLayer, Outcome, RateLimitLayer, Registry};

use crate::support::grpc_servers::{HTTP_STATUSES, impatient, proxy, replica};
use crate::support::grpc_service::{Client, Order, ScriptedService, raw};
use crate::support::wait::{LONG, assert_settles};

#[tokio::test]
async fn only_a_quota_asks_the_caller_to_wait() {
    let (api, _, channel) = replica();
    api.circuit().trip();
    let open = Client(channel).unary(Order::OK).await.unwrap_err();
    assert_eq!((open.code(), open.metadata().get("grpc-retry-pushback-ms")), (Code::Unavailable, None));

    let limited = Client(RateLimitLayer::new(&Registry::new().grpc_server("api"), 1, LONG).layer(ScriptedService));
    limited.unary(Order::OK).await.unwrap();
    assert!(limited.unary(Order::OK).await.unwrap_err().metadata().contains_key("grpc-retry-pushback-ms"));
}

#[tokio::test]
async fn status_that_a_handler_passes_on_for_an_answer_that_it_could_not_read_is_a_failure() {
    let pages =
        [(502, "text/html", &b"<html>Bad Gateway</html>"[..]), (200, "application/grpc", &[0, 0, 0, 0, 1, 0xff])];
    for (status, media, page) in pages {
        let (api, upstream) = (Registry::new().grpc_server("api"), Client(proxy(status, media, page).1));
        let handler = service_fn(|_| async {
            let status = upstream.unary(Order::OK).await.unwrap_err();
            assert_eq!(status.code(), Code::Internal);
            Ok::<_, Infallible>(status.into_http::<Body>())
        });
        CircuitBreakerLayer::new(&api).layer(handler).oneshot(raw("/a.B/C", &[], Vec::new())).await.unwrap();
        assert_counts(&api, &[(Outcome::Failure, 1)]);
    }
}

#[tokio::test]
async fn http_status_of_a_proxy_is_judged_as_the_code_that_grpc_maps_it_to() {
    for (status, code, outcome) in HTTP_STATUSES {
        let api = Registry::new().grpc_client("api");
        let client = Client(CircuitBreakerLayer::new(&api).layer(proxy(status, "text/html", b"").1));
        assert_eq!(client.code(Order::OK).await, code);
        assert_settles(&api, &[(outcome, 1)]).await;
    }
}

#[tokio::test]
async fn hung_method_that_tonics_own_timeout_cuts_is_a_timeout() {
    let (api, _, channel) = impatient();
    assert_eq!(Client(channel).code(Order::HANG).await, Code::Cancelled);
    assert_settles(&api, &[(Outcome::Timeout, 1)]).await;
}

#[tokio::test]
async fn status_inside_the_data_of_grpc_web_is_judged_however_the_data_is_split() {
    let bodies: [(_, &[u8], _); 6] = [
        ("application/grpc-web", b"\0\0\0\0\x01\x80\x80\0\0\0\x0fgrpc-status:0\r\n", Outcome::Success),
        ("application/grpc-web+proto", b"\0\0\0\0\0\x80\0\0\0\x17a: b\r\nGrpc-Status: 14\r\n", Outcome::Failure),
        ("application/grpc-web", b"\x80\0\0\0\x0fgrpc-status:5\r\n", Outcome::BadRequest),
        ("application/grpc-web", b"\0\0\0\0\x0fgrpc-status:0\r\n", Outcome::Failure),
        ("application/grpc-web-text", b"AAAAAAA=gAAAAA9ncnBjLXN0YXR1czowDQo=", Outcome::Success),
        ("application/grpc-web-text+proto", b"AAAAAAA=gAAAAA9ncnBjLXN0YXR1czo1DQo=", Outcome::BadRequest),
    ];
    for (media, data, outcome) in bodies {
        for size in [1, 3, 7, 100] {
            let api = Registry::new().grpc_server("api");
            let web = service_fn(|_| async {
                let frames = data.chunks(size).map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::from_static(chunk))));
                let frames: Vec<_> = frames.collect();
                http::Response::builder().header("content-type", media).body(StreamBody::new(stream::iter(frames)))
            });
            let response = CircuitBreakerLayer::new(&api).layer(web).oneshot(raw("/a.B/C", &[], Vec::new())).await;
            assert_eq!(response.unwrap().collect().await.unwrap().to_bytes(), data);
            assert_counts(&api, &[(outcome, 1)]);
        }
    }
}
