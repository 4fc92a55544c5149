//! Traffic for the exporter to count, and a scrape of it.

use std::time::Duration;

use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::prometheus::handler;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Collapser, Registry, RequestContext, SemaphoreLayer};

pub async fn scrape(registry: &Registry) -> String {
    let response = handler::<()>(registry).oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}

/// Makes calls that each take this many milliseconds.
pub async fn take(registry: &Registry, command: &str, calls: usize, millis: u64) {
    let mock = Mock::new(Reply::ok(()).after(Duration::from_millis(millis)));
    let mut service = SemaphoreLayer::new(&registry.command(command), 10).layer(mock);
    for _ in 0..calls {
        service.call(()).await.unwrap();
    }
}

/// Sends one batch of this many keys.
pub async fn batch(registry: &Registry, command: &str, keys: u32) {
    let command = registry.command(command);
    let many = Mock::from_fn(|keys: &Vec<u32>| Reply::ok(keys.iter().map(|&key| (key, ())).collect::<Vec<_>>()));
    let mut one = Collapser::new(&command, SemaphoreLayer::new(&command, 10).layer(many));
    let all = async { futures::future::try_join_all((0..keys).map(|key| one.call(key))).await };
    RequestContext::new().scope(all).await.unwrap();
}
