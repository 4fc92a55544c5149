//! The stacks that traffic goes through. No layer has an argument, so all of it comes from the settings.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use tokio::time::sleep;
use tower::util::BoxCloneSyncService;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::testing::{FaultLayer, MockError};
use tower_hystrix::{
    AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, Collapser, Command, FallbackLayer, HedgeLayer, KeyedLayer,
    Priority, RateLimitLayer, Registry, RequestCacheLayer, RetryLayer, SemaphoreLayer, ThreadPoolLayer, TimeoutLayer,
};

use super::load::{Backend, COMMAND, Caller, Stack};

/// The length of each HTTP body.
pub const BODY: usize = 100;

type Plain = BoxCloneSyncService<u64, u64, MockError>;

fn plain(backend: Backend) -> Plain {
    Plain::new(service_fn(move |call| backend.clone().serve(call)))
}

/// Each call sends the requests that `requests` gives for its number, one after another.
fn caller<S, const N: usize>(service: S, requests: fn(u64) -> [u64; N]) -> Caller
where
    S: Service<u64, Future: Send> + Clone + Send + Sync + 'static,
{
    Arc::new(move |call| {
        let service = service.clone();
        stream::iter(requests(call)).for_each(move |request| service.clone().oneshot(request).map(drop)).boxed()
    })
}

fn through<L>(registry: &Registry, backend: Backend, layer: impl FnOnce(&Command) -> L) -> Caller
where
    L: Layer<Plain, Service: Service<u64, Future: Send> + Clone + Send + Sync + 'static>,
{
    caller(layer(&registry.command(COMMAND)).layer(plain(backend)), |call| [call])
}

/// The command's own pool, and a spare one of 8 threads.
fn pool(registry: &Registry, command: &Command) -> ThreadPoolLayer {
    registry.thread_pool("spare").threads(8).inline().build().unwrap();
    ThreadPoolLayer::new(command, &registry.thread_pool(COMMAND).inline().build().unwrap())
}

pub const BREAKER: Stack = |registry, backend| through(registry, backend, CircuitBreakerLayer::new);
pub const SEMAPHORE: Stack = |registry, backend| through(registry, backend, SemaphoreLayer::from_settings);
pub const ADAPTIVE: Stack = |registry, backend| through(registry, backend, AdaptiveLimitLayer::new);
pub const RATE_LIMIT: Stack = |registry, backend| through(registry, backend, RateLimitLayer::from_settings);
pub const RATE_LIMIT_PER_KEY: Stack = |registry, backend| {
    through(registry, backend, |a| RateLimitLayer::from_settings(a).per_key(|call: &u64| Some(*call)))
};
pub const RETRY: Stack = |registry, backend| through(registry, backend, RetryLayer::new);
pub const HEDGE: Stack = |registry, backend| through(registry, backend, HedgeLayer::new);
pub const TIMEOUT: Stack = |registry, backend| through(registry, backend, TimeoutLayer::from_settings);
pub const FAULT: Stack = |registry, backend| through(registry, backend, FaultLayer::new);
pub const POOL: Stack =
    |registry, backend| through(registry, backend, |a| (TimeoutLayer::from_settings(a), pool(registry, a)));
pub const SEMAPHORE_AND_POOL: Stack =
    |registry, backend| through(registry, backend, |a| (SemaphoreLayer::from_settings(a), pool(registry, a)));
pub const LOW: Stack = |registry, backend| {
    through(registry, backend, |a| SemaphoreLayer::from_settings(a).priority(|_: &u64| Priority::Low))
};
pub const BACKGROUND: Stack = |registry, backend| {
    through(registry, backend, |a| SemaphoreLayer::from_settings(a).priority(|_: &u64| Priority::Background))
};

/// Its fallback takes 95 ms.
pub const FALLBACK: Stack = |registry, backend| {
    through(registry, backend, |a| FallbackLayer::new(a, |_| sleep(Duration::from_millis(95)).map(|()| Ok(0_u64))))
};

/// Calls go round ten keys.
pub const CACHE: Stack =
    |registry, backend| through(registry, backend, |a| CacheLayer::from_settings(a, |call: &u64| Some(call % 10)));

/// Each call asks for three keys twice.
pub const REQUEST_CACHE: Stack = |registry, backend| {
    let layer = RequestCacheLayer::new(&registry.command(COMMAND), |key: &u64| Some(*key));
    caller(layer.layer(plain(backend)), |_| [1, 2, 3, 1, 2, 3])
};

/// Each call has a new key.
pub const KEYED: Stack = |registry, backend| {
    let stack = |command: Command, _: Option<&str>| SemaphoreLayer::from_settings(&command);
    through(registry, backend, |_| KeyedLayer::new(registry, COMMAND, |call: &u64| Some(*call), stack))
};

/// Each batch is one attempt.
pub const COLLAPSER: Stack = |registry, backend| {
    let batch = service_fn(move |keys: Vec<u64>| {
        backend
            .clone()
            .serve(keys[0])
            .map(|answer| answer.map(|answer| keys.into_iter().map(|key| (key, answer)).collect::<HashMap<_, _>>()))
    });
    caller(Collapser::new(&registry.command(COMMAND), batch).global(), |call| [call])
};

type Upload = Request<tower_hystrix::http::Body>;

/// A server that reads the request's body, and whose answers anyone may cache.
fn origin(backend: Backend) -> BoxCloneSyncService<Upload, Response<Full<Bytes>>, MockError> {
    BoxCloneSyncService::new(service_fn(move |request: Upload| {
        let backend = backend.clone();
        async move {
            request.into_body().collect().await.unwrap();
            backend.serve(0).await?;
            Ok(Response::builder().header("cache-control", "public, max-age=60").body(vec![0; BODY].into()).unwrap())
        }
    }))
}

/// Each call sends `N` requests with this method, and reads their answers to the end.
fn fetcher<const N: usize, S, B>(service: S, method: &'static str) -> Caller
where
    S: Service<Upload, Response = Response<B>, Error: Send, Future: Send> + Clone + Send + Sync + 'static,
    B: http_body::Body<Data: Send> + Send,
{
    let fetch = move || {
        let body = Full::<Bytes>::from(vec![0; if method == "PUT" { BODY } else { 0 }]);
        let request = Request::builder().method(method).uri("http://shop.test/");
        let response = service.clone().oneshot(request.body(tower_hystrix::http::Body::new(body)).unwrap());
        async move {
            if let Ok(response) = response.await {
                drop(response.into_body().collect().await);
            }
        }
    };
    caller(service_fn(move |_| fetch().map(Ok::<_, Infallible>)), |_| [0; N])
}

pub const HTTP_RETRY: Stack = |registry, backend| {
    fetcher::<1, _, _>(RetryLayer::new(&registry.http_client(COMMAND)).layer(origin(backend)), "PUT")
};
pub const HTTP_HEDGE: Stack = |registry, backend| {
    fetcher::<1, _, _>(HedgeLayer::new(&registry.http_client(COMMAND)).idempotent().layer(origin(backend)), "PUT")
};
pub const HTTP_CACHE: Stack = |registry, backend| {
    let layer = CacheLayer::from_settings(&registry.http_client(COMMAND), |_: &Upload| Some(()));
    fetcher::<1, _, _>(layer.layer(origin(backend)), "GET")
};
pub const HTTP_REQUEST_CACHE: Stack = |registry, backend| {
    let layer = RequestCacheLayer::new(&registry.http_client(COMMAND), |_: &Upload| Some(()));
    fetcher::<2, _, _>(layer.layer(origin(backend)), "GET")
};

/// Each response's body has three frames, and each frame is an attempt.
pub const DOWNLOAD: Stack = |registry, backend| {
    let download = service_fn(move |_: Upload| {
        let backend = backend.clone();
        let frames = stream::iter(0..3).then(move |frame| backend.clone().serve(frame));
        let frames = frames.map(|frame| frame.map(|_| Frame::data(Bytes::from_static(b"frame"))));
        async { Ok::<_, MockError>(Response::new(StreamBody::new(frames))) }
    });
    let command = registry.http_client(COMMAND);
    fetcher::<1, _, _>(
        (SemaphoreLayer::from_settings(&command), TimeoutLayer::from_settings(&command)).layer(download),
        "GET",
    )
};

/// Only a request that carries `grpc-timeout` is an attempt.
pub const GRPC_DEADLINE: Stack = |registry, backend| {
    let channel = service_fn(move |request: Upload| {
        let attempt = request.headers().contains_key("grpc-timeout").then(|| backend.clone().serve(0));
        let response = Response::builder().header("grpc-status", "0").body(Full::<Bytes>::default()).unwrap();
        futures::future::OptionFuture::from(attempt).map(|_| Ok::<_, MockError>(response))
    });
    fetcher::<1, _, _>(TimeoutLayer::from_settings(&registry.grpc_client(COMMAND)).layer(channel), "POST")
};
