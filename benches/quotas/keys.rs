//! The memory of a key and the cost of a call, as keys grow in number. Each row is a process, for a clean heap.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use futures::FutureExt;
use tokio::time::Instant;
use tower::{Layer, Service};
use tower_hystrix::{RateLimitLayer, Registry};

use crate::harness::{Echo, Load, median};

const HOUR: Duration = Duration::from_hours(1);

pub fn run() {
    println!("\n{:<52} {:>9} {:>9}", "a limit for each key", "bytes/key", "ns/call");
    for (keys, calls, kind) in [
        (1_000, 1, "window"),
        (100_000, 1, "window"),
        (1_000_000, 1, "window"),
        (1_000_000, 10, "window"),
        (1_000_000, 10, "spread bucket"),
        (1_000_000, 10, "spread window"),
        (100_000, 59, "spread window"),
    ] {
        let row =
            Command::new(env::current_exe().expect("a path")).env("KEYS", format!("{keys} {calls} {kind}")).status();
        assert!(row.expect("a process").success());
    }
}

/// What the process has of real memory, so the allocator's own overhead is included.
fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).expect("a line");
    line.trim().trim_end_matches(" kB").parse::<usize>().expect("a number") * 1_024
}

/// Prints one row and returns true, if this process was started for one.
pub fn measure() -> bool {
    let Ok(row) = env::var("KEYS") else { return false };
    let [keys, calls, kind] = row.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("a row has three parts") };
    let [keys, calls] = [keys, calls].map(|number| number.parse::<u64>().expect("a number"));
    let limit = RateLimitLayer::new(&Registry::new().command("api"), 1_000_000, HOUR).per_key(|id: &u64| Some(*id));
    let mut service = if kind.ends_with("bucket") { limit.burst(1_000_000) } else { limit }.layer(Echo(Load::A));
    let mut call = |key| assert!(service.call(key).now_or_never().is_some_and(|answer| answer.is_ok()));

    let gap = if kind.starts_with("spread") { HOUR / 59 } else { Duration::from_millis(1) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let bytes = runtime.expect("a runtime").block_on(async {
        let before = resident_bytes();
        for _ in 0..calls {
            (0..keys).for_each(&mut call);
            tokio::time::advance(gap).await;
        }
        (resident_bytes() - before) as f64 / keys as f64
    });
    let time_a_round = |_| {
        let start = Instant::now();
        (0..2_000).for_each(|_| call(fastrand::u64(..keys)));
        start.elapsed().as_nanos() as f64 / 2_000.0
    };
    let nanos = median((0..501).map(time_a_round).collect());
    println!("  {:<50} {bytes:>9.0} {nanos:>9.0}", format!("{keys} keys, {calls} calls each, {kind}"));
    true
}
