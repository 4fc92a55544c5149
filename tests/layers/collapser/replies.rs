//! No caller is left with neither a value nor an error.

use std::io;

use futures::future::{join_all, try_join_all};
use tokio::runtime;
use tokio::time::sleep;
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::collapser::NoAnswer;
use tower_hystrix::testing::{MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    Action, CacheLayer, Collapser, ErrorKind, FallbackLayer, Outcome, Panicked, Registry, ThreadPoolLayer, Verdict,
};

use super::{WINDOW, WORK, backend, global, pairs};

const FIVE: [u32; 5] = [1, 2, 3, 4, 5];

#[tokio::test(start_paused = true)]
async fn failed_batch_fails_all_of_its_callers_and_counts_once() {
    let (users, backend, mut collapser) = global();
    backend.script([Reply::fail()]);
    for answer in join_all(FIVE.map(|key| collapser.call(key))).await {
        let error = answer.unwrap_err();
        assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Failure, Some(&MockError)));
    }
    assert_counts(&users, &[(Outcome::Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn panicking_batch_fails_all_of_its_callers_and_the_next_one_works() {
    let (users, backend, mut collapser) = global();
    backend.script([Reply::panic()]);
    for answer in join_all(FIVE.map(|key| collapser.call(key))).await {
        assert_eq!(answer.unwrap_err().downcast_ref().map(Panicked::message), Some("the mock was told to panic"));
    }
    assert_eq!(collapser.call(1).await.unwrap(), 10);
    assert_counts(&users, &[(Outcome::Failure, 1), (Outcome::Success, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn missing_key_fails_only_its_caller_and_stray_items_are_ignored() {
    let (users, backend, mut collapser) = global();
    backend.script([Reply::ok([pairs(&[1, 2, 4, 5, 99]), vec![(1, 0)]].concat())]);
    let mut answers = join_all(FIVE.map(|key| collapser.call(key))).await;

    let error = answers.remove(2).unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Failure, Some(&NoAnswer::Missing)));
    assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [10, 20, 40, 50]);
    assert_counts(&users, &[(Outcome::Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn failed_item_fails_only_its_caller_as_the_classifiers_judge_it() {
    let users = Registry::new().command("users").classify_errors(|_: &NoAnswer| Verdict::BadRequest);
    let backend = service_fn(|_: Vec<u32>| async { io::Result::Ok([(1, Ok("ada")), (2, Err(MockError))]) });
    let mut collapser = Collapser::with_item_errors(&users, backend).global();
    let [found, failed, missing] = [1, 2, 3].map(|key| collapser.call(key));

    assert_eq!(found.await.unwrap(), "ada");
    let failed = failed.await.unwrap_err();
    assert_eq!((failed.kind(), failed.downcast_ref()), (ErrorKind::Failure, Some(&MockError)));
    assert_eq!(missing.await.unwrap_err().kind(), ErrorKind::BadRequest);
    assert_counts(&users, &[(Outcome::Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn equal_keys_are_sent_once_and_all_answered() {
    let (users, backend, mut collapser) = global();
    assert_eq!(try_join_all([1, 2, 1, 1, 2].map(|key| collapser.call(key))).await.unwrap(), [10, 20, 10, 10, 20]);
    assert_eq!(backend.requests(), [[1, 2]]);
    assert_actions(&users, &[(Action::Collapsed, 5)]);
}

#[tokio::test(start_paused = true)]
async fn any_caller_can_leave_at_any_time_and_harms_nobody() {
    for (leaver, in_flight) in (0..5).flat_map(|leaver| [(leaver, false), (leaver, true)]) {
        let (users, backend, mut collapser) = global();
        let (mut keys, mut calls) = (FIVE.to_vec(), Vec::from(FIVE.map(|key| collapser.call(key))));
        sleep(if in_flight { WINDOW + WORK / 2 } else { WINDOW / 2 }).await;
        drop(calls.remove(leaver));
        keys.remove(leaver);

        assert_eq!(try_join_all(calls).await.unwrap(), keys.iter().map(|key| key * 10).collect::<Vec<_>>());
        assert_eq!(backend.requests(), [if in_flight { FIVE.to_vec() } else { keys }]);
        assert_counts(&users, &[(Outcome::Success, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn key_is_still_sent_when_one_of_its_two_callers_leaves() {
    let (_, _, mut collapser) = global();
    let [first, second] = [1, 1].map(|key| collapser.call(key));
    drop(first);
    assert_eq!(second.await.unwrap(), 10);
}

#[tokio::test(start_paused = true)]
async fn batch_that_nobody_waits_for_is_not_sent_or_is_dropped() {
    let (users, backend, mut collapser) = global();
    backend.always(Reply::hang());
    drop(FIVE.map(|key| collapser.call(key)));
    sleep(WORK).await;
    assert_eq!(backend.calls(), 0);

    let calls = FIVE.map(|key| collapser.call(key));
    backend.until_called(1).await;
    drop(calls);
    sleep(WORK).await;
    assert_eq!(backend.in_flight(), 0);
    assert_counts(&users, &[(Outcome::Cancelled, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn fallback_can_answer_for_the_batch_or_for_one_key() {
    let (registry, backend) = (Registry::new(), backend().script([Reply::fail()]));
    let (users, user) = (registry.command("users"), registry.command("user"));
    let batch = ServiceBuilder::new().layer(FallbackLayer::value(&users, vec![(1, 1)])).service(backend);
    let mut service =
        ServiceBuilder::new().layer(FallbackLayer::value(&user, 0)).service(Collapser::new(&users, batch).global());

    assert_eq!(try_join_all([1, 2].map(|key| service.call(key))).await.unwrap(), [1, 0]);
    assert_counts(&users, &[(Outcome::Failure, 1)]);
    assert_counts(&user, &[(Outcome::Success, 1), (Outcome::Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn cache_around_the_collapser_keeps_no_answer_of_the_batchs_fallback() {
    let (registry, backend) = (Registry::new(), backend().script([Reply::fail()]));
    let users = registry.command("users");
    let batch = ServiceBuilder::new().layer(FallbackLayer::value(&users, vec![(1, 0)])).service(backend.clone());
    let mut service = ServiceBuilder::new()
        .layer(CacheLayer::new(&registry.command("user"), WORK * 100, |key: &u32| Some(*key)))
        .service(Collapser::new(&users, batch).global());

    for value in [0, 10, 10] {
        assert_eq!(service.call(1).await.unwrap(), value);
    }
    assert_eq!(backend.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn batch_never_queues_behind_the_job_that_waits_for_it() {
    let registry = Registry::new();
    let (users, page) = (registry.command("users"), registry.command("page"));
    let pool = registry.thread_pool("db").threads(1).queue(8).inline().build().unwrap();
    let batch = ServiceBuilder::new().layer(ThreadPoolLayer::new(&users, &pool)).service(backend());
    let service =
        ServiceBuilder::new().layer(ThreadPoolLayer::new(&page, &pool)).service(Collapser::new(&users, batch).global());

    tokio::time::timeout(WORK * 100, service.oneshot(1)).await.expect("it is deadlocked").unwrap_err();
    assert_counts(&users, &[(Outcome::PoolFull, 1)]);
}

fn paused_runtime() -> runtime::Runtime {
    runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

#[test]
fn callers_hear_of_a_batch_lost_with_its_runtime_and_later_ones_are_served() {
    let (_, _, collapser) = global();
    let mut collapser = collapser.window(WORK * 10_000);
    let (doomed, lasting) = (paused_runtime(), paused_runtime());
    let calls = [(&doomed, 1), (&lasting, 2)].map(|(runtime, key)| {
        let _entered = runtime.enter();
        collapser.call(key)
    });
    drop(doomed);

    for answer in lasting.block_on(join_all(calls)) {
        assert_eq!(answer.unwrap_err().downcast_ref(), Some(&NoAnswer::BatchLost));
    }
    assert_eq!(lasting.block_on(collapser.oneshot(3)).unwrap(), 30);
}

#[test]
fn call_needs_no_runtime_until_it_is_polled() {
    let call = global().2.call(1);
    assert_eq!(paused_runtime().block_on(call).unwrap(), 10);
}
