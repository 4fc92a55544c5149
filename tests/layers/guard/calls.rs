//! The layers act on a future as they do on a service.

use std::time::Duration;

use tokio::time::sleep;
use tower_hystrix::Action::{FallbackDeclined, FallbackSuccess, Hedged, Retried};
use tower_hystrix::Outcome::{BadRequest, Cancelled, CircuitOpen, Failure, SemaphoreFull, Success, Timeout};
use tower_hystrix::testing::{FaultLayer, Mock, MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    CallError, Command, ErrorKind, Guard, HedgeLayer, Registry, RetryLayer, StandardLayer, Verdict, time_left,
};

pub const SECOND: Duration = Duration::from_secs(1);

pub fn standard(limit: usize) -> (Command, Guard) {
    let db = Registry::new().command("db");
    (db.clone(), Guard::new(StandardLayer::new(&db, limit, SECOND)))
}

#[track_caller]
pub fn kind<T: std::fmt::Debug, E: std::fmt::Debug>(result: Result<T, CallError<E>>) -> ErrorKind {
    match result {
        Err(CallError::Guard(error)) => error.kind(),
        other => panic!("the guard has no error: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn future_is_timed_limited_and_cut_off() {
    let (db, guard) = standard(1);
    let mock = Mock::<(), ()>::new(Reply::fail()).script([Reply::hang()]);
    let (hung, second) = tokio::join!(biased; guard.run(mock.request(())), guard.run(mock.request(())));
    assert_eq!((kind(hung), kind(second)), (ErrorKind::Timeout, ErrorKind::SemaphoreFull));
    for _ in 0..19 {
        assert!(matches!(guard.run(mock.request(())).await, Err(CallError::Inner(MockError))));
    }
    assert_eq!(kind(guard.run(mock.request(())).await), ErrorKind::CircuitOpen);
    assert_eq!((mock.calls(), mock.in_flight()), (20, 0));
    assert_counts(&db, &[(Timeout, 1), (SemaphoreFull, 1), (Failure, 19), (CircuitOpen, 1)]);
}

#[tokio::test(start_paused = true)]
async fn call_takes_no_permit_and_no_time_until_it_is_polled() {
    let (db, guard) = standard(1);
    let mock = Mock::new(Reply::ok(()).after(SECOND * 3 / 4));
    let calls: Vec<_> = (0..3).map(|id| guard.run(mock.request(id))).collect();
    drop(guard.run(mock.request(9)));
    assert_idle(&db);
    for call in calls {
        call.await.unwrap();
    }
    assert_counts(&db, &[(Success, 3)]);
}

#[tokio::test(start_paused = true)]
async fn drop_and_panic_give_the_permit_back() {
    let (db, guard) = standard(1);
    let mock = Mock::<(), ()>::new(Reply::panic()).script([Reply::hang()]);
    tokio::time::timeout(SECOND / 100, guard.run(mock.request(()))).await.unwrap_err();
    assert!(tokio::spawn(guard.run(mock.request(()))).await.unwrap_err().is_panic());
    assert_counts(&db, &[(Cancelled, 1), (Failure, 1)]);
    assert_idle(&db);
}

#[tokio::test(start_paused = true)]
async fn closure_is_run_again_by_a_retry_and_its_last_error_comes_back() {
    let db = Registry::new().command("db");
    let guard = Guard::new((RetryLayer::new(&db), StandardLayer::new(&db, 1, SECOND)));
    let mock = Mock::new(Reply::fail()).script([Reply::hang(), Reply::fail(), Reply::ok(7)]);
    assert_eq!(guard.run_with(|| mock.request(())).await.unwrap(), 7);
    assert!(matches!(guard.run_with(async || mock.request(()).await).await, Err(CallError::Inner(MockError))));
    assert_counts(&db, &[(Timeout, 1), (Failure, 4), (Success, 1)]);
    assert_actions(&db, &[(Retried, 4)]);
}

#[tokio::test(start_paused = true)]
async fn timeout_around_a_retry_is_the_guards_error_whatever_failed_before() {
    let db = Registry::new().command("db");
    let guard = Guard::new((StandardLayer::new(&db, 1, SECOND), RetryLayer::new(&db)));
    let mock = Mock::<(), ()>::new(Reply::hang()).script([Reply::fail()]);
    assert_eq!(kind(guard.run_with(|| mock.request(())).await), ErrorKind::Timeout);
}

#[tokio::test(start_paused = true)]
async fn closure_is_run_again_by_a_hedge() {
    let db = Registry::new().command("db");
    let guard = Guard::new((HedgeLayer::new(&db).delay(SECOND / 100), StandardLayer::new(&db, 2, SECOND)));
    let mock = Mock::new(Reply::ok(7)).script([Reply::hang()]);
    assert_eq!(guard.run_with(|| mock.request(())).await.unwrap(), 7);
    assert_counts(&db, &[(Cancelled, 1), (Success, 1)]);
    assert_actions(&db, &[(Hedged, 1)]);
}

#[tokio::test(start_paused = true)]
async fn fallback_for_one_call_is_counted_beside_its_outcome() {
    let (db, guard) = standard(1);
    db.clone().classify_errors(|_: &std::fmt::Error| Verdict::BadRequest);
    let (mock, guest) = (Mock::new(Reply::fail()).script([Reply::hang()]), String::from("guest"));

    let timed_out = guard.run(mock.request(())).fallback(async |cause| Ok(format!("{guest}: {}", cause.kind())));
    assert_eq!(timed_out.await.unwrap(), "guest: timed out");
    let declined = guard.run(mock.request(())).fallback(async |cause| Err(cause.into()));
    assert!(matches!(declined.await, Err(CallError::Inner(MockError))));
    let bad = guard.run(async { Err(std::fmt::Error) }).fallback(async |_| Ok(0));
    assert!(matches!(bad.await, Err(CallError::Inner(_))));
    db.circuit().force_open();
    assert_eq!(guard.run_with(|| mock.request(())).fallback(async |_| Ok(guest.clone())).await.unwrap(), "guest");

    assert_counts(&db, &[(Timeout, 1), (Failure, 1), (BadRequest, 1), (CircuitOpen, 1)]);
    assert_actions(&db, &[(FallbackSuccess, 2), (FallbackDeclined, 1)]);
}

#[tokio::test(start_paused = true)]
async fn future_that_borrows_nothing_can_run_on_a_pool() {
    let registry = Registry::new();
    let (db, pool) = (registry.command("db"), registry.thread_pool("db").inline().build().unwrap());
    let guard = Guard::new(StandardLayer::new(&db, 1, SECOND).thread_pool(&pool));
    let mock = Mock::new(Reply::fail()).script([Reply::ok(7)]);
    assert_eq!(guard.run(mock.request(())).await.unwrap(), 7);
    assert!(matches!(guard.run(mock.request(())).await, Err(CallError::Inner(MockError))));
    assert_counts(&db, &[(Success, 1), (Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn time_left_is_that_of_the_nearest_timeout() {
    let ((_, route), (_, db)) = (standard(1), standard(1));
    let left = route.run(async {
        sleep(SECOND / 4).await;
        db.run(async { time_left().ok_or(MockError) }).await
    });
    assert_eq!((left.await.unwrap(), time_left()), (SECOND * 3 / 4, None));
}

#[tokio::test(start_paused = true)]
async fn injected_fault_is_the_guards_error_and_the_future_is_never_polled() {
    let db = Registry::new().command("db");
    let guard = Guard::new((StandardLayer::new(&db, 1, SECOND), FaultLayer::new(&db).error_percent(100)));
    let mock = Mock::new(Reply::ok(7));
    assert_eq!((kind(guard.run(mock.request(())).await), mock.calls()), (ErrorKind::Failure, 0));
    assert_counts(&db, &[(Failure, 1)]);
}
