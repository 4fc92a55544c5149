//! Odd runtimes, long idleness, and the ends of every setting's range.
#![cfg(feature = "testing")]

mod stacks;

use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{advance, timeout};
use tower_hystrix::settings::{Setting, Value, ValueKind};
use tower_hystrix::testing::{Reply, assert_counts, assert_idle};
use tower_hystrix::{CircuitState, ErrorKind, Outcome, Registry, RequestContext};

use self::stacks::{Answer, Ending, Kind, Request, Stack};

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

/// The values at both ends of a setting's range, and those just beyond.
fn ends(setting: Setting) -> (Vec<Value>, Vec<Value>) {
    let (mut inside, mut outside): (Vec<Value>, Vec<Value>) = match setting.kind() {
        ValueKind::Flag => (vec![false.into(), true.into()], vec![0.into()]),
        ValueKind::Count(min, max) => {
            let outside = min.checked_sub(1).into_iter().chain([max + 1, u64::MAX]);
            (vec![Value::Count(min), Value::Count(max)], outside.map(Value::Count).collect())
        }
        ValueKind::Duration(min) => {
            let outside = min.checked_sub(Duration::from_nanos(1));
            (vec![min.into(), Duration::MAX.into()], outside.into_iter().map(Value::from).collect())
        }
        ValueKind::Name => (vec!["db".into()], vec!["".into()]),
        kind => panic!("`{setting}` is of a kind that this test does not know: {kind}"),
    };
    if setting.is_optional() { &mut inside } else { &mut outside }.push(Value::Off);
    (inside, outside)
}

/// Calls of every kind, with the circuit closed, open and probing. One that may take for ever is dropped.
async fn exercise(stack: &Stack) {
    let endings = [Ending::Answer, Ending::Fail, Ending::NotFound];
    for round in 0..4 {
        let calls = (0..24).map(|index| {
            let request = Request::new((index % 2 == 0).then_some(index % 5), endings[index as usize % 3]);
            timeout(HOUR, stack.call(request.after(MOMENT * [0, 5, 100, 2_000][index as usize % 4])))
        });
        RequestContext::new().scope(join_all(calls)).await;
        if round == 1 {
            stack.command.circuit().trip();
        }
        advance(HOUR).await;
    }
    stack.assert_balance(4 * 24);
    assert_idle(&stack.command);
}

#[tokio::test(start_paused = true)]
async fn every_setting_works_at_both_ends_of_its_range() {
    for &setting in Setting::ALL {
        for value in ends(setting).0 {
            println!("{setting} = {value}");
            let stack = Stack::inline(&Kind::ALL);
            stack.set(Setting::HedgeDelay, 50 * MOMENT);
            stack.set(Setting::SemaphoreQueue, 2);
            stack.set(Setting::FaultDelayPercent, 10);
            stack.set(Setting::BreakerMinCalls, 1);
            stack.set(setting, value);
            exercise(&stack).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn settings_work_with_all_of_them_at_an_end_at_once() {
    for seed in 0..40 {
        let (stack, mut dice) = (Stack::inline(&Kind::ALL), fastrand::Rng::with_seed(seed));
        // Switches stay on, or most layers would be out of play.
        for &setting in Setting::ALL.iter().filter(|setting| setting.kind() != ValueKind::Flag) {
            let [low, high, ..] = &ends(setting).0[..] else { continue };
            let value = if seed == 0 || (seed > 1 && dice.bool()) { low } else { high };
            if let Err(refusal) = stack.try_set(setting, value.clone()) {
                assert!(refusal.to_string().contains("could never open"), "{refusal}");
            }
        }
        // Billions of retries with no wait between them would work too, but not soon.
        stack.set(Setting::RetryMaxAttempts, 3);
        println!("seed {seed}");
        exercise(&stack).await;
    }
}

#[test]
fn a_value_beyond_its_range_is_refused_by_name_and_changes_nothing() {
    let stack = Stack::inline(&Kind::ALL);
    let in_force = || (stack.command.snapshot().settings, stack.pool.snapshot().settings);
    let before = in_force();
    for &setting in Setting::ALL {
        for value in ends(setting).1 {
            let refusal = stack.try_set(setting, value).unwrap_err().to_string();
            assert!(refusal.contains(setting.name()), "{refusal}");
        }
    }
    assert_eq!(in_force(), before);
}
