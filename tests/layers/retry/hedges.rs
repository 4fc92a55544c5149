use tower::Layer;
use tower_hystrix::Action::{BudgetSpent, Hedged};
use tower_hystrix::Outcome::{self, Failure, Success};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    CircuitBreakerLayer, Command, ErrorKind, HedgeLayer, Registry, RetryLayer, SemaphoreLayer, TimeoutLayer, Verdict,
};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set, timed};

fn at_100(command: &Command) -> HedgeLayer {
    HedgeLayer::new(command).delay(100 * MILLISECOND)
}

fn ok(answer: &'static str, millis: u32) -> Reply<&'static str> {
    Reply::ok(answer).after(millis * MILLISECOND)
}

fn fail(millis: u32) -> Reply<&'static str> {
    Reply::fail().after(millis * MILLISECOND)
}

#[tokio::test(start_paused = true)]
async fn first_real_answer_wins_and_the_loser_is_cancelled() {
    const FAILED: Result<&str, ErrorKind> = Err(ErrorKind::Failure);
    for (first, second, expected, calls, failures) in [
        (ok("first", 100), ok("second", 0), (Ok("first"), 100), 1, 0),
        (ok("first", 150), ok("second", 99), (Ok("first"), 150), 2, 0),
        (Reply::hang(), ok("second", 10), (Ok("second"), 110), 2, 0),
        (fail(50), ok("second", 0), (FAILED, 50), 1, 1),
        (fail(150), ok("second", 99), (Ok("second"), 199), 2, 1),
        (ok("first", 300), fail(0), (Ok("first"), 300), 2, 1),
        (fail(110), ok("second", 10), (Ok("second"), 110), 2, 1),
        (fail(300), fail(10), (FAILED, 300), 2, 2),
        (fail(150), fail(200), (FAILED, 300), 2, 2),
    ] {
        let (command, mock) = (command(), mock(second).script([first]));
        let service = (TimeoutLayer::new(&command, SECOND), at_100(&command)).layer(mock.clone());
        assert_eq!(timed(ask(&service)).await, expected);
        assert_eq!((mock.calls(), mock.in_flight()), (calls, 0), "{expected:?}");
        let successes = u64::from(expected.0.is_ok());
        let losers = calls as u64 - successes - failures;
        assert_counts(&command, &[(Success, successes), (Failure, failures), (Outcome::Cancelled, losers)]);
        assert_actions(&command, &[(Hedged, calls as u64 - 1)]);
        assert_idle(&command);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_request_is_an_answer() {
    let command = command().classify_errors(|_: &MockError| Verdict::BadRequest);
    let service = at_100(&command).layer(mock(fail(10)).script([Reply::hang()]));
    assert_eq!(timed(ask(&service)).await, (Err(ErrorKind::BadRequest), 110));
}

#[tokio::test(start_paused = true)]
async fn loser_is_no_fault_of_a_command_further_in() {
    let (command, replica) = (command(), command());
    let service =
        (at_100(&command), TimeoutLayer::new(&replica, SECOND)).layer(mock(ok("ada", 10)).script([Reply::hang()]));
    assert_eq!(ask(&service).await, Ok("ada"));
    assert_counts(&replica, &[(Success, 1), (Outcome::Cancelled, 1)]);
}

#[tokio::test(start_paused = true)]
async fn two_attempts_that_hang_each_have_an_outcome() {
    let command = command();
    let service = (TimeoutLayer::new(&command, SECOND), at_100(&command)).layer(mock(Reply::hang()));
    assert_eq!(ask(&service).await, Err(ErrorKind::Timeout));
    assert!(tokio::time::timeout(SECOND / 4, ask(&service)).await.is_err());
    assert_counts(&command, &[(Outcome::Timeout, 2), (Outcome::Cancelled, 2)]);
    assert_actions(&command, &[(Hedged, 2)]);
}

#[tokio::test(start_paused = true)]
async fn second_attempt_takes_a_permit_of_its_own_and_its_rejection_spoils_nothing() {
    for (limit, expected) in [(2, (Ok("second"), 110)), (1, (Ok("first"), 500))] {
        let (command, mock) = (command(), mock(ok("second", 10)).script([ok("first", 500)]));
        let service = (at_100(&command), SemaphoreLayer::new(&command, limit)).layer(mock);
        assert_eq!(timed(ask(&service)).await, expected);
        assert_idle(&command);
    }
}

#[tokio::test(start_paused = true)]
async fn second_attempt_and_a_retry_of_the_first_never_share_a_permit() {
    let (command, mock) = (command(), mock(ok("ada", 500)).script([fail(90)]));
    let one = SemaphoreLayer::new(&command, 1);
    let service = (one.clone(), at_100(&command), RetryLayer::new(&command).jitter(false), one).layer(mock.clone());
    assert_eq!((ask(&service).await, mock.peak()), (Ok("ada"), 1));
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn delay_follows_the_percentile_of_the_latest_answers() {
    let registry = Registry::new();
    let (command, mock) = (registry.command("users"), mock(ok("ada", 0)));
    let service = HedgeLayer::new(&command).layer(mock.clone());
    let delay = async || {
        mock.script([ok("slow", 9_000)]);
        timed(ask(&service)).await.1
    };
    assert_eq!(delay().await, 9_000, "nothing is known yet");
    for millis in (1..50).rev() {
        mock.script([fail(0), ok("ada", millis)]);
        assert!(ask(&service).await.is_err() && ask(&service).await.is_ok());
    }
    assert_eq!(delay().await, 48);
    set(&registry, Setting::HedgePercentile, 50);
    assert_eq!(delay().await, 26);
    for _ in 0..1_000 {
        mock.script([ok("ada", 3)]);
        ask(&service).await.unwrap();
    }
    assert_eq!(delay().await, 3);
    set(&registry, Setting::HedgeEnabled, false);
    assert_eq!(delay().await, 9_000);
}

#[tokio::test(start_paused = true)]
async fn spent_budget_leaves_the_first_attempt_to_finish() {
    let command = command().retry_budget(0, 1);
    let service = at_100(&command).layer(mock(ok("ada", 500)));
    assert_eq!([ask(&service).await, ask(&service).await], [Ok("ada"); 2]);
    assert_actions(&command, &[(Hedged, 1), (BudgetSpent, 1)]);
}

#[tokio::test(start_paused = true)]
async fn probe_is_not_hedged() {
    let (command, mock) = (command(), mock(ok("ada", 500)));
    command.circuit().trip();
    tokio::time::advance(5 * SECOND).await;
    assert_eq!(ask(&(at_100(&command), CircuitBreakerLayer::new(&command)).layer(mock.clone())).await, Ok("ada"));
    assert_eq!(mock.calls(), 1);
}
