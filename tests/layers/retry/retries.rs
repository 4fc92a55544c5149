use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::Action::{BudgetSpent, Retried};
use tower_hystrix::Outcome::{self, Failure, Success, Timeout};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Mock, MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    CircuitBreakerLayer, Command, ErrorKind, FallbackLayer, RateLimitLayer, Registry, RequestCacheLayer,
    RequestContext, RetryLayer, SemaphoreLayer, TimeoutLayer, Verdict,
};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set, timed};

const FAILED: Result<&str, ErrorKind> = Err(ErrorKind::Failure);

fn steady(command: &Command) -> RetryLayer {
    RetryLayer::new(command).jitter(false)
}

#[tokio::test(start_paused = true)]
async fn each_attempt_is_counted_and_the_wait_doubles() {
    let (command, mock) = (command(), mock(Reply::ok("ada")).script([Reply::fail(), Reply::fail()]));
    assert_eq!(timed(ask(&steady(&command).layer(mock.clone()))).await, (Ok("ada"), 50 + 100));
    assert_eq!(mock.requests(), [7, 7, 7]);
    assert_counts(&command, &[(Failure, 2), (Success, 1)]);
    assert_actions(&command, &[(Retried, 2)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn caller_gets_the_last_error() {
    let mock = Mock::<u32, (), _>::with_error_type(|_| Reply::err("last")).script([Reply::err("first")]);
    let error = steady(&command()).max_attempts(2).layer(mock).oneshot(7).await.unwrap_err();
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "last");
}

#[tokio::test(start_paused = true)]
async fn waits_stay_within_their_bounds_for_a_thousand_attempts() {
    for jitter in [false, true] {
        let times = std::sync::Mutex::new(Vec::new());
        let failing = tower::service_fn(|_: u32| {
            times.lock().unwrap().push(tokio::time::Instant::now());
            std::future::ready(Err::<&str, _>(MockError))
        });
        let layer = RetryLayer::new(&command().retry_budget(0, 2_000)).jitter(jitter);
        assert_eq!(ask(&layer.max_attempts(1_030).backoff(2 * SECOND, 30 * SECOND).layer(failing)).await, FAILED);

        let waits: Vec<_> = times.into_inner().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect();
        for (retry, wait) in waits.iter().enumerate() {
            let most = (2 << retry.min(5)).min(30) * SECOND;
            assert!((if jitter { most / 2 } else { most }..=most).contains(wait), "{wait:?} before retry {retry}");
        }
        assert_eq!((waits.len(), waits[4..].iter().any(|wait| *wait != waits[4])), (1_029, jitter));
    }
}

#[tokio::test(start_paused = true)]
async fn bad_request_and_requested_fallback_are_not_retried() {
    for verdict in [Verdict::BadRequest, Verdict::FallbackRequested] {
        let (command, mock) = (command().classify_errors(move |_: &MockError| verdict), mock(Reply::fail()));
        assert!(ask(&steady(&command).layer(mock.clone())).await.is_err());
        assert_eq!(mock.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn answer_that_a_classifier_fails_is_retried() {
    let judge = |answer: &&str| if *answer == "busy" { Verdict::Failure } else { Verdict::Success };
    let mock = mock(Reply::ok("ada")).script([Reply::ok("busy")]);
    assert_eq!(ask(&steady(&command().classify_answers(judge)).layer(mock)).await, Ok("ada"));
}

#[tokio::test(start_paused = true)]
async fn failure_that_a_cache_inside_remembers_is_asked_for_only_once_more() {
    let command = command();
    let cache = RequestCacheLayer::new(&command, |id: &u32| Some(*id)).keep_failures(true);
    let service = (steady(&command).max_attempts(9), cache).layer(mock(Reply::fail()));
    assert_eq!(RequestContext::new().scope(ask(&service)).await, FAILED);
    assert_counts(&command, &[(Failure, 1), (Outcome::CacheHit, 1)]);
}

#[tokio::test(start_paused = true)]
async fn filter_picks_the_causes() {
    let (command, mock) = (command(), mock(Reply::fail()).script([Reply::hang()]));
    let retry = steady(&command).only_if(|cause| cause.kind() == ErrorKind::Timeout);
    assert_eq!(ask(&(retry, TimeoutLayer::new(&command, SECOND)).layer(mock)).await, FAILED);
    assert_counts(&command, &[(Timeout, 1), (Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn open_circuit_is_not_retried_even_if_it_is_another_commands() {
    let (own, other) = (command(), command());
    other.circuit().trip();
    let breaker = CircuitBreakerLayer::new(&other).open_for(MILLISECOND);
    assert_eq!(timed(ask(&(steady(&own), breaker.clone()).layer(mock(Reply::fail())))).await, (FAILED, 0));
    let service = (steady(&other), breaker).layer(mock(Reply::fail()));
    assert_eq!(timed(ask(&service)).await, (Err(ErrorKind::CircuitOpen), 0));
}

#[tokio::test(start_paused = true)]
async fn attempt_that_opens_the_circuit_is_the_last_on_either_side_of_the_breaker() {
    let layers = |command| (steady(command).max_attempts(9), CircuitBreakerLayer::new(command).min_calls(2));
    let (outside, inside) = (command(), command());
    assert_eq!(ask(&layers(&outside).layer(mock(Reply::fail()))).await, FAILED);
    let (retry, breaker) = layers(&inside);
    assert_eq!(ask(&(breaker, retry).layer(mock(Reply::fail()))).await, FAILED);
    for command in [&outside, &inside] {
        assert_counts(command, &[(Failure, 2)]);
        assert_actions(command, &[(Retried, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn observing_breaker_stops_no_retry() {
    let (command, mock) = (command(), mock(Reply::fail()));
    let breaker = CircuitBreakerLayer::new(&command).min_calls(1).observe_only(true);
    assert_eq!(ask(&(steady(&command), breaker).layer(mock.clone())).await, FAILED);
    assert_eq!(mock.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn no_wait_begins_that_would_end_past_the_deadline() {
    let (command, page) = (command(), command());
    let service = (TimeoutLayer::new(&page, 150 * MILLISECOND), steady(&command)).layer(mock(Reply::fail()));
    assert_eq!(timed(ask(&service)).await, (FAILED, 50));
    assert_counts(&command, &[(Failure, 2)]);
}

#[tokio::test(start_paused = true)]
async fn timeout_inside_covers_one_attempt_and_one_outside_covers_all() {
    let command = command();
    let timeout = |length| TimeoutLayer::new(&command, length);
    let service = (timeout(2_500 * MILLISECOND), steady(&command), timeout(SECOND)).layer(mock(Reply::hang()));
    assert_eq!(timed(ask(&service)).await, (Err(ErrorKind::Timeout), 2_500));
    assert_eq!(command.snapshot().lifetime.calls(), 3);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out_unless_it_is_too_long() {
    for (period, expected) in [(5, (Ok("ada"), 5_000)), (6, (Err(ErrorKind::RateLimited), 0))] {
        let command = command();
        let service =
            (steady(&command), RateLimitLayer::new(&command, 1, period * SECOND)).layer(mock(Reply::ok("ada")));
        ask(&service).await.unwrap();
        assert_eq!(timed(ask(&service)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn budget_starts_with_its_reserve_and_is_earned_by_calls_and_slowly_by_time() {
    let registry = Registry::new();
    let (command, mock) = (registry.command("users").retry_budget(10, 2), mock(Reply::fail()));
    let service = steady(&command).max_attempts(9).layer(mock.clone());
    let attempts = async || {
        let before = mock.calls();
        assert_eq!(ask(&service).await, FAILED);
        mock.calls() - before
    };
    assert_eq!(attempts().await, 3);
    tokio::time::advance(59 * SECOND).await;
    assert_eq!(attempts().await, 1);
    tokio::time::advance(SECOND).await;
    assert_eq!(attempts().await, 2);
    assert_actions(&command, &[(Retried, 3), (BudgetSpent, 3)]);

    for (calls, expected) in [(10, 2), (1_000, 3)] {
        mock.script(vec![Reply::ok("ada"); calls]);
        for _ in 0..calls {
            ask(&service).await.unwrap();
        }
        assert_eq!(attempts().await, expected, "after {calls} calls");
    }
    set(&registry, Setting::BudgetEnabled, false);
    assert_eq!(attempts().await, 9);
    set(&registry, Setting::RetryEnabled, false);
    assert_eq!(attempts().await, 1);
}

#[tokio::test(start_paused = true)]
async fn fallback_outside_runs_once_after_the_last_attempt_and_one_inside_ends_the_call() {
    for is_outside in [true, false] {
        let (command, mock) = (command(), mock(Reply::fail()));
        let (fallback, retry) = (FallbackLayer::value(&command, "guest"), steady(&command));
        let answer = if is_outside {
            ask(&(fallback, retry).layer(mock)).await
        } else {
            ask(&(retry, fallback).layer(mock)).await
        };
        assert_eq!(answer, Ok("guest"));
        assert_counts(&command, &[(Failure, if is_outside { 3 } else { 1 })]);
    }
}

#[tokio::test(start_paused = true)]
async fn attempt_cut_by_a_timeout_leaves_the_calls_permit_to_the_next() {
    let (command, mock) = (command(), mock(Reply::ok("ada")).script([Reply::hang()]));
    let one = || SemaphoreLayer::new(&command, 1);
    let service = (one(), steady(&command), TimeoutLayer::new(&command, SECOND), one()).layer(mock);
    assert_eq!(ask(&service).await, Ok("ada"));
    assert_counts(&command, &[(Timeout, 1), (Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn later_attempts_wait_for_readiness_and_a_readiness_error_is_retried() {
    let mock = mock(Reply::ok("ada"));
    mock.fail_readiness(MockError);
    let call = tokio::spawn(steady(&command()).layer(mock.clone()).call(7));
    mock.set_ready(false);
    tokio::time::sleep(SECOND).await;
    assert_eq!(mock.calls(), 0);
    mock.set_ready(true);
    assert_eq!(call.await.unwrap().unwrap(), "ada");
}

#[tokio::test(start_paused = true)]
async fn drop_and_panic_end_the_call_at_any_attempt() {
    let command = command();
    let service = |second| steady(&command).layer(mock(second).script([Reply::fail()]));
    assert!(tokio::time::timeout(10 * MILLISECOND, ask(&service(Reply::hang()))).await.is_err());
    assert_counts(&command, &[(Failure, 1)]);
    assert!(tokio::time::timeout(SECOND / 4, ask(&service(Reply::hang()))).await.is_err());
    assert_counts(&command, &[(Failure, 2), (Outcome::Cancelled, 1)]);
    assert!(AssertUnwindSafe(ask(&service(Reply::panic()))).catch_unwind().await.is_err());
    assert_counts(&command, &[(Failure, 4), (Outcome::Cancelled, 1)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn retries_with_no_wait_do_not_hold_the_thread() {
    let layer = RetryLayer::new(&command().retry_budget(1_000, 9)).max_attempts(u32::MAX as usize);
    let service = layer.backoff(Duration::ZERO, Duration::ZERO).layer(mock(Reply::fail()));
    assert_eq!(ask(&service).now_or_never(), None);
}

#[tokio::test(start_paused = true)]
async fn closure_copies_a_request_that_is_not_clone_or_declines_to() {
    struct Order(u32);
    let mock = Mock::<Order, ()>::new(Reply::fail());
    let copy = |order: &Order| (order.0 > 0).then_some(Order(order.0));
    let mut service = steady(&command()).copy_with(copy).layer(mock.clone());
    assert!(service.call(Order(0)).await.is_err() && service.call(Order(1)).await.is_err());
    assert_eq!(mock.take_requests().iter().map(|order| order.0).collect::<Vec<_>>(), [0, 1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn rare_calls_are_retried_for_ever() {
    let mock = mock(Reply::ok("ada"));
    let service = RetryLayer::new(&command()).layer(mock.clone());
    for hour in 0..48 {
        mock.script([Reply::fail()]);
        assert_eq!(ask(&service).await, Ok("ada"), "in hour {hour}");
        tokio::time::advance(3_600 * SECOND).await;
    }
}
