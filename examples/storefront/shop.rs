//! The part to copy: one route that calls three dependencies, each behind a command of its own.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_hystrix::{
    CircuitBreakerLayer, Error, FallbackLayer, Registry, RequestCacheLayer, RequestContextLayer, SemaphoreLayer,
    StandardLayer, ThreadPoolLayer, TimeoutLayer, Verdict, blocking_fn,
};

use crate::backends::{self, Product};

#[derive(Clone)]
struct Shop {
    catalog: BoxCloneSyncService<u32, Product, Error>,
    reviews: BoxCloneSyncService<u32, Option<Vec<String>>, Error>,
    pricing: BoxCloneSyncService<u32, Option<u32>, Error>,
}

pub fn routes(registry: &Registry, backends: SocketAddr) -> Result<Router, BoxError> {
    let http = reqwest::Client::builder().no_proxy().build()?;

    // There is no page without the catalog, so it has no fallback. An unknown product is a bad request.
    let catalog = registry.command("catalog").classify_errors(|error: &reqwest::Error| match error.status() {
        Some(status) if status.is_client_error() => Verdict::BadRequest,
        _ => Verdict::Failure,
    });
    let catalog = ServiceBuilder::new()
        .layer(RequestCacheLayer::new(&catalog, |id: &u32| Some(*id)))
        .layer(StandardLayer::new(&catalog, 64, Duration::from_millis(500)))
        .service_fn({
            let http = http.clone();
            move |id| backends::fetch(&http, format!("http://{backends}/catalog/{id}"))
        });

    let reviews = registry.command("reviews").window(Duration::from_secs(4));
    let reviews = ServiceBuilder::new()
        .layer(FallbackLayer::value(&reviews, None))
        .layer(CircuitBreakerLayer::new(&reviews).open_for(Duration::from_secs(2)))
        .layer(SemaphoreLayer::new(&reviews, 32))
        .layer(TimeoutLayer::new(&reviews, Duration::from_millis(250)))
        .service_fn(move |id| backends::fetch(&http, format!("http://{backends}/reviews/{id}")));

    let (pricing, pool) = (registry.command("pricing"), registry.thread_pool("pricing").threads(4).queue(16).build()?);
    let pricing = ServiceBuilder::new()
        .layer(FallbackLayer::value(&pricing, None))
        .layer(CircuitBreakerLayer::new(&pricing))
        .layer(TimeoutLayer::new(&pricing, Duration::from_millis(250)))
        .layer(ThreadPoolLayer::new(&pricing, &pool))
        .service(blocking_fn(backends::price_in_cents));

    let shop = Shop {
        catalog: BoxCloneSyncService::new(catalog),
        reviews: BoxCloneSyncService::new(reviews),
        pricing: BoxCloneSyncService::new(pricing),
    };
    Ok(Router::new().route("/product/{id}", get(page)).layer(RequestContextLayer::new()).with_state(shop))
}

async fn page(State(shop): State<Shop>, Path(id): Path<u32>) -> Result<Json<Value>, Error> {
    // The heading and the breadcrumb each ask the catalog. The request cache merges the two into one call.
    let (heading, breadcrumb, reviews, cents) = tokio::try_join!(
        shop.catalog.clone().oneshot(id),
        shop.catalog.oneshot(id),
        shop.reviews.oneshot(id),
        shop.pricing.oneshot(id),
    )?;
    Ok(Json(json!({ "name": heading.name, "aisle": breadcrumb.aisle, "reviews": reviews, "cents": cents })))
}
