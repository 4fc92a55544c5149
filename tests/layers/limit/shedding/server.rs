//! A handler computes by moving the paused clock, so these calls queue on the runtime as real ones do.

use std::convert::Infallible;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, advance, sleep, sleep_until};
use tower::util::BoxCloneService;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::http::Body;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::{AdaptiveLimitLayer, Outcome, Priority, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer};

use super::{MILLISECOND, Request, Response, SECOND};

type Route = BoxCloneService<Request, http::Response<Body>, Infallible>;

fn computing(cost: Duration) -> BoxCloneService<Request, Response, Infallible> {
    BoxCloneService::new(service_fn(move |_| async move {
        advance(cost).now_or_never();
        Ok(Response::default())
    }))
}

/// Gives the route enough calls, one at a time, to learn what they cost.
async fn warm(
    route: impl Service<Request, Response = http::Response<Body>, Error = Infallible, Future: Send> + Clone + Send + 'static,
) -> Route {
    for _ in 0..100 {
        route.clone().oneshot(Request::default()).await.unwrap();
    }
    sleep(SECOND).await;
    Route::new(route)
}

/// Gives how many were answered.
async fn burst(route: &Route, calls: usize, request: impl Fn() -> Request) -> usize {
    let responses = join_all((0..calls).map(|_| tokio::spawn(route.clone().oneshot(request())))).await;
    let is_answer =
        |response: &http::Response<Body>| response.status() == 200 && !response.headers().contains_key("grpc-status");
    responses.into_iter().flatten().flatten().filter(is_answer).count()
}

/// Gives the latency of each call that was answered, from when it was due.
async fn offer(route: &Route, calls: u32, gap: Duration) -> Vec<Duration> {
    let start = Instant::now();
    let call = |due, route: Route| async move {
        sleep_until(due).await;
        route.oneshot(Request::default()).await.unwrap().status().is_success().then(|| due.elapsed())
    };
    let answers = join_all((0..calls).map(|at| tokio::spawn(call(start + at * gap, route.clone())))).await;
    answers.into_iter().flatten().flatten().collect()
}

#[tokio::test(start_paused = true)]
async fn overloaded_server_answers_its_capacity_in_time_and_sheds_nothing_afterwards() {
    for is_adaptive in [false, true] {
        let (command, handler) = (Registry::new().http_server("search"), computing(12 * MILLISECOND));
        let route = if is_adaptive {
            warm((AdaptiveLimitLayer::new(&command), TimeoutLayer::new(&command, SECOND)).layer(handler)).await
        } else {
            warm(StandardLayer::new(&command, 64, SECOND).layer(handler)).await
        };
        let latencies = offer(&route, 3_000, 4 * MILLISECOND).await;
        assert!(latencies.iter().filter(|latency| **latency < SECOND).count() > 950);
        assert!(latencies[500..].iter().all(|latency| *latency < SECOND / 3));

        let snapshot = command.snapshot();
        assert_eq!(snapshot.lifetime[Outcome::SemaphoreFull], 3_000 - latencies.len() as u64);
        assert_eq!((snapshot.health.errors, snapshot.in_flight, snapshot.permits), (0, 0, 0));
        assert!(snapshot.poll_wait >= Some(90 * MILLISECOND));
        assert!(snapshot.latency.percentile(99.0) >= Some(90 * MILLISECOND), "the wait is part of the latency");
        sleep(SECOND).await;
        assert_eq!(offer(&route, 500, 17 * MILLISECOND).await.len(), 500);
    }
}

#[tokio::test(start_paused = true)]
async fn burst_is_answered_as_far_as_the_timeout_allows_whatever_the_limit() {
    for (timeout, answered) in [(SECOND, 49..=50), (3 * SECOND, 100..=100)] {
        let stack = StandardLayer::new(&Registry::new().http_server("search"), 2, timeout);
        let route = warm(stack.layer(computing(20 * MILLISECOND))).await;
        assert!(answered.contains(&burst(&route, 100, Request::default).await));
    }
}

#[tokio::test(start_paused = true)]
async fn slow_handlers_with_no_timeout_may_queue() {
    let route =
        warm(SemaphoreLayer::new(&Registry::new().http_server("report"), 10).layer(computing(2 * SECOND))).await;
    assert_eq!(burst(&route, 10, Request::default).await, 10);
}

#[tokio::test(start_paused = true)]
async fn callers_deadline_sheds_its_own_call_and_no_other() {
    let stack = StandardLayer::new(&Registry::new().grpc_server("search"), 64, SECOND);
    let route = warm(stack.layer(computing(20 * MILLISECOND))).await;
    let hurried = || http::Request::builder().header("grpc-timeout", "110m").body(String::new()).unwrap();
    assert_eq!(burst(&route, 20, hurried).await, 5);
    assert_eq!(burst(&route, 20, Request::default).await, 20);
}

#[tokio::test(start_paused = true)]
async fn background_calls_wait_half_as_long() {
    let limit =
        SemaphoreLayer::new(&Registry::new().http_server("search"), 64).priority(|_: &Request| Priority::Background);
    let route = warm(limit.layer(computing(20 * MILLISECOND))).await;
    assert_eq!(burst(&route, 100, Request::default).await, 25);
}

#[tokio::test(start_paused = true)]
async fn limit_that_is_switched_off_sheds_nothing() {
    let registry = Registry::new();
    let route = warm(SemaphoreLayer::new(&registry.http_server("search"), 64).layer(computing(20 * MILLISECOND))).await;
    registry.source("operator").set(Scope::command("search"), Setting::SemaphoreEnabled, false).unwrap();
    assert_eq!(burst(&route, 100, Request::default).await, 100);
}

#[tokio::test(start_paused = true)]
async fn only_costly_handlers_yield() {
    for (cost, yields) in [(MILLISECOND / 10, false), (MILLISECOND, true)] {
        let command = Registry::new().http_server("search");
        let route = warm(StandardLayer::new(&command, 64, SECOND).layer(computing(cost))).await;
        assert_eq!(route.oneshot(Request::default()).now_or_never().is_none(), yields);
        let snapshot = command.snapshot();
        assert_eq!((snapshot.poll_wait.is_some(), snapshot.in_flight, snapshot.health.errors), (yields, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn second_limit_shares_the_wait_and_the_permit_of_the_first() {
    let command = Registry::new().http_server("search");
    let limits = (SemaphoreLayer::new(&command, 1), SemaphoreLayer::new(&command, 1));
    let route = warm(limits.layer(computing(20 * MILLISECOND))).await;
    assert_eq!(burst(&route, 20, Request::default).await, 20);
}

#[tokio::test(start_paused = true)]
async fn handlers_that_await_before_they_compute_are_shed_too() {
    let handler = service_fn(|request| async {
        sleep(5 * MILLISECOND).await;
        computing(12 * MILLISECOND).oneshot(request).await
    });
    let route = warm(StandardLayer::new(&Registry::new().http_server("search"), 64, SECOND).layer(handler)).await;
    let latencies = offer(&route, 3_000, 4 * MILLISECOND).await;
    assert!(latencies.len() > 900, "{} of at most 1,000", latencies.len());
    assert!(latencies[500..].iter().all(|latency| *latency < SECOND / 2));
}
