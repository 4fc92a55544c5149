//! How costs grow with the number of commands, and of calls in flight.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use prometheus_client::encoding::text;
use tokio::time::Instant;
use tower::{Layer, Service};
use tower_hystrix::{Registry, Standard, StandardLayer, prometheus};

use crate::harness::{Contender, Echo, Load, race};

const HOUR: Duration = Duration::from_hours(1);

fn stacks(commands: usize, load: Load) -> (Registry, Vec<Standard<Echo>>) {
    let registry = Registry::new();
    let stack = |number| StandardLayer::new(&registry.command(&format!("{number}")), 1_000_000, HOUR).layer(Echo(load));
    let stacks = (0..commands).map(stack).collect();
    (registry, stacks)
}

fn timed(name: &'static str, mut operation: impl FnMut(u64) + 'static) -> Contender {
    Contender::timing(name, move |runtime, count| {
        let _entered = runtime.enter();
        let start = Instant::now();
        (0..count).for_each(&mut operation);
        start.elapsed()
    })
}

/// Calls the first `busy` of `commands` commands in turn.
fn calling(name: &'static str, commands: usize, busy: usize) -> Contender {
    let (_registry, mut stacks) = stacks(commands, Load::A);
    let mut turns = (0..busy).cycle();
    timed(name, move |id| {
        let answer = stacks[turns.next().expect("a cycle")].call(id).now_or_never();
        assert_eq!(answer.and_then(Result::ok), Some(id));
    })
}

/// Starts a call and ends the oldest, with this many waiting under their timeouts.
fn in_flight(name: &'static str, calls: usize) -> Contender {
    let (_registry, mut stacks) = stacks(1, Load::B);
    let mut waiting = VecDeque::new();
    timed(name, move |id| {
        while waiting.len() <= calls {
            let mut call = stacks[0].call(id);
            assert!(
                poll_fn(|cx| Poll::Ready(call.poll_unpin(cx))).now_or_never().is_some_and(|poll| poll.is_pending())
            );
            waiting.push_back(call);
        }
        assert!(waiting.pop_front().and_then(FutureExt::now_or_never).is_some_and(|answer| answer.is_ok()));
    })
}

/// The least of a few runs, in microseconds for each command.
fn reading(commands: usize) -> [f64; 2] {
    let (registry, mut stacks) = stacks(commands, Load::A);
    for id in 0..20 {
        assert!(stacks.iter_mut().all(|stack| stack.call(id).now_or_never().is_some()));
    }
    let mut exporter = prometheus_client::registry::Registry::default();
    exporter.register_collector(Box::new(prometheus::Collector::new(&registry)));
    let snapshot = || assert_eq!(registry.snapshot().commands.len(), commands);
    let scrape = || text::encode(&mut String::new(), &exporter).expect("a string takes anything");
    [&snapshot as &dyn Fn(), &scrape].map(|read| {
        let times = (0..7).map(|_| {
            let start = Instant::now();
            read();
            start.elapsed()
        });
        times.min().expect("a run").as_secs_f64() * 1e6 / commands as f64
    })
}

pub fn run() {
    let timings = race(Load::A, |_| {
        vec![
            calling("1 command", 1, 1),
            calling("1 busy command among 10,000", 10_000, 1),
            calling("100 commands in turn", 100, 100),
            calling("10,000 commands in turn", 10_000, 10_000),
            in_flight("100 calls in flight", 100),
            in_flight("100,000 calls in flight", 100_000),
        ]
    });
    println!("\nscale, ns per call of the standard stack");
    for (name, nanos) in timings.rows() {
        println!("  {name:<60} {nanos:>9.1}");
    }
    println!("{:<62} {:>9} {:>9}", "reading, µs per command", "snapshot", "scrape");
    for commands in [100, 1_000, 10_000] {
        let [snapshot, scrape] = reading(commands);
        println!("  {:<60} {snapshot:>9.1} {scrape:>9.1}", format!("{commands} commands"));
    }
    println!("the standard stack's future: {} bytes over the service's", {
        size_of::<<Standard<Echo> as Service<u64>>::Future>() - size_of::<<Echo as Service<u64>>::Future>()
    });
}
