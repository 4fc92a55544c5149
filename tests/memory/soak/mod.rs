//! Many threads and runtimes in real time, with cancellation, panics, retuning and fickle subscribers.
//!
//! `SOAK_CALLS` sets the number of calls.

mod chaos;
mod traffic;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::try_join_all;
use tokio::runtime::Builder;
use tokio::sync::watch;
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::assert_idle;
use tower_hystrix::{Outcome, Registry};

use self::chaos::{MAX_LIMIT, MAX_THREADS};
use self::traffic::Target;
use crate::live_bytes;
use crate::support::process::in_own_process;
use crate::support::stack::{Kind, Stack};

const ROUNDS: u64 = 10;
const CALLERS: u64 = 32;
const MOMENT: Duration = Duration::from_millis(1);

/// Tables and free lists settle at a size that depends on luck. One byte lost for each call of a long run is more.
const HEAP_SLACK: usize = 512 * 1_024;

fn orders() -> Vec<Vec<Kind>> {
    use Kind::{Breaker, Fallback, Hedge, Pool, RequestCache, Semaphore, Timeout};
    let standard = vec![RequestCache, Fallback, Breaker, Semaphore, Timeout, Pool];
    let mut orders =
        vec![standard[1..5].to_vec(), standard.iter().rev().copied().collect(), standard, Kind::ALL.into()];
    let mut dice = fastrand::Rng::with_seed(7);
    for _ in 0..8 {
        // Without a hedge, counts balance to the call.
        let mut kinds: Vec<_> = Kind::ALL.into_iter().filter(|kind| *kind != Hedge && dice.u8(..3) > 0).collect();
        dice.shuffle(&mut kinds);
        orders.push(kinds);
    }
    orders
}

fn targets(registry: &Registry) -> Arc<[Target]> {
    let pool = registry.thread_pool("db").threads(MAX_THREADS).queue(16).keep_alive(5 * MOMENT).build().unwrap();
    let target = |(index, kinds): (usize, Vec<Kind>)| {
        let stack = Stack::new(registry, &format!("stack {index}"), &pool, &kinds, chaos::meddle);
        for setting in [Setting::BreakerOpenFor, Setting::RetryBackoff, Setting::HedgeDelay, Setting::FaultDelay] {
            stack.set(setting, MOMENT);
        }
        for setting in [Setting::TimeoutDuration, Setting::CacheTtl, Setting::CacheStaleOnError] {
            stack.set(setting, 5 * MOMENT);
        }
        for setting in [Setting::SemaphoreLimit, Setting::CacheCapacity] {
            stack.set(setting, MAX_LIMIT);
        }
        stack.set(Setting::SemaphoreMaxWait, 20 * MOMENT);
        stack.set(Setting::MetricsWindow, 100 * MOMENT);
        stack.set(Setting::RateLimitPeriod, 20 * MOMENT);
        Target::new(stack)
    };
    orders().into_iter().enumerate().map(target).collect()
}

/// The heap and the threads of the process, once the pool's threads have left.
fn at_rest(registry: &Registry) -> (usize, Option<usize>) {
    let has_threads = || registry.snapshot().pools[0].threads > 0;
    assert!((0..60_000).any(|_| !has_threads() || (thread::sleep(MOMENT), false).1), "{:?}", registry.snapshot().pools);
    (live_bytes(), std::fs::read_dir("/proc/self/task").map(Iterator::count).ok())
}

#[test]
fn counts_balance_and_nothing_grows() {
    in_own_process(soak);
}

fn soak() {
    let calls: u64 = std::env::var("SOAK_CALLS").map_or(50_000, |calls| calls.parse().expect("SOAK_CALLS is a number"));
    chaos::install_log_subscriber();
    let registry = Registry::new();
    let targets = targets(&registry);
    let runtimes = [Builder::new_multi_thread(), Builder::new_current_thread(), Builder::new_current_thread()]
        .map(|mut builder| builder.worker_threads(4).enable_time().build().unwrap());
    let calls_each = calls.div_ceil(ROUNDS * CALLERS * runtimes.len() as u64);
    let _stalled = (registry.events(), registry.changes(), registry.snapshots(MOMENT));

    let mut usage = Vec::new();
    for _ in 0..ROUNDS {
        let chaos = runtimes[0].spawn(chaos::disturb(registry.clone(), targets.clone()));
        thread::scope(|threads| {
            // Pool jobs and shared calls can outlive their callers, and still need the timers of their runtimes.
            let (_round, over) = watch::channel(());
            for runtime in &runtimes {
                let mut over = over.clone();
                threads.spawn(move || runtime.block_on(over.changed()));
            }
            let callers = runtimes
                .iter()
                .flat_map(|runtime| (0..CALLERS).map(|_| runtime.spawn(traffic::call(targets.clone(), calls_each))));
            block_on(try_join_all(callers)).unwrap();
            chaos.abort();
            assert!(block_on(chaos).unwrap_err().is_cancelled());
            at_rest(&registry);
        });
        targets.iter().for_each(check);
        usage.push(at_rest(&registry));
    }

    let snapshot = registry.snapshot();
    let total = |outcome: Outcome| snapshot.commands.iter().map(|command| command.lifetime[outcome]).sum::<u64>();
    let outcomes: Vec<_> = Outcome::ALL.iter().map(|&outcome| (outcome, total(outcome))).collect();
    println!("{} calls: {outcomes:?}", targets.iter().map(Target::calls).sum::<u64>());
    println!("panics: {:?}\nheap bytes and threads after each tenth: {usage:?}", chaos::panics());

    let pool = &snapshot.pools[0];
    assert_eq!((pool.active, pool.queued, pool.lifetime.started), (0, 0, pool.lifetime.completed));
    assert!(pool.peak_threads <= MAX_THREADS as u64);
    assert!(total(Outcome::Success) > 0 && total(Outcome::Cancelled) > 0);
    assert_eq!(chaos::panics().len(), chaos::CALLBACKS, "some kind of callback never panicked");
    let ((heap_then, threads_then), (heap_now, threads_now)) = (usage[0], usage[usage.len() - 1]);
    assert!(heap_now <= heap_then + HEAP_SLACK);
    // Threads that have left the pool or their scope may still be on their way out.
    assert!(threads_now <= threads_then.map(|threads| threads + MAX_THREADS + runtimes.len()));
}

fn check(target: &Target) {
    let stack = &target.stack;
    stack.assert_balance(target.calls());
    assert_idle(&stack.command);
    assert_eq!(stack.mock.in_flight(), 0);
    if stack.is_bounded_by(&[Kind::Semaphore]) {
        assert!(stack.mock.peak() <= MAX_LIMIT, "{} calls at once through {:?}", stack.mock.peak(), stack.kinds);
    }
    // The mock's record of requests is not the crate's memory.
    drop(stack.mock.take_requests());
}
