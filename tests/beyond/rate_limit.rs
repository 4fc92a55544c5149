use std::time::Duration;

use futures::FutureExt;
use tokio::time::advance;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Reply, assert_counts};
use tower_hystrix::{Error, Outcome, RateLimitLayer, Registry};

use crate::{MILLISECOND, SECOND, command, mock, set};

/// Calls until one is turned away. Gives how many were not, and how long that one is told to wait.
fn drain<S: Service<u32, Error = Error> + Clone>(service: &S) -> (usize, Duration) {
    let refusal = |made| Some((made, service.clone().oneshot(7).now_or_never().unwrap().err()?.retry_after().unwrap()));
    (0..10_000).find_map(refusal).expect("a refusal")
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_true_to_the_nanosecond() {
    let command = command();
    let service = RateLimitLayer::new(&command, 3, SECOND).layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&service), (3, Duration::from_nanos(333_333_334)));
    advance(Duration::from_nanos(333_333_333)).await;
    assert_eq!(drain(&service), (0, Duration::from_nanos(1)));
    advance(Duration::from_nanos(1)).await;
    assert_eq!(drain(&service).0, 1);
    assert_counts(&command, &[(Outcome::Success, 4), (Outcome::RateLimited, 3)]);
    assert_eq!(command.snapshot().health.errors, 0);
}

#[tokio::test(start_paused = true)]
async fn rate_holds_over_time_without_drift() {
    let service = RateLimitLayer::new(&command(), 7, 300 * MILLISECOND).layer(mock(Reply::ok("ada")));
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
    assert_eq!(drain(&service), (5, 200 * MILLISECOND));
    advance(SECOND).await;
    assert_eq!(drain(&service), (3, 999 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn new_rate_takes_hold_at_once_and_gives_no_fresh_burst() {
    let registry = Registry::new();
    let service = RateLimitLayer::new(&registry.command("users"), 10, 3_600 * SECOND).layer(mock(Reply::ok("ada")));
    assert_eq!(drain(&service), (10, 360 * SECOND));
    set(&registry, Setting::RateLimitPeriod, SECOND);
    assert_eq!(drain(&service), (0, 100 * MILLISECOND));
    set(&registry, Setting::RateLimitCalls, 2);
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
