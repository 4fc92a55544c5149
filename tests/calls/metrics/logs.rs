//! What the layers write to the log.

use std::future::ready;
use std::io;
use std::time::Duration;

use tower::{Layer, Service, service_fn};
use tower_hystrix::testing::{Mock, MockError, Reply};
use tower_hystrix::{Guard, Registry, StandardLayer, ThreadPoolLayer, TimeoutLayer, Verdict};

use crate::support::log::Log;

const MS: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn minute_long_outage_logs_a_few_lines_and_a_name_cannot_forge_one() {
    let log = Log::capture();
    let users = Registry::new().command("users\nWARN forged");
    let mock = Mock::new(Reply::fail());
    let mut service = StandardLayer::new(&users, 10, 100 * MS).fallback(|_| async { Ok(()) }).layer(mock.clone());
    for call in 0..7_000 {
        if call == 6_000 {
            mock.always(Reply::ok(()));
        }
        service.call(call).await.unwrap();
        tokio::time::sleep(10 * MS).await;
    }
    let lines = log.lines();
    assert!((2..=4).contains(&lines.len()), "{lines:#?}");
    assert!(lines.iter().all(|line| line.contains(r"users\nWARN forged")), "{lines:#?}");
    let reason = format!(r#"reason="20 of 20 calls failed, and the threshold is 50%" error="{MockError}""#);
    assert!(lines[0].ends_with(&reason), "{lines:#?}");
    assert!(lines[0].contains("open") && lines[lines.len() - 1].contains("closed"), "{lines:#?}");
}

#[tokio::test]
async fn blocking_past_the_timeout_warns_once_and_names_the_cure() {
    let log = Log::capture();
    let mut service = TimeoutLayer::new(&Registry::new().command("users"), 10 * MS).layer(service_fn(|()| {
        std::thread::sleep(50 * MS);
        ready(Ok::<_, MockError>(()))
    }));
    for _ in 0..2 {
        service.call(()).await.unwrap_err();
    }
    assert!(matches!(&log.lines()[..], [line] if line.contains("ThreadPoolLayer")), "{:#?}", log.lines());
}

#[tokio::test]
async fn pool_that_cannot_start_a_thread_says_so_once() {
    let log = Log::capture();
    let registry = Registry::new();
    // No address space holds such a stack.
    let pool = registry.thread_pool("db").stack_size(usize::MAX / 4).build().unwrap();
    let mut service = ThreadPoolLayer::new(&registry.command("users"), &pool).layer(Mock::new(Reply::ok(())));
    for call in 0..3 {
        service.call(call).await.unwrap_err();
    }
    assert_eq!(log.lines().iter().filter(|line| line.contains("cannot start a thread")).count(), 1);
}

#[tokio::test]
#[allow(clippy::disallowed_methods, reason = "it is about real time")]
async fn brief_polls_across_the_deadline_are_no_blocking_and_their_answer_is_delivered() {
    use std::time::Instant;

    let mut delivered = 0;
    // On a busy machine, most rounds are paused and say nothing.
    for _ in 0..2_000 {
        let (log, start) = (Log::capture(), Instant::now());
        let busy = service_fn(|()| async {
            loop {
                let poll = Instant::now();
                while poll.elapsed() < MS / 10 {}
                if tower_hystrix::RequestContext::time_remaining() == Some(Duration::ZERO) {
                    return Ok::<_, MockError>(());
                }
                tokio::task::yield_now().await;
            }
        });
        let mut call = Box::pin(TimeoutLayer::new(&Registry::new().command("users"), 30 * MS).layer(busy).call(()));
        let mut longest = start.elapsed();
        let timed = std::future::poll_fn(|cx| {
            let before = Instant::now();
            let poll = call.as_mut().poll(cx);
            longest = longest.max(before.elapsed());
            poll
        });
        let result = timed.await;
        // A thread that the system has paused looks blocked, and is.
        if longest < 10 * MS {
            assert_eq!(log.lines(), [""; 0]);
            delivered += usize::from(result.is_ok());
        }
        if delivered == 10 {
            return;
        }
    }
    panic!("only {delivered} answers were delivered");
}

#[tokio::test]
async fn error_type_that_no_classifier_matches_is_logged_once() {
    let log = Log::capture();
    let registry = Registry::new();
    let guard = |command| Guard::new(TimeoutLayer::new(&command, 1_000 * MS));
    let classified = guard(registry.command("users").classify_errors(|_: &MockError| Verdict::Failure));
    let unclassified = guard(registry.command("other"));
    let closed = registry.command("closed");
    closed.circuit().force_open();
    let closed = Guard::new(StandardLayer::new(&closed, 1, MS));
    for _ in 0..10 {
        classified.run(ready(Err::<(), _>(io::Error::other("now and then")))).await.unwrap_err();
        classified.run(ready(Err::<(), _>(MockError))).await.unwrap_err();
        unclassified.run(ready(Err::<(), _>(MockError))).await.unwrap_err();
    }
    for _ in 0..10 {
        classified.run(closed.run(ready(Err::<(), _>(MockError)))).await.unwrap_err();
    }
    assert!(!log.lines().iter().any(|line| line.contains("classifiers")), "{:?}", log.lines());

    for _ in 0..30 {
        classified.run(ready(Err::<(), _>(io::Error::other("secret")))).await.unwrap_err();
    }
    let lines: Vec<_> = log.lines().into_iter().filter(|line| line.contains("classifiers")).collect();
    assert!(
        matches!(&*lines, [line] if line.contains("std::io::error::Error") && !line.contains("secret")),
        "{lines:?}"
    );
}

#[tokio::test]
async fn status_that_a_plain_command_cannot_see_is_logged_once() {
    struct OwnBody;
    let log = Log::capture();
    let registry = Registry::new();
    let guard = |name| Guard::new(TimeoutLayer::new(&registry.command(name), 1_000 * MS));
    let grpc = || http::Response::builder().header("content-type", "application/grpc").body(());
    for _ in 0..3 {
        assert!(guard("own").run(ready(http::Response::builder().status(500).body(OwnBody))).await.is_ok());
        assert!(guard("grpc").run(ready(grpc())).await.is_ok());
    }
    let lines = log.lines();
    assert!(lines.len() == 2 && lines.iter().all(|line| line.contains("cannot see")), "{lines:?}");
}
