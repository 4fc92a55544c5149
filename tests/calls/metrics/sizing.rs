//! The peak of calls in flight, and the advice on timeouts and limits.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Gate, Mock, Reply};
use tower_hystrix::{Command, Registry, SemaphoreLayer, TimeoutLayer};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn sleeper() -> Mock<Duration, ()> {
    Mock::from_fn(|time: &Duration| Reply::ok(()).after(*time))
}

fn advice(command: &Command) -> Vec<String> {
    command.snapshot().advice.iter().map(ToString::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn brief_burst_is_the_peak_of_its_window_and_of_its_minute() {
    let users = Registry::new().command("users");
    let mut service = TimeoutLayer::new(&users, SECOND).layer(sleeper());
    let peaks = || (users.snapshot().peak_in_flight, users.snapshot().minute_peak_in_flight);
    join_all([MS; 30].map(|time| service.call(time))).await;
    sleep(9 * SECOND).await;
    join_all([MS; 4].map(|time| service.call(time))).await;
    assert_eq!(peaks(), (30, 30));
    sleep(2 * SECOND).await;
    assert_eq!(peaks(), (4, 30));
    sleep(50 * SECOND).await;
    assert_eq!(peaks(), (0, 4));
    let _running = [MS; 7].map(|time| service.call(time));
    assert_eq!(peaks(), (7, 7));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn peak_is_exact_across_threads() {
    let (users, gate) = (Registry::new().command("users").window(3_600 * SECOND), Gate::new());
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let service = SemaphoreLayer::new(&users, 1_000).layer(mock.clone());
    let calls: Vec<_> = (0..200).map(|_| tokio::spawn(service.clone().oneshot(()))).collect();
    mock.until_called(200).await;
    gate.open();
    join_all(calls).await;
    assert_eq!((users.snapshot().in_flight, users.snapshot().peak_in_flight), (0, 200));
}

#[tokio::test(start_paused = true)]
async fn suggestions_come_from_answers_and_an_outage_does_not_raise_them() {
    let users = Registry::new().command("users");
    let mut service = TimeoutLayer::new(&users, 5 * SECOND).layer(sleeper());
    for _ in 0..9 {
        assert_eq!(advice(&users), [""; 0]);
        join_all([200 * MS; 12].map(|time| service.call(time))).await;
    }
    let timeout = "99.9% of 108 answers came within 200ms. A timeout of 400ms is about twice that.";
    let limit = "Calls in flight peaked at 12 while the service was answering. A limit of 24 is twice that.";
    assert_eq!(advice(&users), [timeout, limit]);

    join_all([60 * SECOND; 300].map(|time| service.call(time))).await;
    assert_eq!(advice(&users), [&format!("{timeout} This leaves out the 300 that timed out."), limit]);
    assert_eq!(users.setting(Setting::TimeoutDuration).value, (5 * SECOND).into());
}

#[tokio::test(start_paused = true)]
async fn timeout_that_callers_never_wait_for_is_flagged_until_it_fires() {
    let users = Registry::new().command("users");
    let mut service = TimeoutLayer::new(&users, 5 * SECOND).layer(sleeper());
    service.call(20 * MS).await.unwrap();
    for patience in [10 * MS; 10] {
        timeout(patience, service.call(20 * MS)).await.unwrap_err();
    }
    assert_eq!(advice(&users), [""; 0], "they left before an answer was due");
    timeout(950 * MS, service.call(60 * SECOND)).await.unwrap_err();
    assert_eq!(advice(&users), ["Callers do not wait for the timeout of 5s: 11 gave up, all within 950ms."]);
    service.call(60 * SECOND).await.unwrap_err();
    assert_eq!(advice(&users), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn timeout_longer_than_the_one_around_it_is_flagged_until_that_is_mended() {
    let registry = Registry::new();
    let (route, db) = (registry.command("route"), registry.command("db"));
    let inner = TimeoutLayer::new(&db, 2 * SECOND).layer(sleeper());
    let handler = tower::service_fn(move |()| {
        let inner = inner.clone();
        async move {
            sleep(800 * MS).await;
            inner.oneshot(MS).await
        }
    });
    let mut service = TimeoutLayer::new(&route, SECOND).layer(handler);
    service.call(()).await.unwrap();
    assert_eq!(advice(&db), [r#"The timeout of 2s is longer than the 1s that "route" allows around it."#]);
    assert_eq!(advice(&route), [""; 0]);

    // Less time than this is left when the call starts, but that is no flaw in the settings.
    registry.source("ops").set(Scope::command("db"), Setting::TimeoutDuration, 500 * MS).unwrap();
    service.call(()).await.unwrap();
    assert_eq!(advice(&db), [""; 0]);
}
