//! Which keys leave together, and when.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{Action, Collapser, ErrorKind, Outcome, Registry, StandardLayer};

use super::{WINDOW, WORK, backend, global, pairs};

#[tokio::test(start_paused = true)]
async fn calls_within_a_window_become_one_call() {
    let ((users, backend, mut collapser), start) = (global(), Instant::now());
    let first = collapser.call(3);
    sleep(WINDOW / 2).await;
    let [second, third] = [1, 2].map(|key| collapser.call(key));

    assert_eq!([first.await.unwrap(), second.await.unwrap(), third.await.unwrap()], [30, 10, 20]);
    assert_eq!(start.elapsed(), WINDOW + WORK);
    assert_eq!(backend.requests(), [[3, 1, 2]]);
    assert_counts(&users, &[(Outcome::Success, 1)]);
    assert_actions(&users, &[(Action::Collapsed, 3)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn batches_leave_at_a_fixed_rate_from_the_first_call() {
    let ((_, backend, mut collapser), start) = (global(), Instant::now());
    let first = collapser.call(1);
    sleep(WINDOW * 5 / 2).await;
    let second = collapser.call(2);

    backend.until_called(2).await;
    assert_eq!(start.elapsed(), WINDOW * 3);
    assert_eq!(try_join_all([first, second]).await.unwrap(), [10, 20]);
}

#[tokio::test(start_paused = true)]
async fn full_batch_leaves_at_once_and_the_rest_wait() {
    let ((users, backend, collapser), start) = (global(), Instant::now());
    let mut collapser = collapser.max_batch(2);
    let calls = [1, 1, 2, 3, 4, 5].map(|key| collapser.call(key));

    backend.until_called(2).await;
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(try_join_all(calls).await.unwrap(), [10, 10, 20, 30, 40, 50]);
    assert_eq!(start.elapsed(), WINDOW + WORK);
    assert_eq!(backend.requests(), [vec![1, 2], vec![3, 4], vec![5]]);

    let sizes = users.snapshot().batch_sizes;
    assert_eq!((sizes.count(), sizes.percentile(0.0), sizes.percentile(100.0)), (3, Some(1), Some(2)));
}

#[tokio::test(start_paused = true)]
async fn window_of_zero_still_gathers_calls_made_together() {
    let (_, backend, collapser) = global();
    let collapser = collapser.window(Duration::ZERO);
    try_join_all((0..3).map(|key| collapser.clone().oneshot(key))).await.unwrap();
    assert_eq!(backend.requests(), [[0, 1, 2]]);
}

#[tokio::test(start_paused = true)]
async fn endless_window_waits_for_a_full_batch() {
    let (_, backend, collapser) = global();
    let mut collapser = collapser.window(Duration::MAX).max_batch(2);
    let first = collapser.call(1);
    sleep(Duration::from_hours(24)).await;
    assert_eq!(try_join_all([first, collapser.call(2)]).await.unwrap(), [10, 20]);
    assert_eq!(backend.requests(), [[1, 2]]);
}

#[test]
#[should_panic(expected = "collapser.max_batch")]
fn batch_of_no_keys_is_refused_by_name() {
    let _ = global().2.max_batch(0);
}

#[tokio::test(start_paused = true)]
async fn overrides_change_the_window_and_the_size_and_switch_batching_off() {
    let (registry, backend) = (Registry::new(), backend());
    let mut collapser = Collapser::new(&registry.command("users"), backend.clone()).global().max_batch(100);
    let (operator, users, start) = (registry.source("operator"), Scope::command("users"), Instant::now());

    operator.set(users.clone(), Setting::CollapserWindow, Duration::from_secs(1)).unwrap();
    operator.set(users.clone(), Setting::CollapserMaxBatch, 2).unwrap();
    try_join_all([1, 2, 3].map(|key| collapser.call(key))).await.unwrap();
    assert_eq!(start.elapsed(), Duration::from_secs(1) + WORK);

    operator.set(users, Setting::CollapserEnabled, false).unwrap();
    try_join_all([4, 5].map(|key| collapser.call(key))).await.unwrap();
    assert_eq!(start.elapsed(), Duration::from_secs(1) + WORK * 2);
    assert_eq!(backend.requests(), [vec![1, 2], vec![3], vec![4], vec![5]]);
}

#[tokio::test(start_paused = true)]
async fn layers_of_the_batch_service_see_one_call_for_each_batch() {
    let (users, backend) = (Registry::new().command("users"), Mock::<Vec<u32>, super::Pairs>::new(Reply::hang()));
    let layers = StandardLayer::new(&users, 1, WORK).breaker(|breaker| breaker.min_calls(2));
    let mut collapser = Collapser::new(&users, ServiceBuilder::new().layer(layers).service(backend.clone())).global();
    let start = Instant::now();

    for kind in [ErrorKind::Timeout, ErrorKind::Timeout, ErrorKind::CircuitOpen] {
        let answers = join_all([1, 2, 3].map(|key| collapser.call(key))).await;
        assert_eq!(answers.into_iter().map(|answer| answer.unwrap_err().kind()).collect::<Vec<_>>(), [kind; 3]);
    }
    assert_eq!(start.elapsed(), WINDOW * 3 + WORK * 2, "the timeout leaves the window out");
    assert_counts(&users, &[(Outcome::Timeout, 2), (Outcome::CircuitOpen, 1)]);
}

#[tokio::test(start_paused = true)]
async fn batch_waits_for_its_service_to_be_ready() {
    let (_, backend, mut collapser) = global();
    backend.set_ready(false);
    let call = collapser.call(1);
    sleep(WORK).await;
    assert_eq!(backend.calls(), 0);
    backend.set_ready(true);
    assert_eq!(call.await.unwrap(), 10);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_callers_each_get_their_own_value_and_no_batch_is_too_large() {
    let users = Registry::new().command("users");
    let backend = tower::service_fn(|keys: Vec<u32>| async move {
        assert!((1..=7).contains(&keys.len()), "{keys:?}");
        std::io::Result::Ok(pairs(&keys))
    });
    let collapser = Collapser::new(&users, backend).global().window(Duration::ZERO).max_batch(7);
    let callers = (0..32).map(|caller| {
        let mut collapser = collapser.clone();
        tokio::spawn(async move {
            for round in 0..200 {
                let key = (caller * 7 + round) % 23;
                drop(collapser.call(key + 100));
                assert_eq!(collapser.call(key).await.unwrap(), key * 10);
            }
        })
    });
    try_join_all(callers).await.unwrap();
    assert!(users.snapshot().lifetime[Action::Collapsed] >= 32 * 200);
}
