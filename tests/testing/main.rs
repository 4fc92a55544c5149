//! The test kit does what it says, and its checks fail when they should.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::Instant;
use tokio_test::{assert_pending, assert_ready, task};
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::fault::InjectedFault;
use tower_hystrix::testing::{
    FaultLayer, Gate, Mock, MockError, Reply, assert_actions, assert_counts, assert_idle, set_circuit, wait_for_event,
};
use tower_hystrix::{
    Action, CircuitBreakerLayer, CircuitState, ErrorKind, Event, Outcome, Registry, RequestContext, SemaphoreLayer,
    StandardLayer, TimeoutLayer,
};
use tower_test::assert_request_eq;

const SECOND: Duration = Duration::from_secs(1);

fn complaint<T>(check: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(check)).err().expect("the check passed");
    panic.downcast_ref::<&str>().map_or_else(|| panic.downcast_ref::<String>().unwrap().clone(), ToString::to_string)
}

#[tokio::test(start_paused = true)]
async fn a_mock_plays_its_script_and_then_its_usual_reply() {
    let mock =
        Mock::new(Reply::ok(0)).script([Reply::fail(), Reply::ok(1).after(SECOND), Reply::hang(), Reply::panic()]);
    let (began, call) = (Instant::now(), |request| mock.clone().oneshot(request));
    assert_eq!((call(1).await, call(2).await, began.elapsed()), (Err(MockError), Ok(1), SECOND));
    assert!(tokio::time::timeout(1_000 * SECOND, call(3)).await.is_err());
    assert!(AssertUnwindSafe(call(4)).catch_unwind().await.is_err());
    assert_eq!(call(5).await, Ok(0));
    mock.always(Reply::ok(9));
    assert_eq!(call(6).await, Ok(9));
    assert_eq!((mock.requests(), mock.calls(), mock.in_flight(), mock.peak()), (vec![1, 2, 3, 4, 5, 6], 6, 0, 1));
}

#[tokio::test]
async fn a_mock_keeps_only_its_latest_requests() {
    let mock = Mock::new(Reply::ok(()));
    join_all((0..2_000).map(|request| mock.clone().oneshot(request))).await;
    assert_eq!(mock.take_requests(), (976..2_000).collect::<Vec<_>>());
    assert!(mock.requests().is_empty());
}

#[test]
fn a_gate_lets_calls_through_in_order() {
    let gate = Gate::new();
    let mock = Mock::new(Reply::ok(()).behind(&gate));
    let mut calls = [(); 3].map(|()| task::spawn(mock.clone().oneshot(())));
    let mut idle = task::spawn(mock.until_idle());
    assert!(calls.iter_mut().all(|call| call.poll().is_pending()));
    assert_pending!(idle.poll());

    gate.let_through(1);
    assert_eq!(calls.each_mut().map(|call| call.is_woken() && call.poll().is_ready()), [true, false, false]);
    gate.open();
    assert!(calls[1..].iter_mut().all(|call| call.poll().is_ready()));
    assert_ready!(idle.poll());
    assert_eq!(mock.peak(), 3);
}

#[test]
fn a_mock_refuses_a_call_unless_that_clone_has_just_been_found_ready() {
    let mut mock = Mock::new(Reply::ok(()));
    assert!(complaint(|| mock.call(())).contains("poll_ready"));
    mock.ready().now_or_never().unwrap().unwrap();
    assert!(complaint(|| mock.clone().call(())).contains("poll_ready"));
    assert_eq!(mock.call(()).now_or_never(), Some(Ok(())));
    assert!(complaint(|| mock.call(())).contains("poll_ready"));
}

#[test]
fn a_mock_that_is_not_ready_wakes_its_caller_and_can_fail_to_be() {
    let mock = Mock::new(Reply::ok(()));
    mock.set_ready(false);
    mock.fail_readiness(MockError);
    let mut call = task::spawn(mock.clone().oneshot(()));
    assert_pending!(call.poll());
    mock.set_ready(true);
    assert!(call.is_woken());
    assert_eq!((assert_ready!(call.poll()), mock.calls()), (Err(MockError), 0));
    assert_eq!(mock.oneshot(()).now_or_never(), Some(Ok(())));
}

#[tokio::test]
async fn a_failed_assertion_names_the_difference_and_shows_the_snapshot() {
    let users = Registry::new().command("users");
    let mut service = SemaphoreLayer::new(&users, 1).layer(Mock::new(Reply::ok(())));
    service.call(()).await.unwrap();
    let _held = service.call(());
    for (message, expected) in [
        (complaint(|| assert_counts(&users, &[])), "expected 0 Success but counted 1"),
        (complaint(|| assert_actions(&users, &[(Action::Retried, 2)])), "expected 2 Retried but counted 0"),
        (complaint(|| assert_idle(&users)), "1 in flight, 1 with a permit"),
    ] {
        assert!(message.contains(expected) && message.contains("CommandSnapshot"), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_gives_the_matching_event_or_shows_those_that_came() {
    let registry = Registry::new();
    let mut events = registry.events();
    let mock = Mock::new(Reply::ok(())).script([Reply::ok(()), Reply::fail()]);
    let service = TimeoutLayer::new(&registry.command("users"), SECOND).layer(mock);
    join_all([(); 3].map(|()| service.clone().oneshot(()))).await;

    let is_failure = |event: &Event| matches!(event, Event::Outcome { outcome: Outcome::Failure, .. });
    assert!(is_failure(&wait_for_event(&mut events, SECOND, is_failure).await));
    let panic = AssertUnwindSafe(wait_for_event(&mut events, SECOND, is_failure)).catch_unwind().await.unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("Success"));
}

#[tokio::test(start_paused = true)]
async fn a_circuit_can_be_put_in_any_state_from_any_other() {
    let users = Registry::new().command("users");
    let mut service = CircuitBreakerLayer::new(&users).layer(Mock::new(Reply::ok(())));
    for &from in CircuitState::ALL {
        for &to in CircuitState::ALL {
            set_circuit(&users, from);
            set_circuit(&users, to);
            assert_eq!(users.circuit().state(), to);
            let admitted = join_all([service.call(()), service.call(())]).await.into_iter().flatten().count();
            assert_eq!(admitted, if to == CircuitState::HalfOpen { 1 } else { 2 * usize::from(!to.is_open()) });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_whole_standard_stack_runs_on_paused_time() {
    let registry = Registry::new();
    let (users, pool) = (registry.command("users"), registry.thread_pool("db").inline().build().unwrap());
    let service = StandardLayer::new(&users, 8, 3_600 * SECOND)
        .request_cache(|id: &u32| Some(*id))
        .fallback(async |_| Ok("guest"))
        .thread_pool(&pool)
        .layer(Mock::new(Reply::ok("ada").after(3_599 * SECOND)).script([Reply::hang()]));
    let context = RequestContext::new();
    for expected in ["guest", "ada", "ada"] {
        assert_eq!(context.scope(service.clone().oneshot(7)).await.unwrap(), expected);
    }
    assert_counts(&users, &[(Outcome::Timeout, 1), (Outcome::Success, 1), (Outcome::CacheHit, 1)]);
}

#[tokio::test(start_paused = true)]
async fn the_layers_wait_for_tower_tests_mock_and_pass_on_what_it_sends() {
    let (mock, mut handle) = tower_test::mock::pair::<u32, &str>();
    let mut service = StandardLayer::new(&Registry::new().command("users"), 8, SECOND).layer(mock);
    handle.allow(0);
    assert_eq!(service.call(1).await.unwrap_err().kind(), ErrorKind::Timeout);

    let calls = tokio::spawn(join_all([service.call(2), service.call(3)]));
    handle.allow(2);
    assert_request_eq!(handle, 2).send_response("ada");
    assert_request_eq!(handle, 3).send_error(MockError);
    let results = calls.await.unwrap();
    assert!(matches!(&results[..], [Ok("ada"), Err(error)] if error.downcast_ref() == Some(&MockError)));
}

#[tokio::test(start_paused = true)]
async fn a_seed_decides_which_calls_meet_a_fault() {
    let failures = async |seed| {
        let (users, mock) = (Registry::new().command("users"), Mock::new(Reply::ok(())));
        let mut service = FaultLayer::new(&users).error_percent(30).seed(seed).layer(mock.clone());
        let failed: Vec<_> = join_all((0..1_000).map(|_| service.call(()))).await.iter().map(Result::is_err).collect();
        let count = failed.iter().filter(|failed| **failed).count();
        assert!((250..350).contains(&count) && mock.calls() == 1_000 - count);
        assert_actions(&users, &[(Action::FaultInjected, count as u64)]);
        failed
    };
    assert_eq!(failures(1).await, failures(1).await);
    assert_ne!(failures(1).await, failures(2).await);
}

#[tokio::test(start_paused = true)]
async fn faults_are_off_until_a_drill_asks_and_the_other_layers_meet_them() {
    let registry = Registry::new();
    let users = registry.command("users");
    let drill = |setting, value| registry.source("drill").set(Scope::command("users"), setting, value).unwrap();
    let mut service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(&users, 2 * SECOND))
        .layer(FaultLayer::new(&users))
        .service(Mock::new(Reply::ok(())));
    assert!(join_all((0..100).map(|_| service.call(()))).await.iter().all(Result::is_ok));

    drill(Setting::FaultDelayPercent, tower_hystrix::settings::Value::Count(100));
    let began = Instant::now();
    assert!(service.call(()).await.is_ok() && began.elapsed() == SECOND);
    drill(Setting::FaultDelay, (3 * SECOND).into());
    assert_eq!(service.call(()).await.unwrap_err().kind(), ErrorKind::Timeout);
    drill(Setting::FaultDelayPercent, 0.into());
    drill(Setting::FaultErrorPercent, 100.into());
    assert!(service.call(()).await.unwrap_err().downcast_ref::<InjectedFault>().is_some());
    drill(Setting::FaultEnabled, false.into());
    service.call(()).await.unwrap();
    assert_counts(&users, &[(Outcome::Success, 102), (Outcome::Timeout, 1), (Outcome::Failure, 1)]);
}
