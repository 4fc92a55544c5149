//! What is running, waiting or counted survives a change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::settings::{Scope, Setting, Settings, Value, ValueKind};
use tower_hystrix::testing::{FaultLayer, Gate, Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{
    AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, CircuitState, ErrorKind, HedgeLayer, Outcome, RateLimitLayer,
    Registry, RetryLayer, SemaphoreLayer, StandardLayer, ThreadPoolLayer,
};

fn set(registry: &Registry, setting: Setting, value: impl Into<Value>) {
    let scope = if setting.name().starts_with("pool.") { Scope::pool("a") } else { Scope::command("a") };
    registry.source("operator").set(scope, setting, value).unwrap();
}

/// Waits for real threads.
async fn until(holds: impl Fn() -> bool) {
    for _ in 0..30_000 {
        if holds() {
            return;
        }
        sleep(Duration::from_millis(1)).await;
    }
    panic!("it never came to hold");
}

#[tokio::test(start_paused = true)]
async fn shrunk_limit_lets_running_calls_finish_and_admits_nobody_until_there_is_room() {
    let (registry, gate) = (Registry::new(), Gate::new());
    let a = registry.command("a");
    let mut service = SemaphoreLayer::new(&a, 4).layer(Mock::new(Reply::ok(()).behind(&gate)));
    let running: Vec<_> = (0..4).map(|_| service.call(())).collect();
    set(&registry, Setting::SemaphoreLimit, 2);

    gate.open();
    for (call, has_room) in running.into_iter().zip([false, false, true, true]) {
        call.await.unwrap();
        assert_eq!(service.call(()).await.is_ok(), has_room);
    }
    assert_idle(&a);
}

#[tokio::test(start_paused = true)]
async fn grown_or_lifted_limit_admits_waiting_calls_at_once() {
    let registry = Registry::new();
    let mock = Mock::new(Reply::<()>::hang());
    let service = SemaphoreLayer::new(&registry.command("a"), 1).queue(9, Duration::from_mins(1)).layer(mock.clone());
    for _ in 0..5 {
        tokio::spawn(service.clone().oneshot(()));
    }
    for (setting, value, running) in [
        (Setting::SemaphoreQueue, 0.into(), 1),
        (Setting::SemaphoreLimit, 3.into(), 3),
        (Setting::SemaphoreEnabled, Value::Flag(false), 5),
    ] {
        sleep(Duration::from_millis(1)).await;
        set(&registry, setting, value);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(mock.in_flight(), running, "{setting}");
    }
}

#[tokio::test(start_paused = true)]
async fn limit_that_is_switched_on_counts_the_calls_already_running() {
    let registry = Registry::new();
    let mut service = SemaphoreLayer::new(&registry.command("a"), 1).layer(Mock::new(Reply::<()>::hang()));
    set(&registry, Setting::SemaphoreEnabled, false);
    let _running = [service.call(()), service.call(())];
    set(&registry, Setting::SemaphoreEnabled, true);
    assert_eq!(service.call(()).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
}

#[tokio::test(start_paused = true)]
async fn health_and_an_open_circuit_survive_changes() {
    let registry = Registry::new();
    let a = registry.command("a");
    let mut service = CircuitBreakerLayer::new(&a).layer(Mock::new(Reply::<()>::fail()));
    for _ in 0..9 {
        service.call(()).await.unwrap_err();
    }
    set(&registry, Setting::MetricsWindow, Duration::from_mins(1));
    set(&registry, Setting::BreakerMinCalls, 10);
    assert_eq!((a.snapshot().health.errors, a.circuit().state()), (9, CircuitState::Closed));
    service.call(()).await.unwrap_err();
    assert_eq!(a.circuit().state(), CircuitState::Open);

    sleep(Duration::from_secs(2)).await;
    set(&registry, Setting::BreakerForceClosed, true);
    set(&registry, Setting::BreakerOpenFor, Duration::from_secs(30));
    set(&registry, Setting::BreakerForceClosed, false);
    assert_eq!(a.snapshot().next_probe_in, Some(Duration::from_secs(28)));
    assert_counts(&a, &[(Outcome::Failure, 10)]);
}

#[tokio::test(start_paused = true)]
async fn cached_entry_survives_a_change_and_ages_by_the_new_time_to_live() {
    let (registry, mock) = (Registry::new(), Mock::new(Reply::ok(())));
    let cache = CacheLayer::new(&registry.command("a"), Duration::from_hours(1), |(): &()| Some(()));
    let mut service = cache.layer(mock.clone());
    service.call(()).await.unwrap();
    set(&registry, Setting::CacheCapacity, 5);
    set(&registry, Setting::CacheTtl, Duration::from_secs(3));
    for calls in [1, 2] {
        sleep(Duration::from_secs(2)).await;
        service.call(()).await.unwrap();
        assert_eq!(mock.calls(), calls);
    }
}

#[tokio::test]
async fn pool_grows_into_its_queue_and_shrinks_without_losing_a_job() {
    let (registry, gate) = (Registry::new(), Gate::new());
    let pool = registry.thread_pool("a").threads(1).queue(5).build().unwrap();
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let mut service = ThreadPoolLayer::new(&registry.command("a"), &pool).layer(mock.clone());
    let calls: Vec<_> = (0..6).map(|_| tokio::spawn(service.call(()))).collect();

    set(&registry, Setting::PoolThreads, 4);
    until(|| mock.in_flight() == 4).await;
    set(&registry, Setting::PoolThreads, 1);
    set(&registry, Setting::PoolQueue, 0);
    assert_eq!(service.call(()).await.unwrap_err().kind(), ErrorKind::PoolFull);

    gate.let_through(3);
    until(|| pool.snapshot().threads == 1).await;
    assert_eq!((mock.calls(), pool.snapshot().queued), (4, 2));
    gate.open();
    assert!(join_all(calls).await.into_iter().all(|answer| answer.unwrap().is_ok()));
}

#[tokio::test]
async fn shorter_keep_alive_reaches_threads_that_are_already_idle() {
    let registry = Registry::new();
    let pool = registry.thread_pool("a").keep_alive(Duration::from_hours(1)).build().unwrap();
    ThreadPoolLayer::new(&registry.command("a"), &pool).layer(Mock::new(Reply::ok(()))).oneshot(()).await.unwrap();
    assert_eq!(pool.snapshot().threads, 1);
    set(&registry, Setting::PoolKeepAlive, Duration::from_millis(1));
    until(|| pool.snapshot().threads == 0).await;
}

/// A few settings, each at one end of what it takes.
fn extremes(random: &mut fastrand::Rng) -> Settings {
    let mut settings = Settings::new();
    for setting in random.choose_multiple(Setting::ALL.iter().copied(), 8) {
        let is_least = random.bool();
        let value = match setting.kind() {
            ValueKind::Count(min, max) => Value::Count(if is_least { min } else { max }),
            ValueKind::Duration(min) => if is_least { min } else { Duration::MAX }.into(),
            ValueKind::Name => "other".into(),
            _ => is_least.into(),
        };
        let scope = if setting.name().starts_with("pool.") { Scope::pool("a") } else { Scope::command("a") };
        settings.set(scope, setting, value).unwrap();
    }
    settings
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn storm_of_extreme_updates_on_real_threads_leaks_nothing() {
    let registry = Registry::new();
    let (a, pool) = (registry.command("a"), registry.thread_pool("a").threads(2).build().unwrap());
    let mock = Mock::from_fn(|id: &u32| if id.is_multiple_of(4) { Reply::fail() } else { Reply::ok(()) });
    let service = ServiceBuilder::new()
        .layer(CacheLayer::from_settings(&a, |id: &u32| id.is_multiple_of(3).then_some(id % 30)))
        .layer(RetryLayer::new(&a))
        .layer(HedgeLayer::new(&a))
        .layer(RateLimitLayer::new(&a, 1_000_000, Duration::from_secs(1)))
        .layer(AdaptiveLimitLayer::new(&a))
        .layer(StandardLayer::from_settings(&a).thread_pool(&pool))
        .layer(FaultLayer::new(&a))
        .service(mock.clone());

    let is_over = Arc::new(AtomicBool::new(false));
    let callers = [0, 1, 2, 3].map(|_| {
        let (mut service, is_over) = (service.clone(), is_over.clone());
        tokio::spawn(async move {
            for id in (0..).take_while(|_| !is_over.load(Relaxed)) {
                // Some of these settings hold a call for ever.
                let _ = tokio::time::timeout(Duration::from_millis(2), service.call(id)).await;
                tokio::task::yield_now().await;
            }
        })
    });
    let (source, mut random) = (registry.source("storm"), fastrand::Rng::with_seed(4));
    for _ in 0..300 {
        if let Err(error) = source.apply(extremes(&mut random)) {
            assert!(error.to_string().contains("could never open"), "{error}");
        }
        sleep(Duration::from_millis(1)).await;
    }
    source.apply(Settings::new()).unwrap();
    a.circuit().force_closed();
    let successes = a.snapshot().lifetime[Outcome::Success];
    until(|| a.snapshot().lifetime[Outcome::Success] > successes).await;

    is_over.store(true, Relaxed);
    for caller in callers {
        caller.await.unwrap();
    }
    mock.until_idle().await;
    until(|| a.snapshot().in_flight == 0).await;
    assert_idle(&a);
}
