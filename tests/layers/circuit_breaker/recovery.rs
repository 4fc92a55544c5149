use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, poll};
use tokio::time::advance;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::CircuitState::{Closed, HalfOpen, Open};
use tower_hystrix::testing::assert_idle;
use tower_hystrix::{CacheLayer, CircuitBreakerLayer, ErrorKind, FallbackLayer, Outcome, SemaphoreLayer, TimeoutLayer};

use super::{
    Do, LEASE, MILLISECOND, OPEN_FOR, SECOND, ask, await_probe, breaker, command, is_short_circuited, obedient, repeat,
    state,
};

#[tokio::test(start_paused = true)]
async fn one_probe_goes_through_after_the_open_time_and_closes_it_with_fresh_health() {
    let (command, mut service) = breaker(|breaker| breaker);
    repeat(&service, Do::Fail, 20).await;
    advance(OPEN_FOR.checked_sub(MILLISECOND).unwrap()).await;
    assert!(is_short_circuited(&service).await);
    advance(MILLISECOND).await;

    let probe = service.call(Do::Succeed);
    assert!(is_short_circuited(&service).await);
    assert_eq!(state(&command), HalfOpen);
    probe.await.unwrap();
    let health = command.snapshot().health;
    assert_eq!((state(&command), health.calls, health.errors), (Closed, 1, 0));
    repeat(&service, Do::Fail, 18).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn health_that_opened_it_is_shown_until_it_closes() {
    let (command, service) = breaker(|breaker| breaker.probes(2));
    repeat(&service, Do::Fail, 20).await;
    advance(OPEN_FOR).await;
    for expected in [(HalfOpen, 21, 20), (Closed, 1, 0)] {
        ask(&service, Do::Succeed).await;
        let now = command.snapshot();
        assert_eq!((now.circuit, now.health.calls, now.health.errors), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_probe_reopens_it_for_the_whole_time() {
    let (command, service) = breaker(|breaker| breaker);
    await_probe(&command).await;
    ask(&service, Do::FailAfter(SECOND)).await;
    assert_eq!(ask(&service, Do::Succeed).await.unwrap().retry_after(), Some(OPEN_FOR));
}

#[tokio::test(start_paused = true)]
async fn call_from_before_the_opening_decides_nothing() {
    for early in [Do::Succeed, Do::Fail] {
        let (command, mut service) = breaker(|breaker| breaker);
        let early = service.call(early);
        await_probe(&command).await;
        let _probe = service.call(Do::Hang);
        let _ = early.await;
        assert_eq!(state(&command), HalfOpen);
    }
}

#[tokio::test(start_paused = true)]
async fn fallback_that_answers_a_probe_is_no_success() {
    let command = command();
    let service = (CircuitBreakerLayer::new(&command), FallbackLayer::value(&command, ())).layer(obedient());
    await_probe(&command).await;
    assert!(ask(&service, Do::Fail).await.is_none());
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn timeout_outside_fails_a_probe() {
    let command = command();
    let service = (TimeoutLayer::new(&command, SECOND), CircuitBreakerLayer::new(&command)).layer(obedient());
    await_probe(&command).await;
    ask(&service, Do::Hang).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn dropped_probe_is_replaced_at_once() {
    for is_polled in [false, true] {
        let (command, mut service) = breaker(|breaker| breaker);
        await_probe(&command).await;
        let mut probe = Box::pin(service.call(Do::Hang));
        assert!(!is_polled || poll!(&mut probe).is_pending());
        drop(probe);
        assert!(ask(&service, Do::Succeed).await.is_none());
        assert_eq!(state(&command), Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn probe_with_an_ignored_outcome_is_replaced_at_once() {
    let (command, service) = breaker(|breaker| breaker);
    await_probe(&command).await;
    assert_eq!(ask(&service, Do::Refuse).await.unwrap().kind(), ErrorKind::BadRequest);
    assert_eq!(ask(&service, Do::AskForFallback).await.unwrap().kind(), ErrorKind::FallbackRequested);
    assert_eq!(state(&command), HalfOpen);
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn probe_that_an_inner_limit_rejects_is_replaced_at_once() {
    let command = command();
    let mut service = (CircuitBreakerLayer::new(&command), SemaphoreLayer::new(&command, 1)).layer(obedient());
    let held = service.call(Do::Hang);
    await_probe(&command).await;
    assert_eq!(ask(&service, Do::Succeed).await.unwrap().kind(), ErrorKind::SemaphoreFull);
    drop(held);
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn probe_that_hits_a_cache_is_replaced_at_once() {
    let command = command();
    let cache = CacheLayer::new(&command, 60 * SECOND, |request: &Do| Some(*request));
    let service = (CircuitBreakerLayer::new(&command), cache).layer(obedient());
    ask(&service, Do::Succeed).await;
    await_probe(&command).await;
    ask(&service, Do::Succeed).await;
    assert_eq!((state(&command), command.snapshot().lifetime[Outcome::CacheHit]), (HalfOpen, 1));
    ask(&service, Do::SucceedAfter(MILLISECOND)).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn probe_that_panics_fails_and_the_next_one_closes_it() {
    let (command, service) = breaker(|breaker| breaker);
    await_probe(&command).await;
    assert!(AssertUnwindSafe(ask(&service, Do::Panic)).catch_unwind().await.is_err());
    assert_eq!(state(&command), Open);
    advance(OPEN_FOR).await;
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Closed);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn hung_probe_is_replaced_when_its_lease_ends_and_then_has_no_say() {
    for late in [Do::Succeed, Do::Fail] {
        let (command, mut service) = breaker(|breaker| breaker);
        await_probe(&command).await;
        let hung = service.call(late);
        advance(SECOND).await;
        assert_eq!(ask(&service, Do::Succeed).await.unwrap().retry_after(), LEASE.checked_sub(SECOND));
        advance(4 * SECOND).await;

        let probe = service.call(Do::Succeed);
        let _ = hung.await;
        assert_eq!(state(&command), HalfOpen);
        probe.await.unwrap();
        assert_eq!(state(&command), Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn healthy_service_slower_than_the_lease_still_closes_it() {
    let (command, mut service) = breaker(|breaker| breaker.probe_lease(SECOND));
    await_probe(&command).await;
    for _ in 0..300 {
        tokio::spawn(service.call(Do::SucceedAfter(7 * SECOND)));
        tokio::time::sleep(100 * MILLISECOND).await;
    }
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn probes_further_apart_than_the_window_close_it() {
    let command = command().window(SECOND);
    let service = CircuitBreakerLayer::new(&command).min_calls(10).probes(3).layer(obedient());
    await_probe(&command).await;
    for expected in [HalfOpen, HalfOpen, Closed] {
        assert!(ask(&service, Do::Succeed).await.is_none());
        assert_eq!(state(&command), expected);
        advance(2 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn several_probes_run_at_once_and_one_failure_reopens_it() {
    let (command, mut service) = breaker(|breaker| breaker.probes(3));
    await_probe(&command).await;
    let [good, bad, late] = [Do::Succeed, Do::Fail, Do::Succeed].map(|request| service.call(request));
    assert!(is_short_circuited(&service).await);
    assert!(good.await.is_ok() && bad.await.is_err() && late.await.is_ok());
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn slow_probe_fails() {
    let (command, service) = breaker(|breaker| breaker.slow_calls(SECOND, 50));
    await_probe(&command).await;
    assert!(ask(&service, Do::SucceedAfter(SECOND)).await.is_none());
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn open_time_grows_and_stays_within_its_bounds_for_a_thousand_failed_probes() {
    let (_, service) = breaker(|breaker| breaker.min_calls(1).open_for(2 * SECOND).max_open_for(30 * SECOND));
    for failed in 0..1_030 {
        assert_eq!(ask(&service, Do::Fail).await.unwrap().kind(), ErrorKind::Failure);
        let open_time = ask(&service, Do::Succeed).await.unwrap().retry_after().unwrap();
        let most = (2 << failed.min(5)).min(30) * SECOND;
        assert!(((most / 2).max(2 * SECOND)..=most).contains(&open_time), "{open_time:?} after {failed}");
        advance(open_time).await;
    }
}

#[tokio::test(start_paused = true)]
async fn longest_times_overflow_nothing() {
    let max = Duration::MAX;
    let (_, service) = breaker(|breaker| breaker.min_calls(1).open_for(max).max_open_for(max).probe_lease(max));
    ask(&service, Do::Fail).await;
    assert!(ask(&service, Do::Succeed).await.unwrap().retry_after().unwrap() > 1_000_000_000 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn breaker_that_opened_it_sets_the_terms_of_recovery() {
    let command = command();
    let strict = CircuitBreakerLayer::new(&command).min_calls(1).open_for(60 * SECOND).probes(2).layer(obedient());
    let other = CircuitBreakerLayer::new(&command).open_for(SECOND).layer(obedient());
    ask(&strict, Do::Fail).await;
    assert_eq!(ask(&other, Do::Succeed).await.unwrap().retry_after(), Some(60 * SECOND));
    advance(60 * SECOND).await;
    for expected in [HalfOpen, Closed] {
        ask(&other, Do::Succeed).await;
        assert_eq!(state(&command), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn breaker_that_opened_it_says_which_probe_is_slow() {
    let (command, strict) = breaker(|breaker| breaker.min_calls(1).slow_calls(MILLISECOND, 50));
    let lenient = CircuitBreakerLayer::new(&command).slow_calls(SECOND, 50).layer(obedient());
    ask(&strict, Do::Fail).await;
    advance(OPEN_FOR).await;
    assert!(ask(&lenient, Do::SucceedAfter(10 * MILLISECOND)).await.is_none());
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn one_breaker_at_two_depths_closes_with_one_probe() {
    let (command, inner) = breaker(|breaker| breaker);
    let handler = service_fn(|request| {
        let inner = inner.clone();
        async move {
            tokio::task::yield_now().await;
            inner.oneshot(request).await
        }
    });
    await_probe(&command).await;
    assert!(ask(&CircuitBreakerLayer::new(&command).layer(handler), Do::Succeed).await.is_none());
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn one_breaker_at_two_depths_on_two_tasks_closes_with_the_second_probe() {
    let (command, inner) = breaker(|breaker| breaker);
    let handler = service_fn(|request| tokio::spawn(inner.clone().oneshot(request)).map(Result::unwrap));
    let service = CircuitBreakerLayer::new(&command).layer(handler);
    await_probe(&command).await;
    assert!(is_short_circuited(&service).await);
    assert!(ask(&service, Do::Succeed).await.is_none());
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn stream_that_is_healthy_when_its_lease_ends_has_passed() {
    use http_body_util::StreamBody;

    let command = tower_hystrix::Registry::new().http_client("feed");
    let endless = || StreamBody::new(futures::stream::pending::<std::io::Result<http_body::Frame<bytes::Bytes>>>());
    let feed = service_fn(|_: http::Request<String>| async { std::io::Result::Ok(http::Response::new(endless())) });
    command.circuit().trip();
    advance(OPEN_FOR).await;
    let _stream = CircuitBreakerLayer::new(&command).layer(feed).oneshot(http::Request::default()).await.unwrap();
    assert_eq!(command.circuit().state(), HalfOpen);
    advance(LEASE).await;
    assert_eq!(command.circuit().state(), Closed);
}
