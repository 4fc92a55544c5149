use std::future;

use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, get};
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};

use super::Collector;
use crate::command::registry::Registry;

/// Returns an axum route that serves this registry's metrics in Prometheus's text format.
///
/// ```
/// use axum::Router;
/// use tower_hystrix::{Registry, prometheus};
///
/// let registry = Registry::new();
/// let app: Router = Router::new().route("/metrics", prometheus::handler(&registry));
/// ```
pub fn handler<S: Clone + Send + Sync + 'static>(registry: &Registry) -> MethodRouter<S> {
    let collector = Collector::new(registry);
    get(move || {
        let (mut metrics, mut text) = (prometheus_client::registry::Registry::default(), String::new());
        metrics.register_collector(Box::new(collector));
        future::ready(match encode(&mut text, &metrics) {
            Ok(()) => Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        })
    })
}
