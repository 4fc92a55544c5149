mod keys;
mod names;
mod waiting;

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, advance};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::{Setting, Value};
use tower_hystrix::testing::{Reply, assert_counts};
use tower_hystrix::{CircuitBreakerLayer, Error, ErrorKind, Outcome, RateLimitLayer, Registry, SemaphoreLayer};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set};

const HOUR: Duration = Duration::from_hours(1);

/// Calls until one is turned away. Gives how many were not, and how long that one is told to wait.
fn drain<S: Service<u32, Error = Error> + Clone>(service: &S) -> (usize, Duration) {
    let refusal = |made| Some((made, service.clone().oneshot(7).now_or_never().unwrap().err()?.retry_after().unwrap()));
    (0..10_000).find_map(refusal).expect("a refusal")
}

#[tokio::test(start_paused = true)]
async fn retry_after_of_a_bucket_is_true_to_the_nanosecond() {
    let command = command();
    let service = RateLimitLayer::new(&command, 3, SECOND).burst(3).layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&service), (3, Duration::from_nanos(333_333_334)));
    advance(Duration::from_nanos(333_333_333)).await;
    assert_eq!(drain(&service), (0, Duration::from_nanos(1)));
    advance(Duration::from_nanos(1)).await;
    assert_eq!(drain(&service).0, 1);
    assert_counts(&command, &[(Outcome::Success, 4), (Outcome::RateLimited, 3)]);
    assert_eq!(command.snapshot().health.errors, 0);
}

#[tokio::test(start_paused = true)]
async fn rate_of_a_bucket_holds_over_time_without_drift() {
    let service = RateLimitLayer::new(&command(), 7, 300 * MILLISECOND).burst(7).layer(mock(Reply::ok("ada")));
    for _ in 0..=3_000 {
        drain(&service);
        advance(10 * MILLISECOND).await;
    }
    assert_eq!(service.get_ref().calls(), 7 + 700);
}

#[tokio::test(start_paused = true)]
async fn no_more_than_the_burst_is_saved_up() {
    for burst in [1, 50] {
        let service = RateLimitLayer::new(&command(), 10, SECOND).burst(burst).layer(mock(Reply::ok("ada")));
        advance(3_600 * SECOND).await;
        assert_eq!(drain(&service), (burst, 100 * MILLISECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn layers_built_apart_with_one_rate_share_it() {
    let command = command();
    let service = || RateLimitLayer::new(&command, 5, SECOND).layer(mock(Reply::ok("ada")));
    assert_eq!([drain(&service()).0, drain(&service()).0], [5, 0]);
}

#[tokio::test(start_paused = true)]
async fn stacked_rates_each_apply() {
    let command = command();
    let layers = (RateLimitLayer::new(&command, 5, SECOND), RateLimitLayer::new(&command, 8, 8_000 * SECOND));
    let service = layers.layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&service), (5, SECOND));
    advance(SECOND).await;
    assert_eq!(drain(&service), (3, 7_999 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn new_rate_takes_hold_at_once_and_gives_no_fresh_quota() {
    let registry = Registry::new();
    let service = RateLimitLayer::new(&registry.command("users"), 10, HOUR).layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&service), (10, HOUR));
    set(&registry, Setting::RateLimitPeriod, SECOND);
    assert_eq!(drain(&service), (0, SECOND));
    set(&registry, Setting::RateLimitCalls, 12);
    assert_eq!(drain(&service), (2, SECOND));
    set(&registry, Setting::RateLimitCalls, 2);
    set(&registry, Setting::RateLimitBurst, 2);
    assert_eq!(drain(&service), (0, 500 * MILLISECOND));
    set(&registry, Setting::RateLimitEnabled, false);
    assert!(service.oneshot(7).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn extreme_rates_overflow_nothing() {
    let most = u32::MAX as usize;
    let slowest = RateLimitLayer::new(&command(), 1, Duration::MAX).burst(3).layer(mock(Reply::ok("ada")));
    assert!(matches!(drain(&slowest), (3, wait) if wait > 1_000_000_000 * SECOND));
    let fastest = RateLimitLayer::new(&command(), most, Duration::from_nanos(1)).burst(1).layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&fastest), (1, Duration::from_nanos(1)));
    let widest = RateLimitLayer::new(&command(), most, Duration::MAX).layer(mock(Reply::ok("ada")));
    assert!(widest.oneshot(7).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn first_minute_holds_no_more_than_a_minutes_quota() {
    let service = RateLimitLayer::new(&command(), 60, 60 * SECOND).layer(mock(Reply::ok("ada")));
    for second in 0..60 {
        assert_eq!(drain(&service).1, (60 - second) * SECOND);
        advance(SECOND).await;
    }
    assert_eq!(service.get_ref().calls(), 60);
    assert_eq!(drain(&service), (60, 60 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn no_period_is_over_the_quota_and_a_refusal_means_that_it_is_spent() {
    let mut rng = fastrand::Rng::with_seed(1);
    for calls in [1, 2, 7, 60, 500] {
        let service = RateLimitLayer::new(&command(), calls, SECOND).layer(mock(Reply::ok("ada")));
        let mut made = Vec::new();
        for _ in 0..5_000 {
            let gap = if rng.u32(..200) == 0 { 900_000 } else { 1_500_000 / calls as u64 };
            advance(Duration::from_micros(rng.u64(..gap) * u64::from(rng.bool()))).await;
            let within = |span| made.iter().rev().take_while(|at: &&Instant| at.elapsed() < span).count();
            if ask(&service).await.is_ok() {
                assert!(within(SECOND) < calls);
                made.push(Instant::now());
            } else {
                assert!(within(SECOND + SECOND / 60) >= calls);
            }
        }
        assert!((1_000..5_000).contains(&made.len()), "{}", made.len());
    }
}

#[tokio::test(start_paused = true)]
async fn call_that_an_inner_limit_refuses_is_refunded() {
    for burst in [false, true] {
        let command = command();
        let hourly = RateLimitLayer::new(&command, 2, HOUR);
        let hourly = if burst { hourly.burst(2) } else { hourly };
        let service = (hourly, RateLimitLayer::new(&command, 1, SECOND)).layer(mock(Reply::ok("ada")));
        for _ in 0..2 {
            assert_eq!(drain(&service).0, 1);
            assert_eq!(drain(&service).0, 0);
            advance(SECOND).await;
        }
        assert!(matches!(drain(&service), (0, wait) if wait > HOUR / 3));
    }
}

#[tokio::test(start_paused = true)]
async fn call_that_an_open_circuit_or_a_full_semaphore_refuses_is_refunded() {
    let command = command();
    let guards = (CircuitBreakerLayer::new(&command), SemaphoreLayer::new(&command, 1));
    let inner = mock(Reply::ok("ada")).script([Reply::hang()]);
    let mut service = (RateLimitLayer::new(&command, 2, HOUR), guards).layer(inner);
    let hung = service.call(7);
    assert_eq!(ask(&service).await, Err(ErrorKind::SemaphoreFull));
    drop(hung);
    command.circuit().force_open();
    assert_eq!(ask(&service).await, Err(ErrorKind::CircuitOpen));
    command.circuit().lift_force();
    assert_eq!(drain(&service).0, 1);
}

#[tokio::test(start_paused = true)]
async fn call_that_reached_the_service_is_not_refunded_if_the_service_was_refused_in_turn() {
    let registry = Registry::new();
    let spent = RateLimitLayer::new(&registry.command("mail"), 1, HOUR).layer(mock(Reply::ok("ada")));
    drain(&spent);
    let handler = tower::service_fn(move |id| spent.clone().oneshot(id));
    let service = RateLimitLayer::new(&registry.command("users"), 1, 2 * HOUR).layer(handler);
    assert!(ask(&service).await.is_err());
    assert_eq!(drain(&service), (0, 2 * HOUR));
}

#[tokio::test(start_paused = true)]
async fn refunds_that_come_after_a_switch_between_window_and_bucket_are_sound() {
    let mut rng = fastrand::Rng::with_seed(1);
    let registry = Registry::new();
    let users = registry.command("users");
    users.circuit().force_open();
    let layers = (RateLimitLayer::new(&users, 4, SECOND), CircuitBreakerLayer::new(&users));
    let (mut service, mut refused) = (layers.layer(mock(Reply::ok("ada"))), Vec::new());
    for _ in 0..5_000 {
        match rng.u8(..4) {
            0 => refused.push(service.call(7)),
            1 if !refused.is_empty() => assert!(refused.swap_remove(rng.usize(..refused.len())).await.is_err()),
            2 => set(&registry, Setting::RateLimitBurst, if rng.bool() { Value::Off } else { Value::Count(2) }),
            _ => advance(rng.u32(..300) * MILLISECOND).await,
        }
    }
    users.circuit().lift_force();
    set(&registry, Setting::RateLimitBurst, Value::Off);
    advance(SECOND).await;
    assert_eq!(drain(&service), (4, SECOND));
}

#[tokio::test(start_paused = true)]
async fn call_that_reached_the_service_is_not_refunded_when_its_retry_is_refused() {
    let command = command();
    let layers = (
        RateLimitLayer::new(&command, 1, HOUR),
        tower_hystrix::RetryLayer::new(&command),
        RateLimitLayer::new(&command, 1, HOUR / 60),
    );
    let inner = mock(Reply::fail());
    let service = layers.layer(inner.clone());
    for _ in 0..2 {
        assert_eq!(ask(&service).await, Err(ErrorKind::RateLimited));
        advance(HOUR / 30).await;
    }
    assert_eq!(inner.calls(), 1);
}
