//! A server that behaves as those outside tonic do: either gRPC's C core, or an imitation of it that needs no Python.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, future, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::sleep;
use tonic::body::Body;
use tonic::transport::{Channel, Server};
use tonic::{Code, Status};
use tower::service_fn;

use super::puppet::{Order, listen};

pub struct Peer {
    pub channel: Channel,
    _process: Option<Child>,
}

fn python() -> Command {
    let mut python = Command::new(std::env::var_os("GRPC_PYTHON").expect("run .ci/checks/grpc-core"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grpc/c_core.py")).kill_on_drop(true);
    python
}

impl Peer {
    pub async fn c_core() -> Self {
        let mut process = python().arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let channel = Channel::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap();
        Self { channel, _process: Some(process) }
    }

    pub fn imitation() -> Self {
        Self { channel: serve_any(imitate).1, _process: None }
    }
}

/// Answers every path with this function.
pub fn serve_any<F>(answer: impl Fn(http::Request<Body>) -> F + Clone + Send + Sync + 'static) -> (SocketAddr, Channel)
where
    F: Future<Output = http::Response<Body>> + Send + 'static,
{
    let (incoming, channel) = listen();
    let address = incoming.local_addr().unwrap();
    let service = service_fn(move |request| futures::FutureExt::map(answer(request), Ok::<_, Infallible>));
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    (address, channel)
}

/// The codes that the C core's round-robin client gets for calls to a puppet's `Unary`.
pub async fn c_core_calls(order: &Order, count: usize, addresses: &[SocketAddr]) -> Vec<Code> {
    let hex = order.encode_to_vec().iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
    let mut python = python();
    python.args(["call", "/test.Puppet/Unary", &hex, &count.to_string()]);
    let output = python.args(addresses.iter().map(ToString::to_string)).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    str::from_utf8(&output.stdout).unwrap().lines().map(|code| Code::from_bytes(code.as_bytes())).collect()
}

async fn imitate(request: http::Request<Body>) -> http::Response<Body> {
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
