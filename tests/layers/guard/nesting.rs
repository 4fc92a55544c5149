//! Every run is a call of its own.

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::Outcome::{BadRequest, CircuitOpen, Failure, FallbackRequested, SemaphoreFull, Success};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts, assert_idle, set_circuit};
use tower_hystrix::{CallError, CircuitState, ErrorKind, Guard, SemaphoreLayer, TimeoutLayer, UseFallback, Verdict};

use super::calls::{SECOND, kind, standard};

#[tokio::test(start_paused = true)]
async fn queries_of_a_transaction_are_counted_and_share_its_one_permit() {
    let (db, guard) = standard(1);
    let mock = Mock::new(Reply::ok(()).after(SECOND / 10));
    let transaction = guard.run(async {
        guard.run(mock.request(1)).await?;
        let (first, second) = tokio::join!(biased; guard.run(mock.request(2)), guard.run(mock.request(3)));
        assert_eq!(kind(second), ErrorKind::SemaphoreFull);
        first
    });
    transaction.await.unwrap();
    assert_counts(&db, &[(Success, 3), (SemaphoreFull, 1)]);
    assert_idle(&db);
}

#[tokio::test(start_paused = true)]
async fn run_is_a_new_call_even_inside_other_layers_of_its_command() {
    let (db, _) = standard(1);
    let (guard, mock) = (Guard::new(TimeoutLayer::new(&db, SECOND)), Mock::<(), ()>::new(Reply::fail()));
    let handler = service_fn(|()| {
        let made_in_call = guard.run(mock.request(()));
        async { made_in_call.await.or(Ok::<_, MockError>(())) }
    });
    SemaphoreLayer::new(&db, 1).layer(handler).oneshot(()).await.unwrap();
    assert_counts(&db, &[(Success, 1), (Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn probe_whose_queries_run_at_once_closes_the_circuit() {
    let (db, guard) = standard(8);
    let mock = Mock::new(Reply::ok(()).after(SECOND / 10));
    set_circuit(&db, CircuitState::HalfOpen);
    let transaction = guard.run(async { tokio::try_join!(guard.run(mock.request(1)), guard.run(mock.request(2))) });
    let (probe, other) = tokio::join!(biased; transaction, guard.run(mock.request(3)));
    assert_eq!((probe.unwrap(), kind(other)), (((), ()), ErrorKind::CircuitOpen));
    assert_counts(&db, &[(Success, 3), (CircuitOpen, 1)]);
    assert_eq!(db.circuit().state(), CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn rejected_query_is_no_error_even_if_its_transaction_rewords_it() {
    let (db, guard) = standard(1);
    let mock = Mock::new(Reply::ok(()).after(SECOND / 10));
    let queries = async { tokio::try_join!(guard.run(mock.request(1)), guard.run(mock.request(2))) };
    guard.run(async { queries.await.map_err(|_| MockError) }).await.unwrap_err();
    let snapshot = db.snapshot();
    assert_eq!((snapshot.lifetime[Failure], snapshot.health.errors), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn nested_error_is_classified_for_the_enclosing_call_too_and_can_be_flattened() {
    let (db, guard) = standard(1);
    db.clone().classify_errors(|_: &MockError| Verdict::BadRequest);
    let mock = Mock::<(), ()>::new(Reply::fail());
    let result = guard.run(guard.run(mock.request(()))).await.map_err(CallError::flatten);
    assert!(matches!(result, Err(CallError::Inner(MockError))));
    assert_counts(&db, &[(BadRequest, 2)]);
}

#[tokio::test(start_paused = true)]
async fn another_guards_rejections_open_no_circuit() {
    let ((route, outer), (db, inner)) = (standard(1), standard(1));
    let mock = Mock::new(Reply::ok(()));
    db.circuit().force_open();
    for _ in 0..40 {
        let result = outer.run(inner.run(mock.request(()))).await.map_err(CallError::flatten);
        assert_eq!(kind(result), ErrorKind::CircuitOpen);
    }
    assert_eq!(route.circuit().state(), CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn query_that_asks_for_the_fallback_is_no_failure_of_its_transaction() {
    let (db, guard) = standard(1);
    guard.run(guard.run(async { Err::<(), _>(UseFallback) })).await.unwrap_err();
    assert_counts(&db, &[(FallbackRequested, 2)]);
}

#[tokio::test]
async fn error_comes_back_by_value_though_a_job_of_an_earlier_attempt_still_runs() {
    use tower_hystrix::{Registry, RetryLayer, ThreadPoolLayer, blocking_fn};

    let registry = Registry::new();
    let (page, files) = (registry.command("page"), registry.command("files"));
    let pool = registry.thread_pool("files").build().unwrap();
    let lock = std::sync::Arc::new(tokio::sync::RwLock::new(()));
    let _held = lock.clone().write_owned().await;
    let stuck = blocking_fn(move |()| {
        drop(lock.blocking_read());
        Ok::<_, MockError>(())
    });
    let read = (TimeoutLayer::new(&files, SECOND / 20), ThreadPoolLayer::new(&files, &pool)).layer(stuck);
    let result = Guard::new(RetryLayer::new(&page)).run_with(|| read.clone().oneshot(())).await;
    assert!(matches!(result, Err(CallError::Inner(_))), "{result:?}");
}
