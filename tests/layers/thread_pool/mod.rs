//! The thread pool, on real threads. Tests wait on gates and gauges, never for a length of time.

mod admission;
mod blocking;
mod cancellation;
mod isolation;
mod threads;

use std::time::Duration;

use tower::{Layer, Service};
use tower_hystrix::metrics::PoolSnapshot;
use tower_hystrix::settings::{Scope, Setting, Value};
use tower_hystrix::testing::{Gate, Mock, Reply};
use tower_hystrix::thread_pool::ThreadPoolService;
use tower_hystrix::{Command, Error, ErrorKind, Registry, ThreadPool, ThreadPoolBuilder, ThreadPoolLayer};

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_mins(1);

/// The command "db" on the pool "db".
struct Db {
    registry: Registry,
    command: Command,
    pool: ThreadPool,
}

/// A mock that blocks its thread in `call` until the gate lets it through, and then echoes the request.
fn blocked_by(gate: &Gate) -> Mock<u32, u32> {
    let gate = gate.clone();
    Mock::from_fn(move |&request| {
        gate.pass_blocking();
        Reply::ok(request)
    })
}

impl Db {
    fn new(threads: usize, queue: usize) -> Self {
        Self::with(|pool| pool.threads(threads).queue(queue))
    }

    fn with(configure: impl FnOnce(ThreadPoolBuilder) -> ThreadPoolBuilder) -> Self {
        let registry = Registry::new();
        let pool = configure(registry.thread_pool("db")).build().unwrap();
        Self { command: registry.command("db"), registry, pool }
    }

    fn layer(&self) -> ThreadPoolLayer {
        ThreadPoolLayer::new(&self.command, &self.pool)
    }

    fn offload<S: Clone>(&self, service: S) -> ThreadPoolService<S> {
        self.layer().layer(service)
    }

    fn set(&self, setting: Setting, value: impl Into<Value>) {
        let scope = if setting.name().starts_with("pool.") { Scope::pool("db") } else { Scope::command("db") };
        self.registry.source("test").set(scope, setting, value).unwrap();
    }

    async fn until(&self, holds: impl Fn(&PoolSnapshot) -> bool) {
        let reached = eventually(|| holds(&self.pool.snapshot())).await;
        assert!(reached, "the pool never got there: {:?}", self.pool.snapshot());
    }
}

async fn eventually(holds: impl Fn() -> bool) -> bool {
    let watch = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, watch).await.is_ok()
}

async fn answer<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, ErrorKind> {
    tokio::time::timeout(PATIENCE, call).await.expect("the call hangs").map_err(|error| error.kind())
}

/// Makes one call for each request, at once. These layers are always ready.
fn call_each<S: Service<u32>>(service: &mut S, requests: impl IntoIterator<Item = u32>) -> Vec<S::Future> {
    requests.into_iter().map(|request| service.call(request)).collect()
}
