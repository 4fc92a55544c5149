//! Guarded gRPC servers and stand-ins for proxies, which tonic's client and the C core's both call.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use tonic::Code;
use tonic::body::Body;
use tonic::transport::{Channel, Server};
use tower::{Layer, service_fn};
use tower_hystrix::grpc::GrpcServer;
use tower_hystrix::{CircuitBreakerLayer, Command, Outcome, Registry, StandardLayer};

use super::grpc_service::{ScriptedService, listen};
use super::wait::LONG;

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

pub fn replica() -> (Command<GrpcServer>, SocketAddr, Channel) {
    let (api, (incoming, channel)) = (Registry::new().grpc_server("api"), listen());
    let address = incoming.local_addr().unwrap();
    let layer = StandardLayer::new(&api, 4, LONG).breaker(|breaker| breaker.open_for(LONG));
    tokio::spawn(Server::builder().add_service(layer.layer(ScriptedService)).serve_with_incoming(incoming));
    (api, address, channel)
}

pub fn proxy(status: u16, media: &'static str, page: &'static [u8]) -> (SocketAddr, Channel) {
    serve_any(move |_| async move {
        let response = http::Response::builder().status(status).header("content-type", media);
        response.body(Body::new(Full::new(Bytes::from_static(page)))).unwrap()
    })
}

/// Cuts a call after more than half of the default timeout, which is abnormally long before the first success.
pub fn impatient() -> (Command<GrpcServer>, SocketAddr, Channel) {
    let (api, (incoming, channel)) = (Registry::new().grpc_server("api"), listen());
    let address = incoming.local_addr().unwrap();
    let mut server = Server::builder().timeout(Duration::from_millis(900));
    tokio::spawn(
        server.add_service(CircuitBreakerLayer::new(&api).layer(ScriptedService)).serve_with_incoming(incoming),
    );
    (api, address, channel)
}

pub const HTTP_STATUSES: [(u16, Code, Outcome); 6] = [
    (400, Code::Internal, Outcome::Failure),
    (401, Code::Unauthenticated, Outcome::BadRequest),
    (403, Code::PermissionDenied, Outcome::BadRequest),
    (404, Code::Unimplemented, Outcome::BadRequest),
    (408, Code::Unknown, Outcome::Failure),
    (429, Code::Unavailable, Outcome::Failure),
];
