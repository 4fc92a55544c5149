//! Runtimes that shut down, several runtimes at once, and long idleness.

use std::thread;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{advance, timeout};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Reply, assert_counts, assert_idle};
use tower_hystrix::{CircuitState, ErrorKind, Outcome, Registry};

use crate::support::stack::{Answer, Ending, Kind, Request, Stack};

const MOMENT: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_hours(1);

fn threaded(kinds: &[Kind]) -> Stack {
    let registry = Registry::new();
    let stack = Stack::new(&registry, "db", &registry.thread_pool("db").build().unwrap(), kinds, |_| {});
    stack.set(Setting::TimeoutDuration, HOUR);
    stack
}

fn runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.worker_threads(2).enable_all().build().unwrap())
}

fn healthy() -> Request {
    Request::new(None, Ending::Answer).after(MOMENT)
}

fn hung() -> Request {
    Request { key: Some(1), reply: Reply::hang() }
}

#[test]
fn a_runtime_that_shuts_down_cancels_its_calls_and_the_next_runtime_finds_all_in_order() {
    let stack = threaded(&Kind::ALL);
    stack.set(Setting::PoolThreads, 2);
    stack.set(Setting::PoolQueue, 4);
    for (runtime, round) in runtimes().into_iter().zip(1..) {
        runtime.block_on(async {
            assert_eq!(stack.call(healthy()).await.unwrap(), Answer::Real(None));
            for key in [1, 1, 2, 3, 4] {
                tokio::spawn(stack.call(Request { key: Some(key), ..hung() }));
            }
            while stack.command.snapshot().in_flight < 5 || stack.pool.snapshot().queued < 2 {
                tokio::time::sleep(MOMENT).await;
            }
        });
        drop(runtime);
        assert_counts(&stack.command, &[(Outcome::Success, round), (Outcome::Cancelled, 5 * round)]);
        assert_idle(&stack.command);
        while stack.pool.snapshot().active > 0 {
            thread::sleep(MOMENT);
        }
        assert_eq!(stack.mock.in_flight(), 0);
    }
}

#[test]
fn a_job_whose_runtime_is_gone_fails_and_frees_its_thread() {
    let stack = threaded(&[Kind::Pool]);
    let [runtime, _] = runtimes();
    let mut call = Box::pin(stack.call(healthy().after(HOUR)));
    runtime.block_on(async {
        assert!((&mut call).now_or_never().is_none());
        stack.mock.until_called(1).await;
    });
    drop(runtime);
    assert_eq!(futures::executor::block_on(call).unwrap_err().kind(), ErrorKind::Failure);
    assert_eq!(stack.pool.snapshot().active, 0);
}

#[test]
fn one_stack_serves_several_runtimes_at_once() {
    let stack = threaded(&Kind::ALL);
    stack.set(Setting::RateLimitCalls, 1_000);
    stack.set(Setting::AdaptiveMinLimit, 4);
    stack.set(Setting::HedgeDelay, HOUR);
    thread::scope(|threads| {
        for runtime in [runtimes(), runtimes()].into_iter().flatten() {
            let stack = &stack;
            threads.spawn(move || {
                for _ in 0..50 {
                    assert_eq!(runtime.block_on(stack.call(healthy())).unwrap(), Answer::Real(None));
                }
            });
        }
    });
    assert_counts(&stack.command, &[(Outcome::Success, 200)]);
    assert_idle(&stack.command);
}

#[test]
fn timeouts_fire_on_a_thread_that_moves_between_runtimes() {
    let stack = threaded(&[Kind::Timeout]);
    stack.set(Setting::TimeoutDuration, MOMENT);
    let runtimes = runtimes();
    for runtime in runtimes.iter().cycle().take(6) {
        let result = runtime.block_on(async { timeout(Duration::from_mins(1), stack.call(hung())).await });
        assert_eq!(result.expect("the timeout never fired").unwrap_err().kind(), ErrorKind::Timeout);
    }
}

#[test]
fn a_call_that_outlives_its_runtime_times_out_on_the_next() {
    let stack = threaded(&[Kind::Timeout]);
    stack.set(Setting::TimeoutDuration, 200 * MOMENT);
    let ([first, _], [second, _]) = (runtimes(), runtimes());
    let mut call = Box::pin(stack.call(hung()));
    first.block_on(async { assert!((&mut call).now_or_never().is_none()) });
    drop(first);
    let result = second.block_on(async {
        tokio::select! {
            biased;
            () = tokio::time::sleep(Duration::from_secs(10)) => None,
            result = call => Some(result),
        }
    });
    assert_eq!(result.expect("the timeout never fired").unwrap_err().kind(), ErrorKind::Timeout);
}

#[tokio::test(start_paused = true)]
async fn hours_and_years_of_idleness_empty_the_window_and_stop_nothing() {
    let stack = Stack::inline(&Kind::ALL);
    for idle in [5 * HOUR, 24 * 50 * HOUR, 24 * 365 * 10 * HOUR] {
        stack.call(Request::new(Some(1), Ending::Answer)).await.unwrap();
        while stack.command.circuit().state() == CircuitState::Closed {
            stack.call(Request::new(None, Ending::Fail)).await.unwrap();
        }
        let (before, calls) = (stack.command.snapshot(), stack.mock.calls());
        advance(idle).await;

        let after = stack.command.snapshot();
        assert_eq!((after.rolling.calls(), after.health.calls, after.latency.count()), (0, 0, 0));
        assert_eq!(after.lifetime, before.lifetime);
        assert_eq!(stack.call(Request::new(Some(1), Ending::Answer)).await.unwrap(), Answer::Real(Some(1)));
        assert_eq!((stack.command.circuit().state(), stack.mock.calls()), (CircuitState::Closed, calls + 1));
    }
}
