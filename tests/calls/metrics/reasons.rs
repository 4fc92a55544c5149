//! Why a circuit opened, and a command's latest error.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use tokio::time::{sleep, timeout};
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use tower_hystrix::metrics::ChangeKind;
use tower_hystrix::testing::{Mock, MockError, Reply};
use tower_hystrix::{
    CircuitBreakerLayer, CircuitState, Command, ErrorKind, HedgeLayer, Registry, RetryLayer, SemaphoreLayer,
    TimeoutLayer,
};

const MS: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_hours(1);

fn latest(command: &Command) -> String {
    command.snapshot().latest_error.unwrap().to_string()
}

async fn text_of(error: impl Into<BoxError> + 'static) -> String {
    let (users, mut error) = (Registry::new().command("users"), Some(error.into()));
    let failing =
        tower_hystrix::Shared::new(service_fn(move |()| std::future::ready(Err::<(), _>(error.take().unwrap()))));
    TimeoutLayer::new(&users, HOUR).layer(failing).oneshot(()).await.unwrap_err();
    latest(&users)
}

/// Prints what its function writes, and has this source.
#[derive(Debug)]
struct Custom(fn(&mut fmt::Formatter<'_>) -> fmt::Result, Option<io::Error>);

impl fmt::Display for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

impl std::error::Error for Custom {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.1.as_ref()?)
    }
}

#[tokio::test(start_paused = true)]
async fn each_rule_is_given_with_its_figures() {
    type Options = fn(CircuitBreakerLayer) -> CircuitBreakerLayer;
    // A letter is a call that is good, fails, hangs or is slow. A dot is a minute.
    let cases: [(Options, &str, &str); 6] = [
        (|it| it.min_calls(4), "ghhh", "3 of 4 calls timed out, and the threshold is 50%"),
        (|it| it.min_calls(4), "gfhf", "3 of 4 calls failed (2) or timed out (1), and the threshold is 50%"),
        (|it| it.count_window(2).error_percent(100), "gh.h", "2 of 2 calls timed out, and the threshold is 100%"),
        (|it| it.min_calls(3), "f.f.f", "3 calls in a row failed"),
        (|it| it.consecutive_failures(2), "fghh", "2 calls in a row timed out"),
        (
            |it| it.min_calls(2).slow_calls(5 * MS, 50),
            "gs",
            "1 of 2 calls took 5ms or longer, and the threshold is 50%",
        ),
    ];
    for (options, calls, expected) in cases {
        let users = Registry::new().command("users");
        let mock = Mock::from_fn(|letter: &char| match letter {
            'f' => Reply::fail(),
            'h' => Reply::hang(),
            's' => Reply::ok(()).after(6 * MS),
            _ => Reply::ok(()),
        });
        let mut service =
            options(CircuitBreakerLayer::new(&users)).layer(TimeoutLayer::new(&users, 9 * MS).layer(mock));
        for letter in calls.chars() {
            assert_eq!(users.snapshot().opening, None, "{calls}");
            if letter == '.' { sleep(60_000 * MS).await } else { drop(service.call(letter).await) }
        }
        assert_eq!(users.snapshot().opening.unwrap().rule.to_string(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn reason_is_in_the_event_and_stays_in_the_snapshot_until_the_circuit_closes() {
    let registry = Registry::new();
    let users = registry.command("users");
    let service = service_fn(|error: Option<&'static str>| std::future::ready(error.map_or(Ok(()), Err)));
    let mut service = CircuitBreakerLayer::new(&users).min_calls(2).layer(service);
    for error in ["first", "second"] {
        service.call(Some(error)).await.unwrap_err();
    }
    sleep(6_000 * MS).await;
    service.call(Some("probe")).await.unwrap_err();

    let said = |opening: &tower_hystrix::metrics::Opening| {
        format!("{}; {}", opening.rule, opening.latest_error.as_ref().unwrap())
    };
    let first = "2 of 2 calls failed, and the threshold is 50%; second";
    assert_eq!((said(&users.snapshot().opening.unwrap()), latest(&users)), (first.into(), "probe".into()));
    let timeline = registry.timeline();
    let events = timeline.iter().filter_map(|change| match &change.kind {
        ChangeKind::Circuit { opening, .. } => opening.as_ref().map(said),
        _ => None,
    });
    assert_eq!(events.collect::<Vec<_>>(), [first, "a probe did not pass; probe"]);

    sleep(6_000 * MS).await;
    service.call(None).await.unwrap();
    assert_eq!(users.snapshot().opening, None);
    users.circuit().trip();
    let opening = users.snapshot().opening.unwrap();
    assert_eq!((opening.rule.to_string(), opening.latest_error), ("it was tripped by hand".into(), None));
}

#[tokio::test]
async fn error_is_one_short_line_with_its_causes_whatever_it_prints() {
    let refused = || Some(io::Error::other("refused"));
    assert_eq!(text_of(Custom(|f| f.write_str("no pool"), refused())).await, "no pool: refused");
    assert_eq!(text_of(Custom(|f| f.write_str("no pool: refused"), refused())).await, "no pool: refused");
    assert_eq!(text_of("a\nWARN b\u{1b}[0m\u{2028}").await, "a WARN b [0m");
    assert_eq!(text_of("").await, "an error with no message");
    let endless = Custom(|f| (0..u64::MAX).try_for_each(|_| f.write_str("ż")), refused());
    assert_eq!(text_of(endless).await, "ż".repeat(150) + "…");
    assert_eq!(text_of(Custom(|_| panic!("cannot print"), None)).await, "an error with no message");
}

#[tokio::test(start_paused = true)]
async fn storm_of_errors_prints_few_of_them() {
    static PRINTED: AtomicUsize = AtomicUsize::new(0);
    let users = Registry::new().command("users");
    let failing =
        service_fn(|()| async { Err::<(), _>(Custom(|f| write!(f, "{}", PRINTED.fetch_add(1, Relaxed)), None)) });
    let mut service = SemaphoreLayer::new(&users, 1).layer(TimeoutLayer::new(&users, HOUR).layer(failing));
    for _ in 0..10_000 {
        service.call(()).await.unwrap_err();
    }
    assert_eq!(PRINTED.load(Relaxed), 32);
    sleep(10 * MS).await;
    service.call(()).await.unwrap_err();
    assert_eq!(latest(&users), "32");
}

#[tokio::test(start_paused = true)]
async fn error_names_the_nearest_command_that_caused_it_and_no_other() {
    let registry = Registry::new();
    let [route, users, db] = ["route", "users", "db"].map(|name| registry.command(name));
    let caused_by = |command: &Command| command.snapshot().latest_error.unwrap().caused_by;
    let mock = Mock::new(Reply::<()>::fail());
    let inner = TimeoutLayer::new(&users, HOUR).layer(TimeoutLayer::new(&db, HOUR).layer(mock.clone()));
    let handler = service_fn(move |goes_on: bool| {
        let call = inner.clone().oneshot(());
        async move {
            let _ = call.await;
            if goes_on {
                sleep(MS).await;
            }
            Err::<(), _>("its own words")
        }
    });
    let mut service = TimeoutLayer::new(&route, 500 * MS).layer(handler);

    service.call(false).await.unwrap_err();
    assert_eq!([&route, &users, &db].map(caused_by), [Some(Arc::from("users")), Some("db".into()), None]);
    assert_eq!(latest(&users), format!("command \"db\": failed: {MockError}"));
    service.call(true).await.unwrap_err();
    assert_eq!(caused_by(&route), None);

    mock.always(Reply::hang());
    service.call(false).await.unwrap_err();
    assert_eq!((latest(&route), caused_by(&route)), ("timed out after 500ms".into(), Some("users".into())));
    assert_eq!(latest(&db), "no answer in 500ms, when the caller gave up");
}

#[tokio::test(start_paused = true)]
async fn timeout_that_cuts_a_later_attempt_has_the_earlier_error_as_its_source() {
    let users = Registry::new().command("users");
    let (outer, mock) = (TimeoutLayer::new(&users, 1_000 * MS), Mock::new(Reply::<()>::hang()));
    let retried = outer.layer(RetryLayer::new(&users).layer(mock.script([Reply::fail()])));
    let error = retried.clone().oneshot(()).await.unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref(), mock.calls()), (ErrorKind::Timeout, Some(&MockError), 2));
    assert_eq!(retried.oneshot(()).await.unwrap_err().downcast_ref::<MockError>(), None);

    let hedge = HedgeLayer::new(&users).delay(MS).layer(mock.script([Reply::fail().after(5 * MS)]));
    let error = outer.layer(hedge).oneshot(()).await.unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Timeout, Some(&MockError)));
}

#[tokio::test(start_paused = true)]
async fn timeout_after_a_rejected_attempt_is_still_an_error_further_out() {
    let registry = Registry::new();
    let (route, users) = (registry.command("route"), registry.command("users"));
    let mut limited = SemaphoreLayer::new(&users, 1).layer(Mock::new(Reply::<()>::hang()));
    let holds_the_permit = timeout(MS, limited.call(()));
    let retry = RetryLayer::new(&users).only_if(|_| true).backoff(10 * MS, 10 * MS).layer(limited);
    let service = SemaphoreLayer::new(&route, 1).layer(TimeoutLayer::new(&users, 1_000 * MS).layer(retry));
    let (error, _) = tokio::join!(service.oneshot(()), holds_the_permit);
    let error = error.unwrap_err();
    let kinds = std::iter::successors(Some(&error), |error| error.downcast_ref()).map(tower_hystrix::Error::kind);
    assert_eq!(kinds.collect::<Vec<_>>(), [ErrorKind::Failure, ErrorKind::Timeout, ErrorKind::SemaphoreFull]);
    assert_eq!(route.snapshot().health.errors, 1);
}

#[test]
fn snapshot_of_a_command_with_no_breaker_is_closed() {
    let users = Registry::new().command("users");
    let states = || (users.snapshot().circuit, users.snapshot().circuit_without_effect);
    users.circuit().force_open();
    assert_eq!(states(), (CircuitState::Closed, Some(CircuitState::ForcedOpen)));
    let _breaker = CircuitBreakerLayer::new(&users);
    assert_eq!(states(), (CircuitState::ForcedOpen, None));
}
