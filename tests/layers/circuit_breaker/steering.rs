use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use futures::{FutureExt, StreamExt};
use tokio::time::advance;
use tower::Layer;
use tower_hystrix::CircuitState::{self, Closed, ForcedClosed, ForcedOpen, HalfOpen, Open};
use tower_hystrix::metrics::{Change, ChangeKind};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::{CircuitBreakerLayer, Event, Registry};
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::{Do, OPEN_FOR, SECOND, ask, breaker, command_in, is_short_circuited, obedient, repeat, state};
use crate::support::log::set_default;

fn transition(change: &Change) -> (CircuitState, CircuitState) {
    match change.kind {
        ChangeKind::Circuit { from, to, .. } => (from, to),
        _ => panic!("not a circuit's change: {change:?}"),
    }
}

/// Runs for each line of the log.
struct OnLog<F>(F);

impl<S: tracing::Subscriber, F: Fn() + 'static> tracing_subscriber::Layer<S> for OnLog<F> {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        (self.0)();
    }
}

fn on_log(run: impl Fn() + Send + Sync + 'static) -> impl Sized {
    set_default(tracing_subscriber::registry().with(OnLog(run)))
}

#[tokio::test(start_paused = true)]
async fn force_open_stays_until_it_is_lifted() {
    let (command, service) = breaker(|breaker| breaker);
    command.circuit().force_open();
    advance(3_600 * SECOND).await;
    command.circuit().reset();
    assert!(is_short_circuited(&service).await);
    assert_eq!((state(&command), command.snapshot().next_probe_in), (ForcedOpen, None));
    command.circuit().lift_force();
    assert!(ask(&service, Do::Succeed).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn force_closed_admits_every_call_while_health_is_judged_underneath() {
    let (command, service) = breaker(|breaker| breaker);
    command.circuit().force_closed();
    repeat(&service, Do::Fail, 50).await;
    assert_eq!((state(&command), service.get_ref().calls()), (ForcedClosed, 50));
    command.circuit().lift_force();
    assert!(is_short_circuited(&service).await);
}

#[tokio::test(start_paused = true)]
async fn reset_closes_it_and_forgets_the_errors() {
    let (command, service) = breaker(|breaker| breaker);
    repeat(&service, Do::Fail, 20).await;
    command.circuit().reset();
    repeat(&service, Do::Fail, 19).await;
    assert_eq!((state(&command), service.get_ref().calls()), (Closed, 39));
}

#[tokio::test(start_paused = true)]
async fn switch_beats_force_open_which_beats_force_closed_which_beats_code() {
    let registry = Registry::new();
    let command = command_in(&registry);
    let service = CircuitBreakerLayer::new(&command).layer(obedient());
    command.circuit().force_open();
    for (setting, value, expected) in [
        (Setting::BreakerForceClosed, true, ForcedClosed),
        (Setting::BreakerForceOpen, true, ForcedOpen),
        (Setting::BreakerEnabled, false, Closed),
    ] {
        registry.source("operator").set(Scope::command("users"), setting, value).unwrap();
        assert_eq!((state(&command), is_short_circuited(&service).await), (expected, expected.is_open()));
    }
}

#[tokio::test(start_paused = true)]
async fn new_terms_apply_to_the_errors_and_the_opening_that_are_there() {
    let registry = Registry::new();
    let service = CircuitBreakerLayer::new(&command_in(&registry)).layer(obedient());
    repeat(&service, Do::Fail, 5).await;
    registry.source("operator").set(Scope::command("users"), Setting::BreakerMinCalls, 5).unwrap();
    assert!(is_short_circuited(&service).await);
    advance(SECOND).await;
    registry.source("operator").set(Scope::command("users"), Setting::BreakerOpenFor, SECOND).unwrap();
    assert!(ask(&service, Do::Succeed).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn each_transition_is_one_change() {
    let registry = Registry::new();
    let service = CircuitBreakerLayer::new(&command_in(&registry)).layer(obedient());
    for request in [Do::Fail, Do::Fail, Do::Succeed] {
        repeat(&service, request, 30).await;
        advance(OPEN_FOR).await;
    }
    let transitions: Vec<_> = registry.timeline().iter().map(|change| transition(change)).collect();
    assert_eq!(transitions, [(Closed, Open), (Open, HalfOpen), (HalfOpen, Open), (Open, HalfOpen), (HalfOpen, Closed)]);
}

#[tokio::test(start_paused = true)]
async fn change_that_a_call_makes_as_it_comes_in_is_told_at_once() {
    let registry = Registry::new();
    let service = CircuitBreakerLayer::new(&command_in(&registry)).layer(obedient());
    repeat(&service, Do::Fail, 5).await;
    registry.source("operator").set(Scope::command("users"), Setting::BreakerMinCalls, 5).unwrap();
    let mut changes = registry.changes();
    assert!(is_short_circuited(&service).await);
    let Some(Some(Event::Change(change))) = changes.next().now_or_never() else { panic!("nothing was told") };
    assert_eq!(transition(&change), (Closed, Open));
}

#[tokio::test(start_paused = true)]
async fn subscriber_may_read_and_reset_the_circuit_that_it_hears_of() {
    let (command, service) = breaker(|breaker| breaker.min_calls(1));
    let resets = Arc::new(AtomicUsize::new(0));
    let _log = on_log({
        let (command, resets) = (command.clone(), resets.clone());
        move || {
            if command.snapshot().circuit == Open {
                command.circuit().reset();
                resets.fetch_add(1, Ordering::Relaxed);
            }
        }
    });
    repeat(&service, Do::Fail, 3).await;
    assert_eq!((state(&command), resets.load(Ordering::Relaxed)), (Closed, 3));
}

#[tokio::test(start_paused = true)]
async fn subscriber_that_panics_breaks_no_call() {
    let (command, service) = breaker(|breaker| breaker.min_calls(1));
    let panics = Arc::new(AtomicUsize::new(0));
    let _log = on_log({
        let panics = panics.clone();
        move || {
            panics.fetch_add(1, Ordering::Relaxed);
            std::panic::resume_unwind(Box::new("a broken subscriber"))
        }
    });
    ask(&service, Do::Fail).await;
    advance(OPEN_FOR).await;
    assert!(ask(&service, Do::Succeed).await.is_none());
    assert_eq!((state(&command), panics.load(Ordering::Relaxed)), (Closed, 3));
}

#[test]
fn racing_transitions_arrive_in_order_and_end_at_the_live_state() {
    let registry = Registry::new();
    let (command, mut changes, start) = (command_in(&registry), registry.changes(), Barrier::new(4));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                start.wait();
                for _ in 0..60 {
                    command.circuit().trip();
                    command.circuit().force_closed();
                    command.circuit().reset();
                    command.circuit().lift_force();
                }
            });
        }
    });
    let (mut sequence, mut last) = (0, Closed);
    while let Some(event) = changes.next().now_or_never().flatten() {
        let Event::Change(change) = event else { panic!("{event:?}") };
        let (from, to) = transition(&change);
        assert_eq!((change.sequence, from), (sequence + 1, last));
        (sequence, last) = (change.sequence, to);
    }
    assert!(sequence >= 60);
    assert_eq!(last, state(&command));
}
