//! An axum site with different layers on each route. It calls itself, and prints what each route did.
//!
//! `cargo run --example axum_routes --features axum`

use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::get;
use tokio::net::TcpListener;
use tower::{BoxError, ServiceBuilder};
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, Error, FallbackLayer, KeyedLayer, Registry, StandardLayer, ThreadPoolLayer,
    TimeoutLayer, http,
};

fn app(registry: &Registry) -> Result<Router, BoxError> {
    // A slow search times out, and the visitor still gets a page.
    let search = registry.http_server("search");
    let search_layers = ServiceBuilder::new()
        .layer(FallbackLayer::with_head(&search, |cause: Error, head: Parts| async move {
            Ok(format!("no results for {} just now ({})", head.uri.query().unwrap_or_default(), cause.kind()))
        }))
        .layer(TimeoutLayer::new(&search, Duration::from_millis(100)));

    // A failing checkout gets no calls for a while, and `Retry-After` tells callers for how long.
    let checkout = CircuitBreakerLayer::new(&registry.http_server("checkout")).min_calls(2);

    // A report blocks its thread, so it runs on a pool, and at most once a minute.
    let (report, pool) = (registry.http_server("report"), registry.thread_pool("reports").threads(2).build()?);
    let report_layers = ServiceBuilder::new()
        .layer(CacheLayer::new(&report, Duration::from_mins(1), http::by_url).assume_public())
        .layer(ThreadPoolLayer::new(&report, &pool));

    // Each of these routes gets a breaker, a limit and a timeout of its own.
    let api = Router::new()
        .route("/users/{id}", get(|Path(id): Path<u32>| async move { format!("user {id}") }))
        .route("/orders/{id}", get(|| async { (StatusCode::NOT_FOUND, "no such order") }))
        .route_layer(KeyedLayer::per_route(registry, "api", |command, _route| {
            StandardLayer::new(&command, 64, Duration::from_secs(1))
        }));

    Ok(Router::new()
        .route("/search", get(slow_search).layer(search_layers))
        .route("/checkout", get(|| async { (StatusCode::BAD_GATEWAY, "the bank is down") }).layer(checkout))
        .route("/report", get(blocking_report).layer(report_layers))
        .merge(api))
}

async fn slow_search() -> &'static str {
    tokio::time::sleep(Duration::from_secs(5)).await;
    "results"
}

async fn blocking_report() -> &'static str {
    std::thread::sleep(Duration::from_millis(200));
    "sales are up"
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::new();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app(&registry)?).into_future());

    let client = reqwest::Client::builder().no_proxy().build()?;
    for path in ["/search?q=tea", "/checkout", "/checkout", "/checkout", "/report", "/report", "/users/7", "/orders/1"]
    {
        let response = client.get(format!("http://{address}{path}")).send().await?;
        let wait = response.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok());
        let wait = wait.map(|seconds| format!(" (retry after {seconds} s)")).unwrap_or_default();
        println!("{path:<14} {} {}{wait}", response.status().as_u16(), response.text().await?);
    }
    println!();
    for command in registry.snapshot().commands {
        println!("{:<17} {:<7} {:?}", command.name, command.circuit, command.lifetime);
    }
    Ok(())
}
