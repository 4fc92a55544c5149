//! A command named `users`, a mock behind it, and calls to it.

use std::time::Duration;

use tokio::time::Instant;
use tower::{Service, ServiceExt};
use tower_hystrix::settings::{Scope, Setting, Value};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Command, Error, ErrorKind, Registry};

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn command() -> Command {
    Registry::new().command("users")
}

pub fn mock(reply: Reply<&'static str>) -> Mock<u32, &'static str> {
    Mock::new(reply)
}

pub fn set(registry: &Registry, setting: Setting, value: impl Into<Value>) {
    registry.source("operator").set(Scope::command("users"), setting, value.into()).unwrap();
}

pub async fn ask<S: Service<u32, Error = Error> + Clone>(service: &S) -> Result<S::Response, ErrorKind> {
    service.clone().oneshot(7).await.map_err(|error| error.kind())
}

/// The output, and how many milliseconds it took.
pub async fn timed<T>(future: impl Future<Output = T>) -> (T, u128) {
    let started = Instant::now();
    (future.await, started.elapsed().as_millis())
}
