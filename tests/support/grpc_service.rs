//! A tonic service that does what each request tells it to, and a client for it.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::future::{BoxFuture, pending};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::server::{Grpc, NamedService};
use tonic::transport::Channel;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, IntoRequest, Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::{BoxError, Service, service_fn};
use tower_hystrix::UseFallback;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Order {
    /// How many numbers a stream sends first.
    #[prost(uint32, tag = 1)]
    pub count: u32,
    #[prost(int32, tag = 2)]
    pub code: i32,
}

impl Order {
    pub const OK: Self = Self::of(Code::Ok);
    pub const HANG: Self = Self { count: 0, code: -1 };
    pub const ASK_FOR_FALLBACK: Self = Self { count: 0, code: -2 };

    pub const fn of(code: Code) -> Self {
        Self { count: 0, code: code as i32 }
    }

    pub fn after(self, count: u32) -> Self {
        Self { count, ..self }
    }

    async fn end(&self) -> Result<(), Status> {
        match self.code {
            0 => Ok(()),
            -1 => pending().await,
            -2 => Err(UseFallback.into()),
            code => Err(Status::new(code.into(), "as ordered")),
        }
    }
}

/// Answers with the request's `grpc-timeout`, or else with its `authorization`, or else with "real".
async fn unary(request: Request<Order>) -> Result<Response<String>, Status> {
    request.get_ref().end().await?;
    let said = ["grpc-timeout", "authorization"].into_iter().find_map(|name| request.metadata().get(name));
    Ok(Response::new(said.map_or("real", |value| value.to_str().unwrap()).to_owned()))
}

fn numbers(order: Order) -> impl Stream<Item = Result<u32, Status>> {
    let numbers = stream::iter(0..order.count).map(Ok);
    numbers.chain(stream::once(async move { order.end().await.err().map(Err) }).filter_map(std::future::ready))
}

#[derive(Clone)]
pub struct ScriptedService;

impl NamedService for ScriptedService {
    const NAME: &'static str = "test.Scripted";
}

impl Service<http::Request<Body>> for ScriptedService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let count = service_fn(|request: Request<Order>| async { Ok(Response::new(numbers(request.into_inner()))) });
        let chat = service_fn(|request: Request<Streaming<Order>>| async {
            Ok(Response::new(request.into_inner().map_ok(numbers).try_flatten()))
        });
        let gather = service_fn(|request: Request<Streaming<Order>>| async {
            let orders: Vec<_> = request.into_inner().try_collect().await.map_err(|_| Status::internal("careless"))?;
            Ok(Response::new(orders.len() as u32))
        });
        let response = async move {
            match request.uri().path() {
                "/test.Scripted/Unary" => Grpc::new(ProstCodec::default()).unary(service_fn(unary), request).await,
                "/test.Scripted/Count" => Grpc::new(ProstCodec::default()).server_streaming(count, request).await,
                "/test.Scripted/Chat" => Grpc::new(ProstCodec::default()).streaming(chat, request).await,
                "/test.Scripted/Gather" => Grpc::new(ProstCodec::default()).client_streaming(gather, request).await,
                _ => Status::unimplemented("").into_http(),
            }
        };
        response.map(Ok).boxed()
    }
}

/// A free port on loopback, and a channel to it.
pub fn listen() -> (TcpIncoming, Channel) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    let endpoint = Channel::from_shared(format!("http://{}", incoming.local_addr().unwrap())).unwrap();
    (incoming, endpoint.connect_lazy())
}

/// Serves one service until the test's runtime ends.
pub fn serve<S>(service: S) -> Channel
where
    S: Service<http::Request<Body>, Error = Infallible, Response: axum::response::IntoResponse, Future: Send>,
    S: NamedService + Clone + Send + Sync + 'static,
{
    let (incoming, channel) = listen();
    tokio::spawn(tonic::transport::Server::builder().add_service(service).serve_with_incoming(incoming));
    channel
}

#[derive(Clone)]
pub struct Client<T>(pub T);

impl<T> Client<T>
where
    T: GrpcService<Body, ResponseBody: http_body::Body<Data = bytes::Bytes, Error: Into<BoxError>> + Send + 'static>
        + Clone,
{
    pub async fn ready(&self) -> tonic::client::Grpc<T> {
        let mut grpc = tonic::client::Grpc::new(self.0.clone());
        grpc.ready().await.map_err(Into::into).unwrap();
        grpc
    }

    pub async fn call(&self, path: &str, order: impl IntoRequest<Order>) -> Result<String, Status> {
        let response =
            self.ready().await.unary(order.into_request(), path.parse().unwrap(), ProstCodec::default()).await;
        response.map(Response::into_inner)
    }

    pub async fn unary(&self, order: impl IntoRequest<Order>) -> Result<String, Status> {
        self.call("/test.Scripted/Unary", order).await
    }

    pub async fn code(&self, order: impl IntoRequest<Order>) -> Code {
        self.unary(order).await.map_or_else(|status| status.code(), |_| Code::Ok)
    }

    pub async fn count(&self, order: impl IntoRequest<Order>) -> Result<Streaming<u32>, Status> {
        let path = "/test.Scripted/Count".parse().unwrap();
        Ok(self.ready().await.server_streaming(order.into_request(), path, ProstCodec::default()).await?.into_inner())
    }

    /// All messages of a stream of text.
    pub async fn texts(&self, path: &str) -> Result<Vec<String>, Status> {
        let (request, path) = (Request::new(Order::OK), path.parse().unwrap());
        self.ready()
            .await
            .server_streaming(request, path, ProstCodec::default())
            .await?
            .into_inner()
            .try_collect()
            .await
    }

    /// Sends these orders to `Chat` or `Gather`, and leaves the request's stream open.
    pub async fn open(&self, method: &str, orders: Vec<Order>) -> Result<Streaming<u32>, Status> {
        let (request, path) =
            (Request::new(stream::iter(orders).chain(stream::pending())), format!("/test.Scripted/{method}"));
        Ok(self.ready().await.streaming(request, path.parse().unwrap(), ProstCodec::default()).await?.into_inner())
    }
}

/// A stream's messages, and the code that it ended with.
pub async fn drain(mut stream: Streaming<u32>) -> (Vec<u32>, Code) {
    let mut numbers = Vec::new();
    loop {
        match stream.message().await {
            Ok(Some(number)) => numbers.push(number),
            Ok(None) => return (numbers, Code::Ok),
            Err(status) => return (numbers, status.code()),
        }
    }
}

pub fn with_header(name: &'static str, value: &str, order: Order) -> Request<Order> {
    let mut request = Request::new(order);
    request.metadata_mut().insert(name, value.parse().unwrap());
    request
}

/// The cache key that a caller has given.
pub fn given_key(request: &http::Request<Body>) -> Option<http::HeaderValue> {
    request.headers().get("x-item").cloned()
}

/// A call with no tonic client behind it, which enforces no deadline and checks no framing.
pub fn raw(path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> http::Request<Body> {
    let request = http::Request::post(path).header("content-type", "application/grpc");
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    request.body(Body::new(http_body_util::Full::new(bytes::Bytes::from(body)))).unwrap()
}

pub fn framed(order: &Order) -> Vec<u8> {
    let message = prost::Message::encode_to_vec(order);
    [&[0, 0, 0, 0, message.len() as u8][..], &message].concat()
}
