//! HTTP and gRPC calls with no socket, from the request to the end of the response's body.

use std::convert::Infallible;
use std::pin::pin;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Service, ServiceExt, service_fn};
use tower_hystrix::http::{Body, by_url};
use tower_hystrix::{Command, Registry};

use crate::cell::{self, Calls, Case, Conduct};
use crate::traffic::{Frames, Traffic};

/// A body that can be read on any thread.
pub trait Readable: http_body::Body<Data = Bytes, Error: Send> + Send + 'static {}

impl<B: http_body::Body<Data = Bytes, Error: Send> + Send + 'static> Readable for B {}

/// How many bytes came before the end or an error.
async fn read(body: impl Readable) -> usize {
    let (mut body, mut bytes) = (pin!(body), 0);
    while let Some(Ok(frame)) = body.frame().await {
        bytes += frame.data_ref().map_or(0, Bytes::len);
    }
    bytes
}

type Wrap<B> = fn(Frames) -> B;

/// A command of the protocol `P`, whose requests have the body `In` and whose service answers with `Out`.
pub struct Wire<P, In, Out> {
    pub traffic: &'static Traffic,
    pub command: fn(&Registry) -> Command<P>,
    pub bodies: (Wrap<In>, Wrap<Out>),
}

impl<P, In: Readable, Out: Readable> Wire<P, In, Out> {
    pub fn command(&self, registry: &Registry) -> Command<P> {
        (self.command)(registry)
    }

    pub fn key(&self) -> fn(&Request<In>) -> Option<String> {
        if self.traffic.is_grpc() { |request| Some(request.headers()["x-item"].to_str().ok()?.into()) } else { by_url }
    }

    #[allow(clippy::unused_self, reason = "`matrix` calls the same methods on every interface")]
    pub fn fallback(&self) -> fn() -> Response<Body> {
        Response::default
    }

    /// It reads the request's body and answers. Under a client it suspends once, as a connection would.
    pub fn service(
        &self,
        case: Case,
    ) -> impl Service<Request<In>, Response = Response<Out>, Error = Infallible, Future: Send>
    + Copy
    + Send
    + Sync
    + 'static
    + use<P, In, Out> {
        let (traffic, wrap, conduct) = (self.traffic, self.bodies.1, Conduct::new(case, !self.traffic.is_server));
        service_fn(move |request: Request<In>| {
            let body = request.into_body();
            async move {
                assert_eq!(read(body).await, traffic.request_body.bytes());
                Ok(traffic.response(conduct.attempt(0).await).map(wrap))
            }
        })
    }

    pub fn calls<S, B: Readable>(&self, case: Case, stack: S) -> Calls
    where
        S: Service<Request<In>, Response = Response<B>, Future: Send> + Clone + Send + Sync + 'static,
    {
        let (traffic, wrap) = (self.traffic, self.bodies.0);
        cell::calls(case, move |id| {
            let response = stack.clone().oneshot(traffic.request(id).map(wrap));
            async move {
                let Some(body) = response.await.ok().map(Response::into_body) else { return false };
                read(body).await == traffic.response_body.bytes()
            }
        })
    }
}
