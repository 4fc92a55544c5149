//! Servers and clients on loopback.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use http::StatusCode;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::runtime::{Builder, Runtime};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

/// What every contender guards, and what it makes of that.
pub type Http = BoxCloneSyncService<Request, Response, BoxError>;

pub type Client = hyper_util::client::legacy::Client<HttpConnector, Body>;

/// The status by which a caller tells a fallback from a real answer.
pub const FALLBACK: StatusCode = StatusCode::NON_AUTHORITATIVE_INFORMATION;

pub fn fallback() -> Response {
    (FALLBACK, "fallback").into_response()
}

pub fn client(is_http2: bool) -> Client {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    hyper_util::client::legacy::Client::builder(TokioExecutor::new()).http2_only(is_http2).build(connector)
}

pub fn get(address: SocketAddr, path: &str) -> Request {
    Request::get(format!("http://{address}{path}")).body(Body::empty()).expect("a request")
}

/// A client of the server at this address. A 5xx is an error, so that no contender needs a classifier.
pub fn client_of(address: SocketAddr) -> Http {
    let client = client(false);
    Http::new(service_fn(move |_: Request| {
        let response = client.request(get(address, "/"));
        async move {
            let response = response.await?;
            if response.status().is_server_error() { Err("a 5xx".into()) } else { Ok(response.map(Body::new)) }
        }
    }))
}

/// An axum server on a runtime of its own, until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    runtime: Option<Runtime>,
    threads: Arc<Mutex<Vec<PathBuf>>>,
}

impl Server {
    /// `service` is built once, on the server's runtime, so all connections share a contender's state.
    pub fn start(workers: usize, service: impl FnOnce() -> Http) -> Self {
        let threads = Arc::<Mutex<Vec<PathBuf>>>::default();
        let list = threads.clone();
        let note = move || list.lock().expect("a lock").push(fs::canonicalize("/proc/thread-self").expect("Linux"));
        let runtime = Builder::new_multi_thread().worker_threads(workers).on_thread_start(note).enable_all().build();
        let runtime = runtime.expect("a runtime");
        let entered = runtime.enter();
        let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
        // So that a slow reader holds a response up before megabytes of it have been copied.
        socket.set_send_buffer_size(64 * 1_024).expect("a size");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a port");
        let listener = socket.listen(1_024).expect("a listener");
        let address = listener.local_addr().expect("an address");
        let service = service();
        let route = async move |request: Request| {
            service.oneshot(request).await.unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, Router::new().fallback(route)).into_future());
        drop(entered);
        Self { address, runtime: Some(runtime), threads }
    }

    /// The seconds for which its threads have wanted a core while the system ran something else, added up.
    pub fn seconds_without_a_core(&self) -> f64 {
        let waited = |thread: &PathBuf| {
            let figures = fs::read_to_string(thread.join("schedstat")).expect("a live thread");
            figures.split(' ').nth(1).and_then(|nanos| nanos.parse::<f64>().ok()).expect("a second figure") / 1e9
        };
        self.threads.lock().expect("a lock").iter().map(waited).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().expect("it is taken only here").shutdown_background();
    }
}

pub fn handler<F>(handle: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> Http
where
    F: Future<Output = Result<Response, BoxError>> + Send + 'static,
{
    Http::new(service_fn(handle))
}

/// A route that calls a dependency and reads its whole answer. If the body fails, it falls back.
pub fn calling(dependency: Http) -> Http {
    handler(move |_| {
        let response = dependency.clone().oneshot(Request::new(Body::empty()));
        async move {
            let (head, body) = response.await?.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await;
            Ok(body.map_or_else(|_| fallback(), |body| (head.status, body).into_response()))
        }
    })
}
