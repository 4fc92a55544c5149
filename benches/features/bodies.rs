//! HTTP calls with no socket, from the request to the end of the response's body.

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, header::CACHE_CONTROL};
use http_body_util::BodyExt;
use tower::layer::util::Identity;
use tower::util::ServiceFn;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{CacheLayer, Registry, StandardLayer};

use crate::harness::{Contender, Load};

const HOUR: Duration = Duration::from_hours(1);
const FRAME: Bytes = Bytes::from_static(&[0; 100]);

type Handler = ServiceFn<fn(Request<Body>) -> std::future::Ready<Result<Response<Body>, Infallible>>>;

/// Answers with `FRAMES` frames. One is a body in memory, and more are a stream.
fn respond<const FRAMES: usize>(_: Request<Body>) -> std::future::Ready<Result<Response<Body>, Infallible>> {
    let frames = || Body::from_stream(stream::repeat(Ok::<_, Infallible>(FRAME)).take(FRAMES));
    let mut response = Response::new(if FRAMES == 1 { FRAME.into() } else { frames() });
    response.headers_mut().insert(CACHE_CONTROL, http::HeaderValue::from_static("max-age=3600"));
    ready(Ok(response))
}

fn fetching<const FRAMES: usize, S, B>(
    name: &'static str,
    load: Load,
    layer: &impl Layer<Handler, Service = S>,
) -> Contender
where
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible, Future: Send> + Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: std::fmt::Debug> + Send + Unpin,
{
    let service = layer.layer(service_fn(respond::<FRAMES>));
    let fetch = service_fn(move |_: u64| {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = http::Uri::from_static("http://shop.test/teapots");
        let response = service.clone().oneshot(request);
        async move {
            let (mut body, mut bytes) = (response.await?.into_body(), 0);
            while let Some(frame) = body.frame().await {
                bytes += frame.expect("a frame").into_data().map_or(0, |data| data.len());
            }
            Ok::<_, Infallible>(bytes)
        }
    });
    Contender::new(name, load, fetch, |_, bytes| *bytes == Ok(FRAMES * FRAME.len()))
}

pub fn contenders(load: Load) -> Vec<Contender> {
    let server = || Registry::new().http_server("bench");
    let standard = || StandardLayer::new(&server(), 1_000, HOUR);
    let cache = || CacheLayer::new(&server(), HOUR, tower_hystrix::http::by_url::<Body>);
    vec![
        fetching::<1, _, _>("a body in memory: no layer", load, &Identity::new()),
        fetching::<1, _, _>("a body in memory: standard stack", load, &standard()),
        fetching::<1, _, _>("a body in memory: cache hit", load, &cache()),
        fetching::<2, _, _>("2 frames: no layer", load, &Identity::new()),
        fetching::<2, _, _>("2 frames: standard stack", load, &standard()),
        fetching::<1_000, _, _>("1,000 frames: no layer", load, &Identity::new()),
        fetching::<1_000, _, _>("1,000 frames: standard stack", load, &standard()),
        fetching::<1_000, _, _>("1,000 frames: cache hit", load, &cache()),
    ]
}
