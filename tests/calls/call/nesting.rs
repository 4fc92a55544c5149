//! A nested call of the same command is a call of its own.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::Outcome::{Failure, Success, Timeout};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_actions, assert_counts, assert_idle, set_circuit};
use tower_hystrix::{
    Action, CircuitBreakerLayer, CircuitState, Command, Error, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer,
};

const MS: Duration = Duration::from_millis(1);

type Boxed = BoxCloneSyncService<u32, (), Error>;

fn command() -> Command {
    Registry::new().command("users")
}

/// A new layer value each time, with a breaker that no test's failures open.
fn standard(command: &Command, limit: usize, timeout: Duration) -> StandardLayer {
    StandardLayer::new(command, limit, timeout).breaker(|breaker| breaker.min_calls(1_000))
}

#[tokio::test(start_paused = true)]
async fn recursion_counts_every_call_and_needs_one_permit() {
    for has_breaker in [true, false] {
        let (users, itself) = (command(), Arc::new(OnceLock::<Boxed>::new()));
        let recurse = service_fn({
            let itself = itself.clone();
            move |left: u32| {
                let itself = itself.get().unwrap().clone();
                async move {
                    sleep(MS).await;
                    if left > 1 { itself.oneshot(left - 1).await } else { Ok(()) }
                }
            }
        });
        let service = if has_breaker {
            Boxed::new(standard(&users, 1, 1_000 * MS).layer(recurse))
        } else {
            Boxed::new(SemaphoreLayer::new(&users, 1).layer(recurse))
        };
        itself.get_or_init(|| service).clone().oneshot(40).await.unwrap();
        assert_counts(&users, &[(Success, 40)]);
        assert_idle(&users);
    }
}

#[tokio::test(start_paused = true)]
async fn call_that_succeeds_after_its_nested_call_has_failed_is_a_success() {
    let users = command();
    let nested = standard(&users, 1, 10 * MS).layer(Mock::<u32, ()>::new(Reply::fail().after(MS)));
    let service = standard(&users, 1, 10 * MS)
        .layer(service_fn(async |id| Ok::<_, MockError>(nested.clone().oneshot(id).await.is_err())));
    for id in 0..20 {
        assert!(service.clone().oneshot(id).await.unwrap());
    }
    assert_counts(&users, &[(Success, 20), (Failure, 20)]);
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_the_outer_timeout_cuts_are_all_counted() {
    let users = command();
    let nested = standard(&users, 50, 9_000 * MS).layer(Mock::<u32, ()>::new(Reply::hang()));
    let fan_out =
        service_fn(async |()| Ok::<_, MockError>(join_all((0..50).map(|id| nested.clone().oneshot(id))).await));
    standard(&users, 50, 500 * MS).layer(fan_out).oneshot(()).await.unwrap_err();
    assert_counts(&users, &[(Timeout, 51)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn failure_and_then_a_timeout_of_the_middleware_in_between_are_one_outcome() {
    let users = command();
    let inner = SemaphoreLayer::new(&users, 1).layer(Mock::<u32, ()>::new(Reply::fail().after(MS)));
    let combinator = ServiceBuilder::new().then(|_| pending::<Result<(), BoxError>>()).map_err(BoxError::from);
    TimeoutLayer::new(&users, 10 * MS).layer(combinator.service(inner.clone())).oneshot(1).await.unwrap_err();
    assert_counts(&users, &[(Failure, 1)]);

    let by_hand = service_fn(async |id| {
        inner.clone().oneshot(id).await.unwrap_err();
        pending::<Result<(), MockError>>().await
    });
    TimeoutLayer::new(&users, 10 * MS).layer(by_hand).oneshot(1).await.unwrap_err();
    assert_counts(&users, &[(Failure, 2)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn handler_that_times_out_after_its_nested_call_fell_back_is_a_timeout() {
    let users = command();
    let nested = standard(&users, 1, 10 * MS).fallback(|_| async { Ok(()) }).layer(Mock::new(Reply::fail()));
    let handler = service_fn(async |id: u32| {
        nested.clone().oneshot(id).await.unwrap();
        pending::<Result<(), MockError>>().await
    });
    standard(&users, 1, 10 * MS).layer(handler).oneshot(1).await.unwrap_err();
    assert_counts(&users, &[(Failure, 1), (Timeout, 1)]);
    assert_actions(&users, &[(Action::FallbackSuccess, 1)]);
}

#[tokio::test(start_paused = true)]
async fn nested_calls_use_the_probe_whose_own_outcome_decides() {
    let users = command();
    let nested = CircuitBreakerLayer::new(&users).layer(Mock::<u32, ()>::new(Reply::fail().after(MS)));
    let handler = service_fn(async |()| {
        join_all([1, 2].map(|id| nested.clone().oneshot(id))).await;
        Ok::<_, MockError>(nested.clone().oneshot(3).await.is_err())
    });
    set_circuit(&users, CircuitState::HalfOpen);
    CircuitBreakerLayer::new(&users).layer(handler).oneshot(()).await.unwrap();
    assert_counts(&users, &[(Failure, 3), (Success, 1)]);
    assert_eq!(users.circuit().state(), CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn middleware_that_spawns_the_inner_layers_future_counts_once() {
    let users = command();
    let inner = SemaphoreLayer::new(&users, 1).layer(Mock::<u32, ()>::new(Reply::fail().after(MS)));
    let spawning = service_fn(|id| {
        let task = tokio::spawn(inner.clone().call(id));
        async { task.await.unwrap() }
    });
    CircuitBreakerLayer::new(&users).layer(spawning).oneshot(1).await.unwrap_err();
    assert_counts(&users, &[(Failure, 1)]);
    assert_idle(&users);
}
