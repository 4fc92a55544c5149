//! A real axum server on loopback, and a client for it.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::serve::ListenerExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::{Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;

pub const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

pub type Hyper = Client<HttpConnector, Body>;

pub fn client(version: Version) -> Hyper {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    Client::builder(TokioExecutor::new())
        .http2_only(version == Version::HTTP_2)
        .pool_max_idle_per_host(0)
        .build(connector)
}

/// The server ends with the test's runtime.
#[derive(Clone, Copy)]
pub struct TestServer {
    pub address: SocketAddr,
    pub version: Version,
}

impl TestServer {
    pub async fn serve(version: Version, app: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), app).into_future());
        Self { address, version }
    }

    pub fn url(self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn request(self, method: &str, path: &str, headers: &[(&str, &str)], body: Body) -> Request<Body> {
        let request = Request::builder().method(method).uri(self.url(path));
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).body(body).unwrap()
    }

    pub fn get_request(self, path: &str) -> Request<Body> {
        self.request("GET", path, &[], Body::empty())
    }

    pub async fn send(self, request: Request<Body>) -> Response<Incoming> {
        let response = client(self.version).request(request).await.unwrap();
        assert_eq!(response.version(), self.version);
        response
    }

    pub async fn get_with(self, path: &str, headers: &[(&str, &str)]) -> Response<Incoming> {
        self.send(self.request("GET", path, headers, Body::empty())).await
    }

    pub async fn get(self, path: &str) -> Response<Incoming> {
        self.get_with(path, &[]).await
    }

    pub async fn status(self, path: &str) -> StatusCode {
        let response = self.get(path).await;
        let status = response.status();
        text(response).await;
        status
    }
}

pub async fn text<B: http_body::Body<Error: std::fmt::Debug>>(response: Response<B>) -> String {
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}

pub async fn next_chunk(response: &mut Response<Incoming>) -> Bytes {
    response.frame().await.unwrap().unwrap().into_data().unwrap()
}

/// The writing end of a body. Dropping it ends the body well.
pub struct Feed(UnboundedSender<io::Result<&'static str>>);

impl Feed {
    pub fn new() -> (Self, Body) {
        let (sender, receiver) = unbounded();
        (Self(sender), Body::from_stream(receiver))
    }

    pub fn send(&self, chunk: &'static str) {
        self.0.unbounded_send(Ok(chunk)).unwrap();
    }

    pub fn fail(self) {
        self.0.unbounded_send(Err(io::Error::other("the feed broke"))).unwrap();
    }
}

/// A handler that answers each request with a feed, and the feeds in that order.
pub fn feeds() -> (axum::routing::MethodRouter, tokio::sync::mpsc::UnboundedReceiver<Feed>) {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
    let handler = axum::routing::get(move || {
        let (feed, body) = Feed::new();
        drop(sender.send(feed));
        async { body }
    });
    (handler, receiver)
}

/// A router that answers `/{status}` with that status, and never answers `/hang`.
pub fn statuses() -> Router {
    let answer = |axum::extract::Path(code): axum::extract::Path<u16>| async move {
        (StatusCode::from_u16(code).unwrap(), format!("from the handler: {code}"))
    };
    Router::new()
        .route("/{code}", axum::routing::get(answer))
        .route("/hang", axum::routing::get(std::future::pending::<()>))
}
