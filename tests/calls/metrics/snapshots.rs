//! Snapshots, their window, and the two streams.

use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::Outcome::{Failure, Success};
use tower_hystrix::metrics::ChangeKind;
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Mock, Reply, assert_counts};
use tower_hystrix::{CircuitBreakerLayer, CircuitState, Command, Error, Event, Registry, SemaphoreLayer};

use crate::support::users::set;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// Takes as long as its request says, and fails if that is `None`.
fn sleeper(
    command: &Command,
) -> impl Service<Option<Duration>, Response = (), Error = Error, Future: Send> + Clone + use<> {
    let mock = Mock::from_fn(|time: &Option<Duration>| time.map_or(Reply::fail(), |time| Reply::ok(()).after(time)));
    SemaphoreLayer::new(command, 10_000).layer(mock)
}

#[tokio::test(start_paused = true)]
async fn counts_and_latency_leave_the_window_and_stay_in_the_lifetime() {
    let users = Registry::new().command("users");
    let mut service = sleeper(&users);
    let rolling = || {
        let now = users.snapshot();
        (now.rolling[Success], now.rolling[Failure], now.health.error_percent(), now.latency.count())
    };
    service.call(None).await.unwrap_err();
    sleep(6 * SECOND).await;
    service.call(Some(Duration::ZERO)).await.unwrap();
    service.call(Some(MS)).await.unwrap();
    sleep(3_998 * MS).await;
    assert_eq!(rolling(), (2, 1, 33, 3));
    sleep(MS).await;
    assert_eq!((rolling(), users.snapshot().latency.sum()), ((2, 0, 0, 2), MS));
    sleep(6 * SECOND).await;
    assert_eq!(rolling(), (0, 0, 0, 0));
    assert_counts(&users, &[(Success, 2), (Failure, 1)]);
    assert_eq!(users.snapshot().lifetime_latency.count(), 3);
}

#[tokio::test(start_paused = true)]
async fn steady_traffic_fills_the_window_to_within_one_slice_whatever_its_length() {
    let registry = Registry::new();
    let users = registry.command("users");
    let mut service = sleeper(&users);
    for seconds in [10, 2, 30] {
        set(&registry, Setting::MetricsWindow, seconds * SECOND);
        let full = u64::from(seconds) * 20;
        for call in 0..3 * full {
            service.call(Some(50 * MS)).await.unwrap();
            let now = users.snapshot();
            if call > 2 * full {
                assert!((full * 19 / 20..=full).contains(&now.rolling[Success]), "{seconds} s: {now:?}");
                assert!((full * 3 / 4..=full).contains(&now.latency.count()), "{seconds} s: {now:?}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn percentiles_are_within_two_percent_from_milliseconds_to_minutes() {
    for unit in [MS, 100 * MS] {
        let users = Registry::new().command("users").window(3_600 * SECOND);
        let mut service = sleeper(&users);
        join_all((1..=1_000).map(|step| service.call(Some(step * unit)))).await;
        for permille in [1, 500, 900, 990, 1_000] {
            let read = users.snapshot().latency.percentile(f64::from(permille) / 10.0).unwrap();
            assert!(read.abs_diff(permille * unit) <= permille * unit / 50, "{permille}: {read:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn latencies_of_microseconds_each_have_their_place() {
    let users = Registry::new().command("users");
    let mut service = sleeper(&users);
    for micros in 1..=200 {
        let (call, time) = (service.call(Some(Duration::ZERO)), Duration::from_micros(micros));
        tokio::time::advance(time).await;
        call.await.unwrap();
        let latency = users.snapshot().latency;
        assert_eq!(latency.count(), micros);
        assert!(latency.percentile(100.0).unwrap().abs_diff(time) <= time / 50, "{time:?}: {latency:?}");
    }
}

#[test]
fn counts_from_many_threads_add_up_exactly_with_no_runtime() {
    let users = Registry::new().command("users").window(MS);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut service = sleeper(&users);
                for call in 0..2_000 {
                    drop(service.call((call % 4 > 0).then_some(Duration::ZERO)).now_or_never());
                }
            });
        }
    });
    assert_counts(&users, &[(Success, 12_000), (Failure, 4_000)]);
    assert_eq!(users.snapshot().lifetime_latency.count(), 16_000);
}

#[tokio::test(start_paused = true)]
async fn snapshots_begin_at_once_and_a_slow_reader_gets_no_backlog() {
    let registry = Registry::new();
    let mut snapshots = registry.snapshots(SECOND);
    let start = Instant::now();
    assert!(snapshots.next().await.unwrap().commands.is_empty());
    let _users = registry.command("users");
    assert!(snapshots.next().await.unwrap().command("users").is_some());
    assert_eq!(start.elapsed(), SECOND);

    sleep(10 * SECOND).await;
    snapshots.next().await;
    assert!(snapshots.next().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn events_tell_outcomes_and_circuit_changes_in_order() {
    let registry = Registry::new();
    let events = registry.events();
    let breaker = CircuitBreakerLayer::new(&registry.command("users")).min_calls(1);
    let service = breaker.layer(Mock::new(Reply::ok(())).script([Reply::fail().after(3 * MS)]));
    service.clone().oneshot(1).await.unwrap_err();
    sleep(5 * SECOND).await;
    service.oneshot(2).await.unwrap();

    let told = events.take(5).map(|event| match event {
        Event::Outcome { command, outcome, latency, .. } => format!("{command} {outcome} {latency:?}"),
        Event::Change(change) => match &change.kind {
            ChangeKind::Circuit { from, to, .. } => format!("{from} to {to}"),
            other => format!("{other:?}"),
        },
        other => format!("{other:?}"),
    });
    assert_eq!(
        told.collect::<Vec<_>>().await,
        ["users failure 3ms", "closed to open", "open to half_open", "users success 0ns", "half_open to closed"],
    );
}

#[tokio::test]
async fn slow_subscriber_learns_how_much_it_missed_and_changes_are_not_crowded_out() {
    let registry = Registry::new();
    let (mut events, mut changes) = (registry.events(), registry.changes());
    let users = registry.command("users");
    users.circuit().force_closed();
    let mut service = sleeper(&users);
    for _ in 0..3_000 {
        service.call(Some(Duration::ZERO)).await.unwrap();
    }
    assert!(matches!(events.next().await, Some(Event::Lagged(missed)) if missed == 3_001 - 1_024));
    let Some(Event::Change(change)) = changes.next().await else { panic!("the change was lost") };
    assert!(matches!(change.kind, ChangeKind::Circuit { to: CircuitState::ForcedClosed, .. }));
}

#[tokio::test]
async fn command_keeps_its_state_with_no_stack_alive_until_it_is_removed() {
    let registry = Registry::new();
    sleeper(&registry.command("users")).call(None).await.unwrap_err();
    assert_counts(&registry.command("users"), &[(Failure, 1)]);
    assert!(registry.remove_command("users") && !registry.remove_command("users"));
    assert_counts(&registry.command("users"), &[]);
}
