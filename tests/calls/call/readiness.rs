//! Layers are always ready, and only call an instance that is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::join_all;
use tower::util::BoxService;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::testing::{Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Registry, Shared, StandardLayer};

const MS: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn backpressure_of_a_buffer_and_a_concurrency_limit_becomes_waiting_calls() {
    let users = Registry::new().command("users");
    let mock = Mock::from_fn(|id: &u32| Reply::ok(*id).after(MS));
    let layers = ServiceBuilder::new().layer(StandardLayer::new(&users, 100, 1000 * MS));
    let mut service = layers.buffer(1).concurrency_limit(2).service(mock.clone());
    let answers = join_all((0..100).map(|id| service.call(id))).await;
    assert!(answers.into_iter().map(Result::unwrap).eq(0..100));
    assert_eq!(mock.peak(), 2);
    assert_counts(&users, &[(Outcome::Success, 100)]);
}

#[tokio::test(start_paused = true)]
async fn semaphore_bounds_the_calls_that_wait_for_readiness() {
    let users = Registry::new().command("users");
    let mock = Mock::new(Reply::ok(()));
    mock.set_ready(false);
    let mut service = StandardLayer::new(&users, 2, 1000 * MS).layer(mock.clone());
    let waiting = [service.call(1), service.call(2)];
    assert_eq!(service.call(3).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
    mock.set_ready(true);
    assert!(join_all(waiting).await.iter().all(Result::is_ok));
    assert_idle(&users);
}

struct CountsClones<S>(S, Arc<AtomicUsize>);

impl<S: Clone> Clone for CountsClones<S> {
    fn clone(&self) -> Self {
        self.1.fetch_add(1, Relaxed);
        Self(self.0.clone(), self.1.clone())
    }
}

impl<S: Service<u32>> Service<u32> for CountsClones<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: u32) -> S::Future {
        self.0.call(request)
    }
}

#[tokio::test]
async fn service_is_cloned_only_to_replace_an_instance_that_was_not_ready() {
    let (users, clones) = (Registry::new().command("users"), Arc::<AtomicUsize>::default());
    let mock = Mock::new(Reply::ok(()));
    let mut service = StandardLayer::new(&users, 1, 60_000 * MS).layer(CountsClones(mock.clone(), clones.clone()));
    for id in 0..100 {
        service.call(id).await.unwrap();
    }
    assert_eq!(clones.load(Relaxed), 0);
    mock.fail_readiness(tower_hystrix::testing::MockError);
    service.call(100).await.unwrap_err();
    assert_eq!(clones.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn shared_service_runs_calls_side_by_side_and_survives_a_caller_that_leaves_its_turn() {
    let users = Registry::new().command("users");
    let mock = Mock::new(Reply::ok(()).after(MS));
    let service = StandardLayer::new(&users, 10, 10 * MS).layer(Shared::new(BoxService::new(mock.clone())));
    mock.set_ready(false);
    assert_eq!(service.clone().oneshot(0).await.unwrap_err().kind(), ErrorKind::Timeout);

    let mut calls = join_all((1..=5).map(|id| service.clone().oneshot(id)));
    assert!(futures::poll!(&mut calls).is_pending());
    mock.set_ready(true);
    assert!(calls.await.iter().all(Result::is_ok));
    assert_eq!(mock.peak(), 5);
}
