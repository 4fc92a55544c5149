//! Two routes that each call a blocking dependency. One dependency hangs, and the other route is timed.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::routing::{MethodRouter, get};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, interval};
use tower_hystrix::{Registry, StandardLayer};

use crate::harness::{Load, median, runtime};
use crate::throughput::one_worker;

const USUAL: Duration = Duration::from_millis(2);
const HUNG: Duration = Duration::from_secs(3);
const REQUESTS: usize = 1_000;
const RUNS: usize = 5;

type Dependency = Arc<dyn Fn() + Send + Sync>;

fn unguarded(_: &Registry, _: &str, dependency: Dependency) -> MethodRouter {
    get(async move || spawn_blocking(move || dependency()).await.expect("no panic"))
}

fn guarded(registry: &Registry, name: &str, dependency: Dependency) -> MethodRouter {
    let pool = registry.thread_pool(name).threads(16).queue(64).build().expect("valid");
    let guard = StandardLayer::new(&registry.http_server(name), 128, Duration::from_millis(250)).thread_pool(&pool);
    get(async move || dependency()).layer::<_, Infallible>(guard)
}

/// The healthy route's p99 in milliseconds, with each route asked 500 times a second whatever it answers.
async fn p99(client: &reqwest::Client, address: SocketAddr) -> f64 {
    let (mut arrivals, mut sick, mut healthy) = (interval(USUAL), JoinSet::new(), JoinSet::new());
    for _ in 0..REQUESTS {
        arrivals.tick().await;
        sick.spawn(client.get(format!("http://{address}/sick")).send());
        let (request, start) = (client.get(format!("http://{address}/healthy")).send(), Instant::now());
        healthy.spawn(async move {
            assert!(request.await.expect("a response").status().is_success());
            start.elapsed()
        });
    }
    let mut latencies = healthy.join_all().await;
    latencies.sort();
    latencies[REQUESTS * 99 / 100].as_secs_f64() * 1e3
}

fn usual_and_hung(route: fn(&Registry, &str, Dependency) -> MethodRouter) -> (f64, f64) {
    let (server, registry, hangs) = (one_worker(), Registry::new(), Arc::new(AtomicBool::new(false)));
    let is_hung = hangs.clone();
    let sick = Arc::new(move || std::thread::sleep(if is_hung.load(Relaxed) { HUNG } else { USUAL }));
    let app = Router::new()
        .route("/sick", route(&registry, "sick", sick))
        .route("/healthy", route(&registry, "healthy", Arc::new(|| std::thread::sleep(USUAL))));
    let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
    let address = listener.local_addr().expect("an address");
    server.spawn(axum::serve(listener, app.with_state(())).into_future());
    let times = runtime(Load::A).block_on(async {
        // HTTP/2 would cap the requests in flight, and so hide the pile-up.
        let client = reqwest::Client::builder().no_proxy().http1_only().build().expect("a client");
        let usual = p99(&client, address).await;
        hangs.store(true, Relaxed);
        (usual, p99(&client, address).await)
    });
    drop(server);
    times
}

pub fn run() {
    println!("\n{:<52} {:>9} {:>9} {:>9}", "isolation, p99 of the healthy route", "usual ms", "hung ms", "ratio");
    for (name, route) in [("standard stack with pools", guarded as fn(&_, &_, _) -> _), ("spawn_blocking", unguarded)] {
        let (usual, hung): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| usual_and_hung(route)).unzip();
        let (usual, hung) = (median(usual), median(hung));
        println!("  {name:<50} {usual:>9.2} {hung:>9.2} {:>8.2}x", hung / usual);
    }
}
