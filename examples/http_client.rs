//! Guarded HTTP clients: hyper-util's with a circuit for each host, and reqwest with a cache.
//!
//! `cargo run --example http_client --features reqwest`

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_hystrix::http::by_url;
use tower_hystrix::reqwest_client::ReqwestMiddleware;
use tower_hystrix::{CacheLayer, KeyedLayer, Registry, StandardLayer};

async fn with_hyper(registry: &Registry, hosts: [SocketAddr; 2]) -> Result<(), BoxError> {
    let per_host = KeyedLayer::per_host(registry, "hyper", |command, _host| {
        StandardLayer::new(&command, 32, Duration::from_secs(1)).breaker(|breaker| breaker.min_calls(2))
    });
    let client = ServiceBuilder::new().layer(per_host).service(Client::builder(TokioExecutor::new()).build_http());

    for host in hosts.repeat(3) {
        match client.clone().oneshot(Request::get(format!("http://{host}/")).body(String::new())?).await {
            Ok(response) => {
                println!("hyper   {host}: {} {:?}", response.status(), response.collect().await?.to_bytes());
            }
            Err(error) => println!("hyper   {host}: {}", error.kind()),
        }
    }
    Ok(())
}

async fn with_reqwest(registry: &Registry, host: SocketAddr) -> Result<(), BoxError> {
    let command = registry.http_client("reqwest");
    let layers = (
        CacheLayer::new(&command, Duration::from_mins(1), by_url),
        StandardLayer::new(&command, 32, Duration::from_secs(1)),
    );
    let client = reqwest::Client::builder().no_proxy().build()?;
    let client = reqwest_middleware::ClientBuilder::new(client).with(ReqwestMiddleware::new(layers)).build();

    for _ in 0..2 {
        let response = client.get(format!("http://{host}/")).send().await?;
        println!("reqwest {host}: {} {:?}", response.status(), response.text().await?);
    }
    Ok(())
}

/// A server on loopback that always gives this answer.
async fn upstream(status: StatusCode, body: &'static str) -> Result<SocketAddr, BoxError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let answer = (status, [("cache-control", "max-age=60")], body);
    tokio::spawn(axum::serve(listener, Router::new().fallback(move || async move { answer })).into_future());
    Ok(address)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::new();
    let well = upstream(StatusCode::OK, "hello").await?;
    let sick = upstream(StatusCode::INTERNAL_SERVER_ERROR, "oops").await?;

    with_hyper(&registry, [well, sick]).await?;
    with_reqwest(&registry, well).await?;
    println!();
    for command in registry.snapshot().commands {
        println!("{:<22} {:<7} {:?}", command.name, command.circuit, command.lifetime);
    }
    Ok(())
}
