use tokio::time::advance;
use tower::{Layer, Service};
use tower_hystrix::CircuitState::{Closed, Open};
use tower_hystrix::testing::{assert_actions, assert_counts};
use tower_hystrix::{Action, CircuitBreakerLayer, ErrorKind, FallbackLayer, Outcome, SemaphoreLayer, TimeoutLayer};

use super::{Do, MILLISECOND, OPEN_FOR, SECOND, ask, breaker, command, is_short_circuited, obedient, repeat, state};

#[tokio::test(start_paused = true)]
async fn opens_on_the_call_that_crosses_the_line_and_then_spares_the_service() {
    let (command, service) = breaker(|breaker| breaker);
    repeat(&service, Do::Fail, 19).await;
    assert_eq!(state(&command), Closed);
    ask(&service, Do::Fail).await;
    assert_eq!(state(&command), Open);

    advance(SECOND).await;
    let error = ask(&service, Do::Succeed).await.unwrap();
    assert_eq!((error.kind(), error.retry_after()), (ErrorKind::CircuitOpen, Some(4 * SECOND)));
    assert_eq!((command.snapshot().next_probe_in, service.get_ref().calls()), (Some(4 * SECOND), 20));
    assert_counts(&command, &[(Outcome::Failure, 20), (Outcome::CircuitOpen, 1)]);
}

#[tokio::test(start_paused = true)]
async fn success_that_makes_enough_calls_opens_it() {
    let (command, service) = breaker(|breaker| breaker);
    repeat(&service, Do::Fail, 10).await;
    repeat(&service, Do::Succeed, 9).await;
    assert_eq!(state(&command), Closed);
    assert!(ask(&service, Do::Succeed).await.is_none());
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn share_of_errors_is_rounded_down() {
    let (command, service) = breaker(|breaker| breaker.min_calls(3).error_percent(67));
    repeat(&service, Do::Succeed, 1).await;
    repeat(&service, Do::Fail, 2).await;
    assert_eq!((state(&command), command.snapshot().health.error_percent()), (Closed, 66));
    ask(&service, Do::Fail).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn errors_leave_the_window() {
    let (command, service) = breaker(|breaker| breaker);
    repeat(&service, Do::Fail, 19).await;
    advance(10 * SECOND).await;
    repeat(&service, Do::Succeed, 1).await;
    repeat(&service, Do::Fail, 18).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn successes_that_leave_the_window_can_open_it() {
    let (command, service) = breaker(|breaker| breaker);
    repeat(&service, Do::Succeed, 100).await;
    advance(6 * SECOND).await;
    repeat(&service, Do::Fail, 30).await;
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Closed);
    advance(5 * SECOND).await;
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn calls_that_say_nothing_of_health_neither_open_it_nor_hold_it_closed() {
    let (command, mut service) = breaker(|breaker| breaker.min_calls(2));
    repeat(&service, Do::Refuse, 100).await;
    repeat(&service, Do::AskForFallback, 100).await;
    (0..100).for_each(|_| drop(service.call(Do::Hang)));
    assert_eq!((state(&command), command.snapshot().health.calls), (Closed, 0));
    assert_eq!(command.snapshot().lifetime[Outcome::Cancelled], 100);
    repeat(&service, Do::Fail, 2).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn timeouts_open_it_from_inside_and_from_outside() {
    let (inside, outside) = (command(), command());
    let layers = |command| (CircuitBreakerLayer::new(command), TimeoutLayer::new(command, 10 * MILLISECOND));
    repeat(&layers(&inside).layer(obedient()), Do::Hang, 20).await;
    let (breaker, timeout) = layers(&outside);
    repeat(&(timeout, breaker).layer(obedient()), Do::Hang, 20).await;
    assert_eq!([state(&inside), state(&outside)], [Open, Open]);
}

#[tokio::test(start_paused = true)]
async fn failures_that_a_fallback_inside_hides_open_it() {
    let command = command();
    let service = (CircuitBreakerLayer::new(&command), FallbackLayer::value(&command, ())).layer(obedient());
    repeat(&service, Do::Fail, 20).await;
    assert!(is_short_circuited(&service).await);
    assert_actions(&command, &[(Action::FallbackSuccess, 20)]);
}

#[tokio::test(start_paused = true)]
async fn rejections_open_it_only_if_the_command_says_so() {
    for (command, expected) in [(command().count_rejections(true), Open), (command(), Closed)] {
        let mut service = (CircuitBreakerLayer::new(&command), SemaphoreLayer::new(&command, 1)).layer(obedient());
        let _held = service.call(Do::Hang);
        repeat(&service, Do::Succeed, 100).await;
        assert_eq!(state(&command), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn command_without_a_breaker_never_opens() {
    let command = command();
    repeat(&SemaphoreLayer::new(&command, 1).layer(obedient()), Do::Fail, 50).await;
    assert_eq!(state(&command), Closed);
}

#[tokio::test(start_paused = true)]
async fn count_window_judges_the_latest_calls_however_old() {
    let (command, service) = breaker(|breaker| breaker.count_window(4));
    repeat(&service, Do::Succeed, 100).await;
    ask(&service, Do::Fail).await;
    advance(3_600 * SECOND).await;
    assert_eq!(state(&command), Closed);
    ask(&service, Do::Fail).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn errors_in_a_row_open_it_whatever_the_share() {
    let (command, service) = breaker(|breaker| breaker.consecutive_failures(3));
    for request in [Do::Succeed, Do::Fail, Do::Fail].repeat(2).into_iter().chain([Do::Succeed; 50]) {
        ask(&service, request).await;
    }
    repeat(&service, Do::Fail, 2).await;
    assert_eq!(state(&command), Closed);
    ask(&service, Do::Fail).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn slow_successes_open_it() {
    let (command, service) = breaker(|breaker| breaker.min_calls(4).slow_calls(100 * MILLISECOND, 75));
    ask(&service, Do::SucceedAfter(99 * MILLISECOND)).await;
    repeat(&service, Do::SucceedAfter(100 * MILLISECOND), 2).await;
    assert_eq!((state(&command), command.snapshot().health.slow), (Closed, 2));
    ask(&service, Do::SucceedAfter(SECOND)).await;
    assert_eq!(state(&command), Open);
}

#[tokio::test(start_paused = true)]
async fn slow_success_opens_it_without_waiting_for_the_window_to_move() {
    let (command, service) = breaker(|breaker| breaker.min_calls(2).slow_calls(MILLISECOND, 50));
    ask(&service, Do::Succeed).await;
    ask(&service, Do::SucceedAfter(MILLISECOND)).await;
    assert_eq!(state(&command), Open);
    assert_actions(&command, &[]);
}

#[tokio::test(start_paused = true)]
async fn no_call_is_slow_unless_the_breaker_names_a_time() {
    let (command, service) = breaker(|breaker| breaker);
    ask(&service, Do::SucceedAfter(SECOND)).await;
    let health = command.snapshot().health;
    assert_eq!((health.calls, health.slow), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn each_of_two_stacked_breakers_opens_on_its_own_terms() {
    type Terms = fn(CircuitBreakerLayer) -> CircuitBreakerLayer;
    let cases: [(Terms, Do); 4] = [
        (|breaker| breaker.min_calls(4), Do::Fail),
        (|breaker| breaker.count_window(4), Do::Fail),
        (|breaker| breaker.consecutive_failures(4), Do::Fail),
        (|breaker| breaker.min_calls(4).slow_calls(MILLISECOND, 100), Do::SucceedAfter(MILLISECOND)),
    ];
    for (terms, request) in cases {
        for is_outside in [true, false] {
            let command = command();
            let (strict, lenient) = (terms(CircuitBreakerLayer::new(&command)), CircuitBreakerLayer::new(&command));
            let service = if is_outside { (strict, lenient) } else { (lenient, strict) }.layer(obedient());
            // The second breaker makes a nested call, so each request counts twice.
            repeat(&service, request, 2).await;
            assert!(is_short_circuited(&service).await, "{service:?}");
            assert_eq!(service.get_ref().get_ref().calls(), 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn observing_breaker_opens_and_closes_but_rejects_only_when_forced() {
    let (command, service) = breaker(|breaker| breaker.min_calls(2).observe_only(true));
    repeat(&service, Do::Fail, 5).await;
    assert_eq!((state(&command), service.get_ref().calls()), (Open, 5));
    assert_actions(&command, &[(Action::WouldReject, 3)]);
    advance(OPEN_FOR).await;
    ask(&service, Do::Succeed).await;
    assert_eq!(state(&command), Closed);
    command.circuit().force_open();
    assert!(is_short_circuited(&service).await);
}

#[test]
#[should_panic = "the circuit could never open"]
fn count_window_under_the_minimum_of_calls_is_refused() {
    let _ = breaker(|breaker| breaker.count_window(5).min_calls(10));
}

#[test]
#[should_panic = "`breaker.error_percent` expects a whole number from 1 to 100, but got 150"]
fn impossible_share_is_refused_by_name() {
    let _ = breaker(|breaker| breaker.error_percent(150));
}
