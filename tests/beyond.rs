//! The limits, retry and hedging, each on its own and among the other layers.
#![cfg(feature = "testing")]

mod beyond {
    mod adaptive;
    mod any_order;
    mod hedge;
    mod priority;
    mod rate_limit;
    #[cfg(all(feature = "axum", feature = "tonic"))]
    mod replay;
    mod retry;
    mod semaphore;
}

use std::time::Duration;

use tokio::time::Instant;
use tower::{Service, ServiceExt};
use tower_hystrix::settings::{Scope, Setting, Value};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Command, Error, ErrorKind, Registry};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn command() -> Command {
    Registry::new().command("users")
}

fn mock(reply: Reply<&'static str>) -> Mock<u32, &'static str> {
    Mock::new(reply)
}

fn set(registry: &Registry, setting: Setting, value: impl Into<Value>) {
    registry.source("operator").set(Scope::command("users"), setting, value.into()).unwrap();
}

async fn ask<S: Service<u32, Error = Error> + Clone>(service: &S) -> Result<S::Response, ErrorKind> {
    service.clone().oneshot(7).await.map_err(|error| error.kind())
}

/// The output, and how many milliseconds it took.
async fn timed<T>(future: impl Future<Output = T>) -> (T, u128) {
    let started = Instant::now();
    (future.await, started.elapsed().as_millis())
}
