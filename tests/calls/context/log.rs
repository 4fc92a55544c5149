//! The request log.

use futures::FutureExt;
use tower::{Layer, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{
    Action, Command, Outcome, Registry, RequestContext, RetryLayer, SemaphoreLayer, StandardLayer, ThreadPoolLayer,
};

use super::SECOND;

async fn succeed(command: &Command, times: usize) {
    let service = SemaphoreLayer::new(command, 1).layer(Mock::new(Reply::ok(()).after(SECOND / 100)));
    for _ in 0..times {
        service.clone().oneshot(()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn log_has_each_call_once_with_its_events_and_duration() {
    let (registry, request) = (Registry::new(), RequestContext::new());
    let (prices, pool) = (registry.command("prices"), registry.thread_pool("db").inline().build().unwrap());
    let layers = StandardLayer::new(&prices, 1, SECOND).request_cache(|id: &u32| Some(*id)).thread_pool(&pool);
    let mock = Mock::new(Reply::hang()).script([Reply::ok(5).after(SECOND / 4)]);
    let service = layers.fallback(|_| async { Ok(0) }).layer(mock);
    let calls = request.scope(async {
        for id in [1, 1, 2] {
            service.clone().oneshot(id).await.unwrap();
        }
        assert!(service.clone().oneshot(3).now_or_never().is_none());
    });
    calls.await;

    let log = request.log();
    assert_eq!(
        log.to_string(),
        "prices[success] 250ms, prices[cache_hit] 0ms, prices[timeout, fallback_success] 1000ms, prices[cancelled] 0ms"
    );
    let third = &log.entries[2];
    assert_eq!((&*third.command, third.latency), ("prices", SECOND));
    assert_eq!((&*third.outcomes, &*third.actions), (&[Outcome::Timeout][..], &[Action::FallbackSuccess][..]));
}

#[tokio::test(start_paused = true)]
async fn attempts_of_one_call_are_one_entry() {
    let (users, request) = (Registry::new().command("users"), RequestContext::new());
    let mock = Mock::new(Reply::ok(()).after(SECOND)).script([Reply::fail().after(SECOND)]);
    let service = RetryLayer::new(&users).layer(mock);
    request.scope(service.oneshot(())).await.unwrap();
    assert_eq!(request.log().to_string(), "users[failure, success, retried] 2000ms");
}

#[tokio::test]
async fn calls_made_on_a_pool_are_in_the_callers_log() {
    let (registry, request) = (Registry::new(), RequestContext::new());
    let users = registry.command("users");
    let page = ThreadPoolLayer::from_settings(&registry.command("page")).layer(tower::service_fn(move |()| {
        let users = users.clone();
        async move { succeed(&users, 1).map(std::io::Result::Ok).await }
    }));
    request.scope(page.oneshot(())).await.unwrap();
    let commands: Vec<_> = request.log().entries.iter().map(|entry| entry.command.to_string()).collect();
    assert_eq!(commands, ["users", "page"]);
}

#[tokio::test(start_paused = true)]
async fn request_that_is_dropped_logs_its_calls_as_cancelled() {
    let (users, request) = (Registry::new().command("users"), RequestContext::new());
    tokio::time::timeout(SECOND / 200, request.scope(succeed(&users, 1))).await.unwrap_err();
    assert_eq!(request.log().to_string(), "users[cancelled] 5ms");
}

#[tokio::test(start_paused = true)]
async fn log_is_bounded_and_folds_calls_that_went_alike() {
    let (users, request) = (Registry::new().command("users"), RequestContext::new());
    request.scope(succeed(&users, 2_000)).await;
    let log = request.log();
    assert_eq!((log.entries.len(), log.dropped), (512, 1_488));
    assert_eq!(log.to_string(), "users[success] 5120ms x512, and 1488 more events");
}

#[tokio::test(start_paused = true)]
async fn log_is_one_line_whatever_a_command_is_called() {
    let (odd, request) = (Registry::new().command("a\r\nb\u{1b}[0m\u{2028}é"), RequestContext::new());
    request.scope(succeed(&odd, 1)).await;
    assert_eq!(request.log().to_string(), r"a\r\nb\u{1b}[0m\u{2028}é[success] 10ms");
}

#[tokio::test(start_paused = true)]
async fn command_can_be_left_out_of_the_log() {
    let (registry, request) = (Registry::new(), RequestContext::new());
    registry.source("operator").set(Scope::command("noisy"), Setting::RequestLogEnabled, false).unwrap();
    for name in ["noisy", "users"] {
        request.scope(succeed(&registry.command(name), 1)).await;
    }
    assert_eq!(request.log().to_string(), "users[success] 10ms");
}
