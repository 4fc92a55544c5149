use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use futures::future::join_all;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Gate, Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Registry, ThreadPoolLayer, blocking_fn};

use super::{Db, answer, call_each, eventually};

/// Has `count` jobs run at once, and then end.
async fn burst(db: &Db, count: u32) {
    let gate = Gate::new();
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let calls = call_each(&mut db.offload(mock.clone()), 0..count);
    mock.until_called(count as usize).await;
    gate.open();
    join_all(calls.into_iter().map(answer)).await;
}

async fn thread_of(layer: ThreadPoolLayer) -> thread::Thread {
    layer.layer(blocking_fn(|()| io::Result::Ok(thread::current()))).oneshot(()).await.unwrap()
}

#[tokio::test]
async fn threads_start_on_demand_before_anything_is_queued() {
    let db = Db::new(8, 100);
    for threads in [1, 3, 8] {
        burst(&db, threads).await;
        assert_eq!(db.pool.snapshot().threads, u64::from(threads));
    }
}

#[tokio::test]
async fn sleeping_threads_all_wake_for_a_burst_that_follows_brief_jobs() {
    let db = Db::new(8, 0);
    for _ in 0..20 {
        for _ in 0..10 {
            thread_of(db.layer()).await;
        }
        burst(&db, 8).await;
    }
    assert_counts(&db.command, &[(Outcome::Success, 20 * 18)]);
}

#[tokio::test]
async fn idle_threads_leave_after_the_keep_alive_and_others_start_when_needed() {
    for keep_alive in [Duration::ZERO, Duration::from_millis(5)] {
        let db = Db::with(|pool| pool.keep_alive(keep_alive));
        for _ in 0..2 {
            burst(&db, 3).await;
            db.until(|pool| pool.threads == 0).await;
        }
        assert_eq!(db.pool.snapshot().peak_threads, 3);
    }
}

#[tokio::test]
async fn spare_threads_leave_under_a_trickle_of_calls_and_of_settings() {
    let db = Db::with(|pool| pool.keep_alive(Duration::from_millis(100)));
    burst(&db, 6).await;
    let trickle = async {
        for queue in 0.. {
            thread_of(db.layer()).await;
            db.set(Setting::PoolQueue, queue);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        () = trickle => unreachable!(),
        () = db.until(|pool| pool.threads <= 2) => {}
    }
}

#[tokio::test]
async fn a_shorter_keep_alive_reaches_threads_that_already_sleep() {
    let db = Db::with(|pool| pool.keep_alive(Duration::MAX));
    burst(&db, 3).await;
    db.set(Setting::PoolKeepAlive, Duration::ZERO);
    db.until(|pool| pool.threads == 0).await;
}

#[tokio::test]
async fn threads_end_once_the_pool_and_its_registry_are_gone() {
    thread_local!(static WITNESS: RefCell<Option<Arc<()>>> = const { RefCell::new(None) });
    let (db, witness) = (Db::with(|pool| pool.keep_alive(Duration::MAX)), Arc::new(()));
    let leave_behind = blocking_fn(|witness| io::Result::Ok(WITNESS.replace(Some(witness))));
    db.offload(leave_behind).oneshot(witness.clone()).await.unwrap();
    assert_eq!(Arc::strong_count(&witness), 2);
    drop(db);
    assert!(eventually(|| Arc::strong_count(&witness) == 1).await);
}

#[tokio::test]
async fn queued_jobs_outlive_the_pool_and_its_registry() {
    let gate = Gate::new();
    let calls = call_each(&mut Db::new(1, 2).offload(super::blocked_by(&gate)), 0..3);
    gate.open();
    assert_eq!(join_all(calls.into_iter().map(answer)).await, [Ok(0), Ok(1), Ok(2)]);
}

#[tokio::test]
async fn a_thread_is_named_after_the_pool_that_code_group_or_settings_choose() {
    let db = Db::new(1, 0);
    assert_eq!((db.pool.name(), thread_of(db.layer()).await.name()), ("db", Some("db")));
    db.set(Setting::ThreadPoolName, "spare");
    assert_eq!(thread_of(db.layer()).await.name(), Some("spare"));
    db.set(Setting::ThreadPoolEnabled, false);
    assert_eq!(thread_of(db.layer()).await.id(), thread::current().id());

    let registry = Registry::new();
    for (command, name) in [
        (registry.command("users"), "users"),
        (registry.command("orders").group("shop"), "shop"),
        (registry.command("nul\0byte"), "nul byte"),
    ] {
        assert_eq!(thread_of(ThreadPoolLayer::from_settings(&command)).await.name(), Some(name));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_callers_lose_no_job_and_share_a_bounded_set_of_threads() {
    let db = Db::new(4, 60);
    let callers = (0..64).map(|_| {
        let layer = db.layer();
        tokio::spawn(async move {
            let mut threads = HashSet::new();
            for _ in 0..100 {
                threads.insert(thread_of(layer.clone()).await.id());
            }
            threads
        })
    });
    let threads: HashSet<_> = join_all(callers).await.into_iter().flat_map(Result::unwrap).collect();
    assert!(threads.len() <= 4);
    assert_counts(&db.command, &[(Outcome::Success, 6_400)]);
}

#[tokio::test]
async fn a_call_for_which_no_thread_can_be_started_is_rejected_and_the_pool_recovers() {
    // No address space holds such a stack.
    let impossible = usize::MAX / 4;
    let (db, gate) = (Db::with(|pool| pool.threads(2).queue(5).stack_size(impossible)), Gate::new());
    let resize_stacks = |bytes| db.registry.thread_pool("db").stack_size(bytes).build().unwrap();
    let mut service = db.offload(super::blocked_by(&gate));
    assert_eq!(answer(service.call(1)).await, Err(ErrorKind::PoolFull));
    let pool = db.pool.snapshot();
    assert_eq!((pool.threads, pool.peak_threads, pool.active, pool.lifetime.rejected), (0, 0, 0, 1));

    resize_stacks(1 << 20);
    let running = service.call(2);
    resize_stacks(impossible);
    assert_eq!(answer(service.call(3)).await, Err(ErrorKind::PoolFull));
    gate.open();
    assert_eq!((answer(running).await, answer(service.call(4)).await), (Ok(2), Ok(4)));
    assert_counts(&db.command, &[(Outcome::Success, 2), (Outcome::PoolFull, 2)]);
    assert_idle(&db.command);
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn an_idle_thread_sleeps_after_a_hurry() {
    // On a paused clock every job and every pause is brief.
    let db = Db::new(1, 0);
    let mut service = db.offload(blocking_fn(|()| std::fs::canonicalize("/proc/thread-self")));
    service.call(()).await.unwrap();
    let thread = service.call(()).await.unwrap();
    tokio::time::resume();
    assert!(eventually(|| std::fs::read_to_string(thread.join("status")).unwrap().contains("S (sleeping)")).await);
}
