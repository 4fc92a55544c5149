use std::io;
use std::time::Duration;

use futures::future::join_all;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Gate, Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Panicked, SemaphoreLayer, TimeoutLayer, blocking_fn, is_cancelled};

use super::{Db, PATIENCE, answer, blocked_by, call_each};

const SOON: Duration = Duration::from_millis(20);

#[tokio::test]
async fn a_queued_job_whose_caller_timed_out_never_starts_and_its_place_is_free_at_once() {
    let (db, gate) = (Db::new(1, 1), Gate::new());
    let mock = blocked_by(&gate);
    let mut service = db.offload(mock.clone());
    let running = service.call(1);
    let timed = TimeoutLayer::new(&db.command, SOON).layer(service.clone());
    assert_eq!(answer(timed.oneshot(2)).await, Err(ErrorKind::Timeout));

    let next = service.call(3);
    gate.open();
    assert_eq!((answer(running).await, answer(next).await), (Ok(1), Ok(3)));
    assert_eq!(mock.requests(), [1, 3]);
}

#[tokio::test]
async fn blocked_jobs_hold_their_threads_after_their_callers_time_out() {
    let (db, gate) = (Db::new(2, 0), Gate::new());
    let mut service = ServiceBuilder::new()
        .layer(SemaphoreLayer::new(&db.command, 10))
        .layer(TimeoutLayer::new(&db.command, SOON))
        .layer(db.layer())
        .service(blocked_by(&gate));
    let calls = call_each(&mut service, 0..2);
    db.until(|pool| pool.lifetime.started == 2).await;
    assert_eq!(join_all(calls.into_iter().map(answer)).await, [Err(ErrorKind::Timeout); 2]);
    assert_eq!(db.pool.snapshot().abandoned, 2);
    assert_eq!(answer(service.call(2)).await, Err(ErrorKind::PoolFull));

    gate.open();
    db.until(|pool| pool.active == 0 && pool.abandoned == 0).await;
    assert_counts(&db.command, &[(Outcome::Timeout, 2), (Outcome::PoolFull, 1)]);
    assert_idle(&db.command);
}

#[tokio::test]
async fn a_running_job_counts_as_abandoned_once_its_caller_leaves() {
    let (db, gate) = (Db::new(1, 0), Gate::new());
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let call = db.layer().interrupt(false).layer(mock.clone()).call(1);
    mock.until_called(1).await;
    assert_eq!(db.pool.snapshot().abandoned, 0);
    drop(call);
    assert_eq!(db.pool.snapshot().abandoned, 1);
    gate.open();
}

#[tokio::test]
async fn a_running_job_is_dropped_at_its_next_await() {
    let db = Db::new(1, 0);
    let mock = Mock::<_, ()>::new(Reply::hang());
    let call = db.offload(mock.clone()).call(());
    mock.until_called(1).await;
    drop(call);
    db.until(|pool| pool.active == 0).await;
    assert_eq!(mock.in_flight(), 0);
    assert_counts(&db.command, &[(Outcome::Cancelled, 1)]);
}

/// Whether blocking code hears of it when its caller leaves, or times out.
async fn is_told(db: &Db, interrupt: bool, times_out: bool) -> bool {
    let (started, gate) = (Gate::new(), Gate::new());
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let work = blocking_fn({
        let (started, gate) = (started.clone(), gate.clone());
        move |()| {
            let before = is_cancelled();
            started.open();
            gate.pass_blocking();
            tell.send((before, is_cancelled()))
        }
    });
    let timeout = TimeoutLayer::new(&db.command, if times_out { SOON } else { PATIENCE });
    let call = timeout.layer(db.layer().interrupt(interrupt).layer(work)).call(());
    started.pass().await;
    if times_out {
        assert_eq!(answer(call).await, Err(ErrorKind::Timeout));
    } else {
        drop(call);
    }
    gate.open();
    let (before, after) = told.recv().await.unwrap();
    assert!(!before && !is_cancelled());
    after
}

#[tokio::test]
async fn blocking_code_can_ask_whether_it_was_cancelled() {
    let db = Db::new(1, 1);
    assert!(is_told(&db, true, true).await && is_told(&db, true, false).await);
    assert!(!is_told(&db, false, true).await && !is_told(&db, false, false).await);
    db.set(Setting::ThreadPoolInterruptOnCancel, false);
    assert!(is_told(&db, true, true).await && !is_told(&db, true, false).await);
}

#[tokio::test(start_paused = true)]
async fn without_interrupts_a_job_runs_to_its_end_and_is_not_counted_again() {
    let db = Db::with(|pool| pool.threads(1).inline());
    let mock = Mock::new(Reply::ok(()).after(10 * SOON));
    let service = TimeoutLayer::new(&db.command, SOON).layer(db.layer().interrupt(false).layer(mock.clone()));
    assert_eq!(answer(service.oneshot(())).await, Err(ErrorKind::Timeout));
    db.until(|pool| pool.active == 0).await;
    assert!(db.pool.snapshot().run_time.sum() > 9 * SOON);
    assert_counts(&db.command, &[(Outcome::Timeout, 1)]);
}

#[tokio::test]
async fn a_panic_in_call_or_in_the_future_becomes_an_error_and_the_thread_lives_on() {
    let db = Db::new(1, 0);
    let mut service = db.offload(Mock::from_fn(|&request| match request {
        0 => std::panic::resume_unwind(Box::new("in call")),
        1 => Reply::panic(),
        _ => Reply::ok(std::thread::current().id()),
    }));
    let thread = answer(service.call(2)).await.unwrap();
    for (request, message) in [(0, "in call"), (1, "the mock was told to panic")] {
        let error = service.call(request).await.unwrap_err();
        assert_eq!((error.kind(), error.downcast_ref().map(Panicked::message)), (ErrorKind::Failure, Some(message)));
    }
    assert_eq!(answer(service.call(2)).await, Ok(thread));
    assert_counts(&db.command, &[(Outcome::Success, 2), (Outcome::Failure, 2)]);
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Leaves a job whose answer runs `on_drop` when the pool's thread throws it away.
async fn leave_an_answer(db: &Db, on_drop: impl FnMut() + Clone + Send + 'static) {
    let (started, gate) = (Gate::new(), Gate::new());
    let work = blocking_fn({
        let (started, gate) = (started.clone(), gate.clone());
        move |()| {
            started.open();
            gate.pass_blocking();
            io::Result::Ok(OnDrop(on_drop))
        }
    });
    let call = db.offload(work).call(());
    started.pass().await;
    drop(call);
    gate.open();
}

#[tokio::test]
async fn an_unwanted_answer_holds_the_slot_until_it_is_dropped() {
    let (db, dropping, gate) = (Db::new(1, 0), Gate::new(), Gate::new());
    let gates = (dropping.clone(), gate.clone());
    leave_an_answer(&db, move || {
        gates.0.open();
        gates.1.pass_blocking();
    })
    .await;
    dropping.pass().await;
    assert_eq!(answer(db.offload(blocked_by(&gate)).oneshot(1)).await, Err(ErrorKind::PoolFull));
    gate.open();
    db.until(|pool| pool.active == 0).await;
}

#[tokio::test]
async fn an_unwanted_answer_that_panics_when_dropped_costs_no_thread() {
    let db = Db::new(1, 1);
    leave_an_answer(&db, || std::panic::resume_unwind(Box::new("in drop"))).await;
    assert_eq!(answer(db.offload(Mock::new(Reply::ok(7))).oneshot(())).await, Ok(7));
    assert_eq!(db.pool.snapshot().threads, 1);
}

#[tokio::test]
async fn a_timeout_inside_the_pool_cannot_free_the_caller_but_records_the_overrun() {
    let db = Db::new(1, 0);
    let work = blocking_fn(|()| {
        std::thread::sleep(5 * SOON);
        io::Result::Ok(())
    });
    let call = db.offload(TimeoutLayer::new(&db.command, SOON).layer(work)).oneshot(());
    assert_eq!(answer(call).await, Err(ErrorKind::Timeout));
    assert_eq!(db.pool.snapshot().lifetime.completed, 1);
    assert_counts(&db.command, &[(Outcome::Timeout, 1)]);
}
