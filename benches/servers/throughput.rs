//! The share of a bare server's throughput that each contender keeps. The server has one core and the clients the other.

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

use crate::clients::{CONNECTIONS, Clients};
use crate::contenders::{LOADS, Load, Serve, contenders};
use crate::harness::{self, median};

const ROUNDS: usize = 101;
const CALLS_EACH: usize = 10;

pub fn one_worker() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
}

pub fn run() {
    for (load, title) in LOADS {
        let section = format!("{title}: throughput");
        if !harness::is_wanted(&section) {
            continue;
        }
        let runtime = one_worker();
        let (names, servers): (Vec<_>, _) = runtime.block_on(async { contenders(load) }).into_iter().unzip();
        let rounds = race(&runtime, load, servers);
        println!("\n{section:<52} {:>9} {:>9}", "calls/s", "share");
        for (column, name) in names.iter().enumerate() {
            let rate = median(rounds.iter().map(|round| round[column]).collect());
            let share = median(rounds.iter().map(|round| round[column] / round[0]).collect());
            println!("  {name:<50} {rate:>9.0} {:>8.1}%", share * 100.0);
        }
    }
}

/// The calls a second of each server in each round. They take turns, so that noise falls on all alike.
fn race(runtime: &Runtime, load: Load, servers: Vec<Serve>) -> Vec<Vec<f64>> {
    let start = |serve: Serve| {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        runtime.spawn(serve(listener));
        address
    };
    let addresses: Vec<_> = servers.into_iter().map(start).collect();
    harness::runtime(harness::Load::A).block_on(async {
        // The clients never sleep. On loopback the server would pay for waking them, which remote clients do not cost it.
        tokio::spawn(async {
            loop {
                tokio::task::yield_now().await;
            }
        });
        let mut all = futures::future::join_all(addresses.iter().map(|&address| Clients::connect(load, address))).await;
        let mut rounds = vec![Vec::new(); ROUNDS];
        for round in &mut rounds {
            for clients in &mut all {
                let start = Instant::now();
                clients.call(CALLS_EACH).await;
                round.push((CONNECTIONS * CALLS_EACH) as f64 / start.elapsed().as_secs_f64());
            }
        }
        rounds
    })
}
