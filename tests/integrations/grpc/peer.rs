//! A server that behaves as those outside tonic do. `checks/tests/grpc_core` runs the same tests on gRPC's C core.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, future, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tokio::time::sleep;
use tonic::body::Body;
use tonic::{Code, Status};

/// Makes a test of each of these functions, which take a channel to the peer.
macro_rules! test_on_peer {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn imitation() {
                let (_, channel) = crate::support::grpc_servers::serve_any(super::super::peer::imitate);
                super::$test(channel).await;
            }
        }
    )*};
}

pub(crate) use test_on_peer;

pub async fn imitate(request: http::Request<Body>) -> http::Response<Body> {
    let (head, body) = request.into_parts();
    if body.collect().await.unwrap().to_bytes().len() > 1_024 {
        return Status::resource_exhausted("grpc: received message larger than max (2051 vs. 1024)").into_http();
    }
    let text =
        String::from(if head.headers.contains_key("grpc-timeout") { "deadline" } else { "none" }).encode_to_vec();
    let message = Bytes::from([&[0, 0, 0, 0, text.len() as u8], &text[..]].concat());
    let (count, gap, code) = match head.uri.path().strip_prefix("/test.Peer/").unwrap() {
        "Get" => (1, 0, Some(Code::Ok)),
        "GetStreamStats" => (0, 0, None),
        "Fail" => (0, 0, Some(Code::Unavailable)),
        "ListFeatures" => (10, 100, Some(Code::Ok)),
        "Subscribe" => {
            sleep(Duration::from_millis(300)).await;
            (1, 0, Some(Code::Ok))
        }
        other => panic!("no method {other}"),
    };
    let messages = stream::repeat(message).take(count).then(move |message| async move {
        sleep(Duration::from_millis(gap)).await;
        Frame::data(message)
    });
    let trailers = stream::once(async move {
        let Some(code) = code else { return future::pending().await };
        let mut trailers = http::HeaderMap::new();
        Status::new(code, "in the trailers").add_header(&mut trailers).unwrap();
        Frame::trailers(trailers)
    });
    let body = Body::new(StreamBody::new(messages.chain(trailers).map(Ok::<_, Infallible>)));
    http::Response::builder().header("content-type", "application/grpc").body(body).unwrap()
}
