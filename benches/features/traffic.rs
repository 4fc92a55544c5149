//! HTTP and gRPC messages, with the headers that browsers, proxies and gRPC clients send.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::{OriginalUri, Request as AxumRequest};
use axum::{Router, routing::any};
use bytes::{BufMut, Bytes};
use futures::FutureExt;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::{Frame, SizeHint};
use tower::ServiceExt;
use tower_hystrix::retry::Idempotent;

const FRAME: usize = 1_024;
const LARGE_FRAMES: usize = 64;
const HOSTS: u64 = 16;
pub const METHODS: u64 = 8;

const HTTP_REQUEST: &str = "user-agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0
    accept: application/json, text/plain, */*
    accept-language: en-GB,en;q=0.5
    accept-encoding: gzip, deflate, br, zstd
    referer: https://shop.example.com/teapots
    cookie: _ga=GA1.2.1234567890.1700000000; theme=dark
    sec-fetch-mode: cors
    sec-fetch-site: same-origin
    x-forwarded-for: 203.0.113.7
    x-forwarded-proto: https
    traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const HTTP_RESPONSE: &str = "content-type: application/json
    cache-control: public, max-age=3600
    vary: accept-encoding
    etag: \"5f3a-61c2\"
    date: Mon, 04 Jan 2027 12:00:00 GMT
    x-content-type-options: nosniff";
const GRPC_REQUEST: &str = "content-type: application/grpc
    te: trailers
    user-agent: grpc-go/1.75.0
    grpc-accept-encoding: gzip
    traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// Each value is shared, as one that hyper has parsed is.
fn headers(lines: &str) -> HeaderMap {
    let header = |line: &str| {
        let (name, value) = line.trim().split_once(": ").expect("a header");
        (name.parse::<HeaderName>().expect("a name"), value.parse().expect("a value"))
    };
    lines.lines().map(header).collect()
}

/// The extensions that axum's router gives a request.
fn routed() -> Extensions {
    let handler = any(async |request: AxumRequest| (request.into_parts().0.extensions, ()));
    let request = Request::get("/teapots/1").body(String::new()).expect("a request");
    let response = Router::new().route("/teapots/{id}", handler).oneshot(request).now_or_never();
    response.expect("no wait").expect("no error").into_parts().0.extensions
}

/// A body whose frames are all ready.
#[derive(Clone, Default)]
pub struct Frames {
    frame: Bytes,
    left: usize,
    is_sized: bool,
    has_trailers: bool,
}

impl Frames {
    pub fn bytes(&self) -> usize {
        self.left * self.frame.len()
    }
}

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if let Some(left) = self.left.checked_sub(1) {
            self.left = left;
            return Poll::Ready(Some(Ok(Frame::data(self.frame.clone()))));
        }
        let ok = || HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from_static("0"))]);
        Poll::Ready(std::mem::take(&mut self.has_trailers).then(|| Ok(Frame::trailers(ok()))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0 && !self.has_trailers
    }

    fn size_hint(&self) -> SizeHint {
        if self.is_sized { SizeHint::with_exact(self.bytes() as u64) } else { SizeHint::default() }
    }
}

/// The kinds of call. A small body is one frame of 1 KiB, and a large one is 64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Get,
    /// A `GET` with a large response.
    Download,
    Post,
    /// A `POST` with a large request.
    Upload,
    Unary,
    /// A gRPC call with a large response.
    Stream,
}

/// What all requests and responses of one kind have in common.
pub struct Traffic {
    pub kind: Kind,
    pub is_server: bool,
    pub request_body: Frames,
    pub response_body: Frames,
    request: (HeaderMap, Extensions),
    response: HeaderMap,
}

impl Traffic {
    pub fn new(kind: Kind, is_server: bool) -> Self {
        let is_grpc = matches!(kind, Kind::Unary | Kind::Stream);
        // An uncompressed gRPC message, which to HTTP is just bytes.
        let mut frame = vec![0];
        frame.put_u32(FRAME as u32 - 5);
        frame.resize(FRAME, b'x');
        let frame = Bytes::from(frame);
        let body = |left| Frames { frame: frame.clone(), left, is_sized: !is_grpc && left <= 1, has_trailers: false };
        let (sent, received) = match kind {
            Kind::Get => (0, 1),
            Kind::Download => (0, LARGE_FRAMES),
            Kind::Post | Kind::Unary => (1, 1),
            Kind::Upload => (LARGE_FRAMES, 1),
            Kind::Stream => (1, LARGE_FRAMES),
        };
        let mut request = (headers(if is_grpc { GRPC_REQUEST } else { HTTP_REQUEST }), Extensions::new());
        match (is_server, is_grpc) {
            (true, true) => request.0.extend(headers("grpc-timeout: 1H")),
            (true, false) => request.1 = routed(),
            (false, _) => {}
        }
        if sent > 0 {
            request.1.insert(Idempotent(true));
        }
        let response = headers(if is_grpc { "content-type: application/grpc" } else { HTTP_RESPONSE });
        let response_body = Frames { has_trailers: is_grpc, ..body(received) };
        Self { kind, is_server, request_body: body(sent), response_body, request, response }
    }

    pub fn is_grpc(&self) -> bool {
        matches!(self.kind, Kind::Unary | Kind::Stream)
    }

    pub fn request(&self, id: u64) -> Request<Frames> {
        let mut request = Request::new(self.request_body.clone());
        (*request.headers_mut(), *request.extensions_mut()) = self.request.clone();
        // All numbers have as many digits, so that a request costs as much to make in every cell.
        let (host, item) = (format!("shop-{:x}.example.com", id % HOSTS), id + 1_000_000_000);
        let path = match self.kind {
            Kind::Unary => format!("/shop.Catalog/Get{}", id % METHODS),
            Kind::Stream => format!("/shop.Catalog/List{}", id % METHODS),
            _ => format!("/teapots/{item}?fields=name,price"),
        };
        if self.is_grpc() {
            request.headers_mut().insert("x-item", item.into());
        }
        *request.method_mut() = if self.request_body.left == 0 { Method::GET } else { Method::POST };
        *request.uri_mut() = if self.is_server && !self.is_grpc() {
            request.headers_mut().insert("host", host.try_into().expect("a host"));
            let uri: Uri = path.try_into().expect("a path");
            request.extensions_mut().insert(OriginalUri(uri.clone()));
            uri
        } else {
            format!("https://{host}{path}").try_into().expect("a URL")
        };
        request
    }

    pub fn response(&self, is_success: bool) -> Response<Frames> {
        let mut response = Response::new(if is_success { self.response_body.clone() } else { Frames::default() });
        response.headers_mut().clone_from(&self.response);
        match (is_success, self.is_grpc()) {
            (true, _) => {}
            (false, true) => _ = response.headers_mut().insert("grpc-status", HeaderValue::from_static("14")),
            (false, false) => *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR,
        }
        response
    }
}
