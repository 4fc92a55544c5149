//! One dependency behind a fallback, a breaker and a timeout. It hangs, and the caller is still answered.
//!
//! `cargo run --example minimal`

use std::time::Duration;

use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_hystrix::{CircuitBreakerLayer, Error, FallbackLayer, Registry, TimeoutLayer};

async fn look_up(id: u32) -> Result<String, BoxError> {
    if id > 2 {
        tokio::time::sleep(Duration::from_mins(1)).await;
    }
    Ok(format!("user {id}"))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let users = Registry::new().command("users");
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(&users, |cause: Error| async move { Ok(format!("guest ({})", cause.kind())) }))
        .layer(CircuitBreakerLayer::new(&users).min_calls(4))
        .layer(TimeoutLayer::new(&users, Duration::from_millis(50)))
        .service_fn(look_up);

    for id in 1..=6 {
        println!("{id}: {}", service.clone().oneshot(id).await?);
    }
    println!("{:?}", users.snapshot().lifetime);
    Ok(())
}
