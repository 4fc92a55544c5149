use std::future::pending;
use std::io;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::Action::{FallbackCancelled, FallbackDeclined, FallbackFailure, FallbackSuccess};
use tower_hystrix::testing::{Gate, Mock, MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    Action, Command, Error, ErrorKind, FallbackError, FallbackLayer, Outcome, Panicked, Registry, StandardLayer,
    TimeoutLayer, UseFallback,
};

const SECOND: Duration = Duration::from_secs(1);

fn command() -> Command {
    Registry::new().command("users")
}

fn down<T: Clone + Send + Sync + 'static>() -> Mock<u32, T> {
    Mock::new(Reply::fail())
}

#[tokio::test(start_paused = true)]
async fn fallback_runs_once_with_each_typed_cause() {
    let registry = Registry::new();
    let users = registry.command("users");
    let pool = registry.thread_pool("db").inline().build().unwrap();
    let mock = Mock::<u32, Error>::from_fn(|_| Reply::hang()).script([Reply::fail(), Reply::panic()]);
    let layer = StandardLayer::new(&users, 1, SECOND).thread_pool(&pool).fallback(|cause| async { Ok(cause) });
    let mut service = layer.layer(mock);

    assert_eq!(service.call(1).await.unwrap().downcast_ref(), Some(&MockError));
    assert_eq!(
        service.call(2).await.unwrap().downcast_ref::<Panicked>().unwrap().message(),
        "the mock was told to panic"
    );
    let held = service.call(3);
    assert_eq!(service.call(4).await.unwrap().kind(), ErrorKind::SemaphoreFull);
    assert_eq!(held.await.unwrap().kind(), ErrorKind::Timeout);
    users.circuit().trip();
    let cause = service.call(5).await.unwrap();
    assert_eq!((cause.kind(), cause.retry_after()), (ErrorKind::CircuitOpen, Some(5 * SECOND)));
    assert_actions(&users, &[(FallbackSuccess, 5)]);
}

#[tokio::test]
async fn service_can_ask_for_the_fallback_without_harming_health() {
    let users = command();
    let mock = Mock::with_error_type(|_: &u32| Reply::err(UseFallback));
    assert_eq!(FallbackLayer::value(&users, "guest").layer(mock).oneshot(1).await.unwrap(), "guest");
    assert_counts(&users, &[(Outcome::FallbackRequested, 1)]);
    assert_eq!(users.snapshot().health.calls, 0);
}

#[tokio::test]
async fn failed_fallback_keeps_both_errors() {
    let users = command();
    let layer = FallbackLayer::new(&users, |_| async { Err(io::Error::other("no replica"))? });
    let error: Error = layer.layer(down::<()>()).oneshot(1).await.map(|(): ()| ()).unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Failure, Some(&MockError)));
    assert_eq!(error.fallback_error().unwrap().to_string(), "no replica");
    assert_actions(&users, &[(FallbackFailure, 1)]);
}

#[tokio::test]
async fn fallback_declines_by_saying_so_or_by_returning_the_cause() {
    let users = command();
    let decline = |cause: Error, id: u32| async move {
        Err::<(), _>(if id == 1 { FallbackError::decline() } else { cause.into() })
    };
    let service = FallbackLayer::with_request(&users, |id: &u32| *id, decline).layer(down::<()>());
    for id in [1, 2] {
        let error = service.clone().oneshot(id).await.unwrap_err();
        assert!(error.fallback_error().is_none() && error.downcast_ref::<MockError>().is_some());
    }
    assert_actions(&users, &[(FallbackDeclined, 2)]);
}

#[tokio::test(start_paused = true)]
async fn fallback_service_is_readied_first_and_gets_the_request() {
    let users = command();
    let replica = Mock::from_fn(|id: &u32| Reply::ok(*id));
    replica.set_ready(false);
    let mut call = FallbackLayer::service(&users, replica.clone()).layer(down::<u32>()).oneshot(7);
    assert!(futures::poll!(&mut call).is_pending());
    replica.set_ready(true);
    assert_eq!(call.await.unwrap(), 7);
}

#[tokio::test]
async fn fallback_over_its_limit_is_rejected_with_the_first_cause() {
    let (users, gate) = (command(), Gate::new());
    let slow = Mock::new(Reply::ok(()).behind(&gate));
    let service = FallbackLayer::service(&users, slow).limit(1).layer(down::<()>());
    let mut first = service.clone().oneshot(1);
    assert!(futures::poll!(&mut first).is_pending());

    let error = service.clone().oneshot(2).await.unwrap_err();
    assert!(error.downcast_ref::<MockError>().is_some());
    assert!(error.fallback_error().unwrap().is::<tower_hystrix::fallback::FallbackRejected>());
    gate.open();
    first.await.unwrap();
    service.oneshot(3).await.unwrap();
    assert_actions(&users, &[(FallbackSuccess, 2), (Action::FallbackRejected, 1)]);
}

#[tokio::test]
async fn fallback_that_panics_or_is_dropped_frees_its_place_and_adds_no_outcome() {
    let users = command();
    let replica = Mock::new(Reply::ok(())).script([Reply::panic(), Reply::hang()]);
    let service = FallbackLayer::service(&users, replica).limit(1).layer(down::<()>());
    assert!(AssertUnwindSafe(service.clone().oneshot(1)).catch_unwind().await.is_err());
    assert!(service.clone().oneshot(2).now_or_never().is_none());
    service.oneshot(3).await.unwrap();
    assert_actions(&users, &[(FallbackFailure, 1), (FallbackCancelled, 1), (FallbackSuccess, 1)]);
    assert_counts(&users, &[(Outcome::Failure, 3)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn timeout_outside_bounds_the_fallback_and_the_call_still_counts_once() {
    let users = command();
    let hung = FallbackLayer::new(&users, |_| pending::<Result<(), _>>());
    let service = (TimeoutLayer::new(&users, SECOND), hung).layer(down::<()>());
    assert_eq!(service.oneshot(1).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_counts(&users, &[(Outcome::Failure, 1)]);
    assert_actions(&users, &[(FallbackCancelled, 1)]);
}

#[tokio::test]
async fn second_fallback_answers_when_the_first_fails() {
    let users = command();
    let layers = (FallbackLayer::value(&users, "guest"), FallbackLayer::service(&users, down::<&str>()));
    assert_eq!(layers.layer(down::<&str>()).oneshot(1).await.unwrap(), "guest");
    assert_counts(&users, &[(Outcome::Failure, 1)]);
    assert_actions(&users, &[(FallbackFailure, 1), (FallbackSuccess, 1)]);
}
