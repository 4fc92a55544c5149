//! A call counts once, whatever stands between the layers.

use std::future::{Ready, pending, ready};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::Outcome::{Cancelled, CircuitOpen, Failure, SemaphoreFull, Success, Timeout};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts, assert_idle};
use tower_hystrix::{
    CircuitBreakerLayer, CircuitState, Command, Error, ErrorKind, FallbackLayer, Registry, SemaphoreLayer,
    StandardLayer, TimeoutLayer,
};

const MS: Duration = Duration::from_millis(1);

fn command() -> Command {
    Registry::new().command("users")
}

/// A policy for tower's `Retry`.
#[derive(Clone)]
struct Retries(u32);

impl<T, E> tower::retry::Policy<u32, T, E> for Retries {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut u32, result: &mut Result<T, E>) -> Option<Ready<()>> {
        self.0 = self.0.checked_sub(1).filter(|_| result.is_err())?;
        Some(ready(()))
    }

    fn clone_request(&mut self, request: &u32) -> Option<u32> {
        Some(*request)
    }
}

#[tokio::test(start_paused = true)]
async fn towers_timeout_in_between_is_one_failure_and_trips_the_breaker() {
    let users = command();
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users).min_calls(2))
        .timeout(10 * MS)
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::<u32, ()>::new(Reply::hang()));
    for kind in [ErrorKind::Failure, ErrorKind::Failure, ErrorKind::CircuitOpen] {
        assert_eq!(service.clone().oneshot(1).await.unwrap_err().kind(), kind);
    }
    assert_counts(&users, &[(Failure, 2), (CircuitOpen, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn buffer_in_between_counts_each_ending_once() {
    let users = command();
    let mock = Mock::new(Reply::ok(())).script([Reply::ok(()).after(MS), Reply::fail(), Reply::hang(), Reply::hang()]);
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .buffer(4)
        .layer(SemaphoreLayer::new(&users, 4))
        .layer(TimeoutLayer::new(&users, 10 * MS))
        .service(mock);
    service.clone().oneshot(1).await.unwrap();
    assert!(service.clone().oneshot(2).await.unwrap_err().downcast_ref::<MockError>().is_some());
    assert_eq!(service.clone().oneshot(3).await.unwrap_err().kind(), ErrorKind::Timeout);
    tokio::time::timeout(5 * MS, service.clone().oneshot(4)).await.unwrap_err();
    sleep(MS).await;
    assert_counts(&users, &[(Success, 1), (Failure, 1), (Timeout, 1), (Cancelled, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn call_dropped_after_the_buffer_made_it_and_before_its_next_poll_counts_once() {
    let users = command();
    let mock = Mock::<u32, ()>::new(Reply::hang());
    let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).buffer(4);
    let mut service = layers.layer(SemaphoreLayer::new(&users, 4)).service(mock.clone());
    let call = service.call(1);
    mock.until_called(1).await;
    drop(call);
    assert_counts(&users, &[(Cancelled, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn probe_behind_a_buffer_closes_the_circuit() {
    let users = command();
    let layers = ServiceBuilder::new().layer(SemaphoreLayer::new(&users, 4)).buffer(4);
    let service = layers.layer(CircuitBreakerLayer::new(&users)).service(Mock::new(Reply::ok(())));
    service.clone().oneshot(1).await.unwrap();
    users.circuit().trip();
    sleep(Duration::from_secs(5)).await;
    service.oneshot(2).await.unwrap();
    assert_eq!(users.circuit().state(), CircuitState::Closed);
    assert_counts(&users, &[(Success, 2)]);
}

#[tokio::test(start_paused = true)]
async fn async_middleware_in_between_counts_once_even_if_it_lingers_or_spoils_the_answer() {
    let users = command();
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .and_then(|id: u32| async move {
            sleep(MS).await;
            if id == 2 { Err(BoxError::from("spoiled")) } else { Ok(id) }
        })
        .map_err(BoxError::from)
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::from_fn(|id: &u32| Reply::ok(*id)));
    service.clone().oneshot(1).await.unwrap();
    service.clone().oneshot(2).await.unwrap_err();
    assert_counts(&users, &[(Success, 1), (Failure, 1)]);

    assert!(service.oneshot(3).now_or_never().is_none());
    assert_counts(&users, &[(Success, 2), (Failure, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn timeout_that_cuts_lingering_middleware_is_the_one_outcome() {
    let users = command();
    let service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(&users, 10 * MS))
        .and_then(|()| pending::<Result<(), Error>>())
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::new(Reply::ok(())));
    assert_eq!(service.oneshot(1).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_counts(&users, &[(Timeout, 1)]);
}

#[tokio::test(start_paused = true)]
async fn panic_in_between_after_a_good_answer_is_the_one_outcome() {
    let users = command();
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .map_response(|()| -> () { std::panic::resume_unwind(Box::new("in between")) })
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::new(Reply::ok(())));
    assert!(AssertUnwindSafe(service.oneshot(1)).catch_unwind().await.is_err());
    assert_counts(&users, &[(Failure, 1)]);
    assert_idle(&users);
}

#[tokio::test]
async fn panic_in_call_is_one_failure_and_leaves_the_thread_clean() {
    let users = command();
    let mut service = ServiceBuilder::new().layer(StandardLayer::new(&users, 1, 1000 * MS)).service_fn(|id: u32| {
        if id == 1 {
            std::panic::resume_unwind(Box::new("in call"));
        }
        ready(Ok::<_, MockError>(id))
    });
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| drop(service.call(1)))).is_err());
    assert_eq!(service.call(2).await.unwrap(), 2);
    assert_counts(&users, &[(Failure, 1), (Success, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn towers_retry_in_between_counts_each_attempt_and_gives_each_its_full_timeout() {
    let users = command();
    let mock = Mock::new(Reply::ok(()).after(9 * MS)).script([Reply::hang(), Reply::fail()]);
    let service = ServiceBuilder::new()
        .layer(SemaphoreLayer::new(&users, 1))
        .retry(Retries(2))
        .layer(TimeoutLayer::new(&users, 10 * MS))
        .service(mock);
    let start = Instant::now();
    service.oneshot(1).await.unwrap();
    assert_eq!(start.elapsed(), 19 * MS);
    assert_counts(&users, &[(Timeout, 1), (Failure, 1), (Success, 1)]);
    assert_idle(&users);
}

#[tokio::test]
async fn retried_attempt_meets_the_circuit_that_the_last_one_opened() {
    let users = command();
    let service = ServiceBuilder::new()
        .layer(SemaphoreLayer::new(&users, 1))
        .retry(Retries(2))
        .layer(CircuitBreakerLayer::new(&users).min_calls(2))
        .service(Mock::<u32, ()>::new(Reply::fail()));
    assert_eq!(service.oneshot(1).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
    assert_counts(&users, &[(Failure, 2), (CircuitOpen, 1)]);
}

#[tokio::test(start_paused = true)]
async fn interleaved_commands_each_count_once() {
    let registry = Registry::new();
    let (a, b) = (registry.command("a"), registry.command("b"));
    let mock = Mock::new(Reply::hang()).script([Reply::ok(()).after(MS), Reply::fail()]);
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&a))
        .layer(SemaphoreLayer::new(&b, 4))
        .layer(TimeoutLayer::new(&a, 10 * MS))
        .layer(CircuitBreakerLayer::new(&b))
        .service(mock);
    service.clone().oneshot(1).await.unwrap();
    assert_eq!(service.clone().oneshot(2).await.unwrap_err().command(), "a");
    service.clone().oneshot(3).await.unwrap_err();
    assert!(service.oneshot(4).now_or_never().is_none());
    assert_counts(&a, &[(Success, 1), (Failure, 1), (Timeout, 1), (Cancelled, 1)]);
    assert_counts(&b, &[(Success, 1), (Failure, 2), (Cancelled, 1)]);
    assert_idle(&a);
    assert_idle(&b);
}

/// A handler under `layer` that runs `handle` with a client under that same layer.
fn reentrant<F: Future<Output = Result<(), Error>> + Send + 'static>(
    layer: StandardLayer,
    mock: Mock<u32, ()>,
    handle: fn(BoxCloneSyncService<u32, (), Error>) -> F,
) -> impl Service<(), Response = (), Error = Error> + Clone {
    let layers = ServiceBuilder::new().layer(layer);
    let client = BoxCloneSyncService::new(layers.service(mock));
    layers.service_fn(move |()| handle(client.clone()))
}

#[tokio::test(start_paused = true)]
async fn handler_that_calls_its_own_command_is_a_probe_that_closes_it_even_with_one_permit() {
    let users = command();
    let layer = StandardLayer::new(&users, 1, 10 * MS);
    let service = reentrant(layer, Mock::new(Reply::ok(()).after(MS)), |client| async move {
        client.clone().oneshot(1).await?;
        client.oneshot(2).await
    });
    service.clone().oneshot(()).await.unwrap();
    users.circuit().trip();
    sleep(Duration::from_secs(5)).await;
    service.oneshot(()).await.unwrap();
    assert_eq!(users.circuit().state(), CircuitState::Closed);
    assert_counts(&users, &[(Success, 6)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn handler_that_fans_out_to_its_own_command_loses_no_outcome_and_keeps_the_limit() {
    let users = command();
    let mock = Mock::new(Reply::ok(()).after(MS)).script([Reply::fail().after(MS)]);
    let service = reentrant(StandardLayer::new(&users, 3, 10 * MS), mock.clone(), |client| async move {
        futures::future::join_all((0..5).map(|id| client.clone().oneshot(id))).await;
        Ok(())
    });
    service.oneshot(()).await.unwrap();
    assert_eq!(mock.peak(), 3);
    assert_counts(&users, &[(Success, 3), (Failure, 1), (SemaphoreFull, 2)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn late_call_from_a_handler_to_its_own_command_gets_its_full_timeout() {
    let users = command();
    let client = ServiceBuilder::new().layer(TimeoutLayer::new(&users, 10 * MS));
    let client = client.service(Mock::new(Reply::ok(()).after(9 * MS)));
    let service = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).service_fn(|id: u32| {
        let client = client.clone();
        sleep(100 * MS).then(move |()| client.oneshot(id))
    });
    service.oneshot(1).await.unwrap();
    assert_counts(&users, &[(Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn inner_call_that_is_spawned_and_outlives_its_caller_is_still_counted() {
    let users = command();
    let layers = ServiceBuilder::new().layer(SemaphoreLayer::new(&users, 1));
    let mut client = layers.service(Mock::<u32, ()>::new(Reply::fail().after(10 * MS)));
    let service = layers.service_fn(move |id: u32| {
        tokio::spawn(client.call(id));
        async {
            sleep(MS).await;
            Ok::<_, MockError>(())
        }
    });
    service.oneshot(1).await.unwrap();
    let snapshot = users.snapshot();
    assert_eq!((snapshot.in_flight, snapshot.permits), (1, 1));
    sleep(20 * MS).await;
    assert_counts(&users, &[(Success, 1), (Failure, 1)]);
    assert_idle(&users);
}

#[tokio::test]
async fn fallback_that_calls_its_own_command_makes_a_call_of_its_own() {
    let users = command();
    let replica = ServiceBuilder::new().layer(SemaphoreLayer::new(&users, 1)).service(Mock::new(Reply::ok(())));
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .layer(FallbackLayer::service(&users, replica))
        .service(Mock::<u32, ()>::new(Reply::fail()));
    service.oneshot(1).await.unwrap();
    assert_counts(&users, &[(Failure, 1), (Success, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn dropped_call_is_a_timeout_only_once_it_outlives_abandoned_after() {
    let users = command().abandoned_after(10 * MS);
    let hung = service_fn(|()| pending::<Result<(), MockError>>());
    let service = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).service(hung);
    tokio::time::timeout(9 * MS, service.clone().oneshot(())).await.unwrap_err();
    assert_counts(&users, &[(Cancelled, 1)]);
    tokio::time::timeout(10 * MS, service.oneshot(())).await.unwrap_err();
    assert_counts(&users, &[(Cancelled, 1), (Timeout, 1)]);
}

#[tokio::test]
async fn rejections_open_the_circuit_only_if_they_are_counted() {
    for (users, opens) in [(command().count_rejections(true), true), (command(), false)] {
        let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users));
        let mut service = layers.layer(SemaphoreLayer::new(&users, 1)).service(Mock::<u32, ()>::new(Reply::hang()));
        let _held = service.call(0);
        for id in 1..=100 {
            service.call(id).await.unwrap_err();
        }
        assert_eq!(users.circuit().state().is_open(), opens);
        assert_eq!(users.snapshot().lifetime[SemaphoreFull], if opens { 20 } else { 100 });
    }
}
