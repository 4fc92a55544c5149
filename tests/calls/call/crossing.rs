//! Where one call ends and the next begins, when it starts late, crosses to a pool or meets its own command again.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::sleep;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::Outcome::{Cancelled, Failure, Success, Timeout};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts, assert_idle, set_circuit};
use tower_hystrix::{
    CircuitBreakerLayer, CircuitState, Command, Registry, RetryLayer, SemaphoreLayer, ThreadPoolLayer, TimeoutLayer,
};

const MS: Duration = Duration::from_millis(1);

fn command_and_pool() -> (Command, ThreadPoolLayer) {
    let registry = Registry::new();
    let users = registry.command("users");
    let pool = ThreadPoolLayer::new(&users, &registry.thread_pool("users").inline().build().unwrap());
    (users, pool)
}

#[tokio::test(start_paused = true)]
async fn call_that_waited_for_readiness_counts_once_if_its_answer_is_spoiled() {
    let users = Registry::new().command("users");
    let mut service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .concurrency_limit(1)
        .map_result(|_| Err::<(), _>(BoxError::from("spoiled")))
        .map_err(BoxError::from)
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::new(Reply::ok(()).after(MS)));
    join_all([1, 2].map(|id| service.call(id))).await;
    assert_counts(&users, &[(Failure, 2)]);
}

#[tokio::test(start_paused = true)]
async fn job_that_becomes_a_probe_after_its_caller_has_left_gives_up_its_seat() {
    let (users, pool) = command_and_pool();
    let breaker = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).service(Mock::new(Reply::ok(())));
    let late = breaker.clone();
    let service = ServiceBuilder::new().layer(pool.interrupt(false)).service_fn(move |id: u32| {
        let late = late.clone();
        async move {
            sleep(2 * MS).await;
            late.oneshot(id).await
        }
    });
    set_circuit(&users, CircuitState::HalfOpen);
    tokio::time::timeout(MS, service.oneshot(1)).await.unwrap_err();
    sleep(2 * MS).await;
    breaker.oneshot(2).await.unwrap();
    assert_eq!(users.circuit().state(), CircuitState::Closed);
    assert_counts(&users, &[(Cancelled, 1), (Success, 1)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn attempt_on_a_pool_that_opens_the_circuit_is_the_last() {
    let (users, pool) = command_and_pool();
    let mock = Mock::<u32, ()>::new(Reply::fail());
    let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users).min_calls(1)).layer(pool);
    layers.layer(RetryLayer::new(&users)).service(mock.clone()).oneshot(1).await.unwrap_err();
    assert_eq!(mock.calls(), 1);
    assert_counts(&users, &[(Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn handler_that_fails_takes_nothing_from_its_own_calls_to_the_command() {
    let users = Registry::new().command("users");
    let client = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).service(Mock::new(Reply::ok(())));
    // The limit makes the second call wait for readiness.
    let layers = ServiceBuilder::new().layer(CircuitBreakerLayer::new(&users)).concurrency_limit(1);
    let mut service = layers.service_fn(move |id: u32| {
        let client = client.clone();
        client.clone().oneshot(id).now_or_never().unwrap().unwrap();
        async move {
            sleep(MS).await;
            client.oneshot(id).await.unwrap();
            Err::<(), _>(MockError)
        }
    });
    join_all([1, 2].map(|id| service.call(id))).await;
    assert_counts(&users, &[(Success, 4), (Failure, 2)]);
}

#[tokio::test(start_paused = true)]
async fn handler_that_times_out_takes_nothing_from_its_own_call_to_the_command() {
    for (reply, outcome) in [(Reply::ok(()), Success), (Reply::fail(), Failure)] {
        let users = Registry::new().command("users");
        let layers = ServiceBuilder::new().layer(TimeoutLayer::new(&users, 10 * MS));
        let client = layers.service(Mock::new(reply));
        let service =
            layers.service_fn(move |id: u32| client.clone().oneshot(id).then(|_| pending::<Result<(), MockError>>()));
        service.oneshot(1).await.unwrap_err();
        assert_counts(&users, &[(outcome, 1), (Timeout, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn failure_is_counted_at_once_though_middleware_further_out_lingers() {
    let users = Registry::new().command("users");
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(&users))
        .then(|_| pending::<Result<(), BoxError>>())
        .map_err(BoxError::from)
        .layer(SemaphoreLayer::new(&users, 4))
        .service(Mock::<u32, ()>::new(Reply::fail()));
    let mut call = Box::pin(service.oneshot(1));
    assert!(futures::poll!(&mut call).is_pending());
    assert_counts(&users, &[(Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn call_that_starts_just_before_an_enclosing_deadline_is_still_to_blame_for_its_own_failure() {
    let registry = Registry::new();
    let users = registry.command("users");
    let mock = Mock::<u32, ()>::new(Reply::fail().after(MS));
    let client = ServiceBuilder::new().layer(SemaphoreLayer::new(&users, 4)).service(mock);
    let page = ServiceBuilder::new().layer(TimeoutLayer::new(&registry.command("page"), 10 * MS));
    let page = page.service_fn(move |id: u32| {
        let client = client.clone();
        sleep(9 * MS).then(move |()| client.oneshot(id))
    });
    page.oneshot(1).await.unwrap_err();
    assert_counts(&users, &[(Failure, 1)]);
}

mod under_a_callers_deadline {
    use std::convert::Infallible;

    use http::{Request, Response};
    use tonic::body::Body;

    use super::*;

    fn request_with_ten_milliseconds() -> Request<Body> {
        let request = Request::builder().header("content-type", "application/grpc").header("grpc-timeout", "10m");
        request.body(Body::empty()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn longer_timeout_of_another_command_further_out_does_not_extend_it() {
        let registry = Registry::new();
        let server = ServiceBuilder::new()
            .layer(TimeoutLayer::new(&registry.command("job"), 50 * MS))
            .map_request(|()| request_with_ten_milliseconds())
            .map_response(drop)
            .layer(TimeoutLayer::new(&registry.grpc_server("users"), 100 * MS))
            .service_fn(|_| pending::<Result<Response<Body>, Infallible>>());
        let start = tokio::time::Instant::now();
        server.oneshot(()).await.unwrap();
        assert_eq!(start.elapsed(), 10 * MS);
    }

    #[tokio::test(start_paused = true)]
    async fn dependency_that_fails_as_it_passes_is_not_to_blame() {
        let registry = Registry::new();
        let db = registry.command("db");
        let mock = Mock::<(), ()>::new(Reply::fail().after(10 * MS));
        let client = ServiceBuilder::new().layer(SemaphoreLayer::new(&db, 4)).service(mock);
        let server = ServiceBuilder::new()
            .layer(SemaphoreLayer::new(&registry.grpc_server("users"), 4))
            .service_fn(|_| client.clone().oneshot(()).map(|_| Ok::<_, Infallible>(Response::new(Body::empty()))));
        server.oneshot(request_with_ten_milliseconds()).await.unwrap();
        assert_counts(&db, &[(Cancelled, 1)]);
    }
}
