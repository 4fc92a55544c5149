//! The rules of health one by one, under default settings, on paused time.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::CircuitState::{Closed, HalfOpen, Open};
use tower_hystrix::Outcome::{Cancelled, Failure, PoolFull, SemaphoreFull, Success, Timeout};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts, set_circuit};
use tower_hystrix::{
    CircuitBreakerLayer, Command, ErrorKind, FallbackLayer, Registry, StandardLayer, ThreadPoolLayer, TimeoutLayer,
};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn command() -> Command {
    Registry::new().command("db")
}

/// Each request is the time that it takes.
fn sleeper() -> Mock<Duration, ()> {
    Mock::from_fn(|takes: &Duration| Reply::ok(()).after(*takes))
}

const FOR_EVER: Duration = Duration::from_hours(1_000);

#[tokio::test(start_paused = true)]
async fn dropped_call_is_a_timeout_once_it_has_waited_abnormally_long() {
    for (usual, threshold) in [(None, 500), (Some(1), 100), (Some(200), 400), (Some(800), 900)] {
        let db = command();
        let mut service = StandardLayer::new(&db, 10, SECOND).layer(sleeper());
        if let Some(usual) = usual {
            service.call(usual * MS).await.unwrap();
        }
        sleep(FOR_EVER).await;
        timeout((threshold - 1) * MS, service.call(FOR_EVER)).await.unwrap_err();
        assert_counts(&db, &[(Success, usual.is_some().into()), (Cancelled, 1)]);
        timeout(threshold * MS, service.call(FOR_EVER)).await.unwrap_err();
        assert_counts(&db, &[(Success, usual.is_some().into()), (Cancelled, 1), (Timeout, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn dropped_call_is_cancelled_if_a_later_call_has_succeeded_but_not_for_an_earlier_one() {
    for (delay, outcome) in [(0, Timeout), (2, Cancelled)] {
        let db = command();
        let service = StandardLayer::new(&db, 10, SECOND).layer(sleeper());
        let after = async |delay, takes| {
            sleep(delay).await;
            timeout(900 * MS, service.clone().oneshot(takes)).await.is_ok()
        };
        assert_eq!(tokio::join!(after(MS, FOR_EVER), after(delay * MS, 10 * MS)), (false, true));
        assert_counts(&db, &[(Success, 1), (outcome, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn burst_on_a_healthy_dependency_is_rejected_and_opens_nothing() {
    let db = command();
    let mut service = StandardLayer::new(&db, 10, SECOND).layer(sleeper());
    join_all((0..30).map(|_| service.call(10 * MS))).await;
    assert_counts(&db, &[(Success, 10), (SemaphoreFull, 20)]);
    assert_eq!(db.circuit().state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn dependency_at_its_limit_serves_as_much_after_a_trip_as_before() {
    let db = command();
    let mut service = StandardLayer::new(&db, 100, SECOND).layer(sleeper());
    let mut percent_served = async |seconds: u32| {
        let (start, mut calls) = (Instant::now(), Vec::new());
        for call in 0..1_300 * seconds {
            sleep_until(start + SECOND * call / 1_300).await;
            calls.push(tokio::spawn(service.call(100 * MS)));
        }
        let served = join_all(calls).await.into_iter().flatten().flatten().count();
        served * 100 / (1_300 * seconds as usize)
    };
    assert!(percent_served(5).await >= 75);
    db.circuit().trip();
    assert!(percent_served(6).await < 20);
    assert!(percent_served(10).await >= 75);
}

#[tokio::test(start_paused = true)]
async fn full_pool_is_an_error_only_while_jobs_that_timed_out_hold_it() {
    for (takes, caller_waits, state) in [(FOR_EVER, 2 * SECOND, Open), (50 * MS, MS, Closed)] {
        let registry = Registry::new();
        let (db, pool) = (registry.command("db"), registry.thread_pool("db").threads(2).inline().build().unwrap());
        let layers = (StandardLayer::new(&db, 10, SECOND), ThreadPoolLayer::new(&db, &pool).interrupt(false));
        let mut service = layers.layer(sleeper());
        join_all((0..2).map(|_| timeout(caller_waits, service.call(takes)))).await;
        for _ in 0..18 {
            service.call(MS).await.unwrap_err();
        }
        assert_eq!((db.circuit().state(), db.snapshot().lifetime[PoolFull]), (state, 18));
    }
}

#[tokio::test(start_paused = true)]
async fn hung_dependency_opens_its_circuit_though_impatient_callers_spend_their_time_in_a_queue() {
    let db = command();
    let layers = (tower_hystrix::SemaphoreLayer::new(&db, 1).queue(5, SECOND), CircuitBreakerLayer::new(&db));
    let mut service = layers.layer(sleeper());
    service.call(MS).await.unwrap();
    for _ in 0..100 {
        sleep(10 * MS).await;
        tokio::spawn(timeout(100 * MS, service.call(FOR_EVER)));
    }
    assert_eq!(db.circuit().state(), Open);
}

#[tokio::test(start_paused = true)]
async fn open_circuit_of_another_command_runs_the_fallback_and_is_no_error_and_no_verdict() {
    let (page, db) = (command(), command());
    let query = CircuitBreakerLayer::new(&db).layer(sleeper());
    // The handler's own error says nothing of where it came from.
    let handler = service_fn(async |()| query.clone().oneshot(MS).await.map(|()| "real").map_err(|_| MockError));
    let mut service = (FallbackLayer::value(&page, "spare"), CircuitBreakerLayer::new(&page)).layer(handler);
    db.circuit().force_open();
    for _ in 0..50 {
        assert_eq!(service.call(()).await.unwrap(), "spare");
    }
    assert_counts(&page, &[(Failure, 50)]);
    assert_eq!((page.circuit().state(), page.snapshot().health.calls), (Closed, 0));

    set_circuit(&page, HalfOpen);
    assert_eq!((service.call(()).await.unwrap(), page.circuit().state()), ("spare", HalfOpen));
    db.circuit().lift_force();
    assert_eq!((service.call(()).await.unwrap(), page.circuit().state()), ("real", Closed));
}

#[tokio::test(start_paused = true)]
async fn rejection_on_another_task_is_no_error_and_one_that_the_handler_got_past_excuses_nothing() {
    for (gives_up, errors) in [(true, 0), (false, 1)] {
        let (page, db) = (command(), command());
        let query = CircuitBreakerLayer::new(&db).layer(sleeper());
        db.circuit().force_open();
        let handler = service_fn(async |()| {
            if gives_up {
                tokio::spawn(query.clone().oneshot(MS)).await.unwrap()?;
            }
            query.clone().oneshot(MS).await.unwrap_err();
            sleep(MS).await;
            Err::<(), tower::BoxError>(MockError.into())
        });
        CircuitBreakerLayer::new(&page).layer(handler).oneshot(()).await.unwrap_err();
        assert_eq!(page.snapshot().health.errors, errors);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_dependency_that_is_called_once_a_second_opens_on_its_twentieth_timeout() {
    let db = command();
    let mut service = StandardLayer::new(&db, 10, SECOND).layer(sleeper());
    for _ in 0..20 {
        assert_eq!(service.call(FOR_EVER).await.unwrap_err().kind(), ErrorKind::Timeout);
    }
    assert_eq!(db.circuit().state(), Open);
}

#[tokio::test(start_paused = true)]
async fn circuit_reads_as_half_open_once_its_wait_is_over_though_no_call_has_come() {
    let db = command();
    let _layer = CircuitBreakerLayer::new(&db);
    db.circuit().trip();
    sleep(4_999 * MS).await;
    assert_eq!(db.circuit().state(), Open);
    sleep(MS).await;
    assert_eq!((db.snapshot().circuit, db.circuit().state()), (HalfOpen, HalfOpen));
}

#[tokio::test(start_paused = true)]
async fn fallback_arrives_a_little_before_an_enclosing_deadline() {
    for (deadline, arrives) in [(200, 180), (1_000, 900), (10_000, 9_900)] {
        let (page, db) = (command(), command());
        let service = (TimeoutLayer::new(&page, deadline * MS), FallbackLayer::value(&db, ())).layer(sleeper());
        let start = Instant::now();
        service.oneshot(FOR_EVER).await.unwrap();
        assert_eq!(start.elapsed(), arrives * MS);
        assert_counts(&page, &[(Success, 1)]);
        assert_counts(&db, &[(Timeout, 1)]);
    }
}
