use std::time::Duration;

use futures::future::join_all;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::metrics::Latency;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Gate, Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Registry, ThreadPoolBuilder, ThreadPoolLayer};

use super::{Db, answer, blocked_by, call_each};

#[tokio::test]
async fn exactly_threads_plus_queue_are_admitted_with_threads_and_inline() {
    for db in [Db::new(2, 3), Db::with(|pool| pool.threads(2).queue(3).inline())] {
        let gate = Gate::new();
        let mock = Mock::new(Reply::ok(()).behind(&gate));
        let mut calls = call_each(&mut db.offload(mock.clone()), 0..7);
        for rejected in calls.split_off(5) {
            assert_eq!(answer(rejected).await, Err(ErrorKind::PoolFull));
        }
        mock.until_called(2).await;
        let pool = db.pool.snapshot();
        assert_eq!((pool.active, pool.queued, pool.max_threads, pool.max_queued), (2, 3, 2, 3));

        gate.open();
        join_all(calls.into_iter().map(answer)).await;
        let pool = db.pool.snapshot();
        assert_eq!((pool.active, pool.queued, pool.abandoned, mock.peak()), (0, 0, 0, 2));
        assert_eq!((pool.lifetime.started, pool.lifetime.completed, pool.lifetime.rejected), (5, 5, 2));
        assert_counts(&db.command, &[(Outcome::Success, 5), (Outcome::PoolFull, 2)]);
        assert_idle(&db.command);
    }
}

#[tokio::test]
async fn queued_jobs_start_in_the_order_that_they_came() {
    let (db, gate) = (Db::new(1, 9), Gate::new());
    let mock = blocked_by(&gate);
    let calls = call_each(&mut db.offload(mock.clone()), 0..10);
    gate.open();
    join_all(calls.into_iter().rev().map(answer)).await;
    assert_eq!(mock.requests(), (0..10).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_slot_is_free_before_the_caller_has_its_answer() {
    let db = Db::new(1, 0);
    let mut service = db.offload(Mock::from_fn(|&request| Reply::ok(request)));
    for request in 0..500 {
        assert_eq!(answer(service.call(request)).await, Ok(request));
    }
    assert_eq!(db.pool.snapshot().peak_threads, 1);
}

#[tokio::test]
async fn commands_that_share_a_pool_share_its_room_and_keep_their_own_counts() {
    let (db, gate) = (Db::new(1, 0), Gate::new());
    let reports = db.registry.command("reports");
    let held = db.offload(blocked_by(&gate)).call(1);
    let rejected = ThreadPoolLayer::new(&reports, &db.pool).layer(blocked_by(&gate)).oneshot(2);
    assert_eq!(answer(rejected).await, Err(ErrorKind::PoolFull));
    gate.open();
    assert_eq!(answer(held).await, Ok(1));
    assert_counts(&db.command, &[(Outcome::Success, 1)]);
    assert_counts(&reports, &[(Outcome::PoolFull, 1)]);
}

#[tokio::test]
async fn a_job_that_calls_its_own_pool_gets_a_free_thread_or_is_rejected() {
    for (threads, expected) in [(1, Err(ErrorKind::PoolFull)), (2, Ok(7))] {
        let db = Db::new(threads, 10);
        let inner = ThreadPoolLayer::new(&db.registry.command("inner"), &db.pool).layer(Mock::new(Reply::ok(7)));
        let outer = db.offload(service_fn(move |()| {
            let call = inner.clone().oneshot(());
            async { std::io::Result::Ok(call.await.map_err(|error| error.kind())) }
        }));
        assert_eq!(answer(outer.oneshot(())).await, Ok(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_may_wait_in_the_queue_of_another_pool() {
    let [first, second] = [2, 1].map(|threads| Db::with(|pool| pool.threads(threads).queue(1).inline()));
    let mut service = first.offload(second.offload(Mock::new(Reply::ok(7).after(Duration::from_secs(1)))));
    assert_eq!(join_all(call_each(&mut service, 0..2).into_iter().map(answer)).await, [Ok(7), Ok(7)]);
}

#[tokio::test]
async fn a_job_that_comes_back_to_its_pool_through_another_is_rejected() {
    let (first, second) = (Db::new(1, 10), Db::new(1, 10));
    let service = first.offload(second.offload(first.offload(Mock::new(Reply::ok(7)))));
    let error = service.oneshot(()).await.unwrap_err();
    assert!(format!("{error:?}").contains("PoolFull"), "{error:?}");
}

#[tokio::test]
async fn growing_the_pool_starts_queued_jobs() {
    let (db, gate) = (Db::new(1, 2), Gate::new());
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let calls = call_each(&mut db.offload(mock.clone()), 0..3);
    db.set(Setting::PoolThreads, 3);
    mock.until_called(3).await;
    gate.open();
    assert_eq!(join_all(calls.into_iter().map(answer)).await, [Ok(()); 3]);
}

#[tokio::test]
async fn shrinking_the_pool_loses_no_job_and_starts_none_above_the_new_size() {
    let (db, gate) = (Db::new(3, 2), Gate::new());
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let calls = call_each(&mut db.offload(mock.clone()), 0..5);
    mock.until_called(3).await;
    db.set(Setting::PoolThreads, 1);
    assert_eq!(db.pool.snapshot().active, 3);

    gate.let_through(2);
    db.until(|pool| pool.threads == 1).await;
    assert_eq!((mock.calls(), db.pool.snapshot().queued), (3, 2));
    gate.open();
    assert_eq!(join_all(calls.into_iter().map(answer)).await, [Ok(()); 5]);
}

#[tokio::test(start_paused = true)]
async fn queue_time_and_run_time_are_reported_apart() {
    let db = Db::with(|pool| pool.threads(1).queue(1).inline());
    let second = Duration::from_secs(1);
    let mock = Mock::new(Reply::ok(()).after(second)).script([Reply::ok(()).after(3 * second)]);
    join_all(call_each(&mut db.offload(mock), 0..2)).await;

    let seconds = |time: &Latency| time.sum().as_secs_f64().round() as u64;
    let pool = db.pool.snapshot();
    assert_eq!([&pool.queue_time, &pool.run_time].map(seconds), [3, 4]);
    tokio::time::advance(pool.window).await;
    let pool = db.pool.snapshot();
    assert_eq!((pool.rolling.completed, pool.lifetime.completed), (0, 2));
    assert_eq!([&pool.run_time, &pool.lifetime_queue_time, &pool.lifetime_run_time].map(seconds), [0, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_new_window_applies_to_the_counts_and_times_of_a_pool() {
    let (db, second) = (Db::with(ThreadPoolBuilder::inline), Duration::from_secs(1));
    db.registry.source("test").set(Scope::pool("db"), Setting::MetricsWindow, 60 * second).unwrap();
    db.offload(Mock::new(Reply::ok(()))).oneshot(1).await.unwrap();
    for (wait, jobs) in [(59 * second, 1), (second, 0)] {
        tokio::time::advance(wait).await;
        let pool = db.pool.snapshot();
        assert_eq!([pool.rolling.completed, pool.queue_time.count(), pool.run_time.count()], [jobs; 3]);
    }
}

#[test]
fn a_pool_is_built_with_no_runtime_and_refuses_impossible_or_conflicting_sizes() {
    let registry = Registry::new();
    let refusal = registry.thread_pool("db").threads(0).build().unwrap_err().to_string();
    assert!(refusal.contains("pool.threads"), "{refusal}");

    assert_eq!(registry.thread_pool("db").threads(2).build().unwrap().snapshot().threads, 0);
    assert_eq!(registry.thread_pool("db").build().unwrap().snapshot().max_threads, 2);
    assert!(registry.thread_pool("db").threads(2).build().is_ok());
    let refusal = registry.thread_pool("db").threads(3).build().unwrap_err().to_string();
    assert!(refusal.contains("already built with 2"), "{refusal}");
}

#[test]
fn a_registry_finds_each_of_many_pools_again() {
    let registry = Registry::new();
    let pool = |size: usize| registry.thread_pool(&size.to_string());
    (1..=9).for_each(|size| drop(pool(size).threads(size).build().unwrap()));
    for size in 1..=9 {
        assert_eq!(pool(size).build().unwrap().snapshot().max_threads, size as u64);
    }
}
