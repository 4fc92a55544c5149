//! What a subscriber's log shows of `SpanLayer`.

use std::convert::Infallible;
use std::io;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Empty, StreamBody};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::testing::{Mock, Reply, assert_counts};
use tower_hystrix::{FallbackLayer, Outcome, Registry, SpanLayer, StandardLayer, ThreadPoolLayer};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::log;

struct Log(log::Log);

impl Log {
    fn up_to(level: Level) -> Self {
        let subscriber = tracing_subscriber::fmt().with_max_level(level).with_span_events(FmtSpan::CLOSE);
        let subscriber = subscriber.without_time().with_level(false).with_target(false).with_ansi(false);
        Self(log::Log::capture_with(|file| subscriber.with_writer(file).finish()))
    }

    fn lines(&self) -> Vec<String> {
        self.0.text().lines().map(|line| line.trim().to_owned()).collect()
    }

    #[track_caller]
    fn assert_outcomes(&self, outcomes: &[&str]) {
        let closed = |outcome| format!(r#"call{{command="users" outcome="{outcome}"}}: close"#);
        assert_eq!(self.lines(), outcomes.iter().map(closed).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn span_names_the_outcome_that_a_fallback_hides() {
    let log = Log::up_to(Level::INFO);
    let users = Registry::new().command("users");
    let mut service = ServiceBuilder::new()
        .layer(SpanLayer::new(&users))
        .layer(StandardLayer::new(&users, 1, Duration::from_secs(1)).fallback(|_| async { Ok(()) }))
        .service(Mock::new(Reply::ok(())).script([Reply::fail(), Reply::hang()]));
    for _ in 0..3 {
        service.call(()).await.unwrap();
    }
    let held = service.call(());
    service.call(()).await.unwrap();
    drop(held);

    log.assert_outcomes(&["failure", "timeout", "success", "semaphore_full", "cancelled"]);
    let outcomes = [Outcome::Failure, Outcome::Timeout, Outcome::Success, Outcome::SemaphoreFull, Outcome::Cancelled];
    assert_counts(&users, &outcomes.map(|outcome| (outcome, 1)));
}

#[tokio::test]
async fn panic_is_a_failure_and_a_drop_is_cancelled_unless_the_call_had_already_failed() {
    let log = Log::up_to(Level::INFO);
    let users = Registry::new().command("users");
    let mut service = ServiceBuilder::new()
        .layer(SpanLayer::new(&users))
        .layer(FallbackLayer::new(&users, |_| std::future::pending::<Result<(), _>>()))
        .service(Mock::new(Reply::<()>::panic()).script([Reply::hang(), Reply::fail()]));
    assert!(service.call(()).now_or_never().is_none());
    assert!(service.call(()).now_or_never().is_none());
    AssertUnwindSafe(service.call(())).catch_unwind().await.unwrap_err();

    log.assert_outcomes(&["cancelled", "failure", "failure"]);
}

#[tokio::test]
async fn service_runs_in_the_span_even_on_a_pool() {
    let log = Log::up_to(Level::INFO);
    let registry = Registry::new();
    let (users, pool) = (registry.command("users"), registry.thread_pool("db").build().unwrap());
    let inner = service_fn(|()| {
        tracing::info!("called");
        async {
            tracing::info!("polled");
            Ok::<_, Infallible>(())
        }
    });
    SpanLayer::new(&users).layer(inner).oneshot(()).await.unwrap();
    (SpanLayer::new(&users), ThreadPoolLayer::new(&users, &pool)).layer(inner).oneshot(()).await.unwrap();

    let mut lines = log.lines();
    lines.retain(|line| !line.ends_with("close"));
    assert_eq!(lines, [r#"call{command="users"}: called"#, r#"call{command="users"}: polled"#].repeat(2));
}

#[tokio::test]
async fn span_waits_for_the_body_and_has_its_outcome() {
    let log = Log::up_to(Level::INFO);
    let users = Registry::new().http_client("users");
    let mut service = SpanLayer::new(&users).layer(service_fn(|_: Request<_>| async {
        let frames = [Ok(Frame::data(Bytes::from("half"))), Err(io::Error::other("cut short"))];
        Ok::<_, Infallible>(Response::new(StreamBody::new(stream::iter(frames))))
    }));
    let mut call = || service.call(Request::new(Empty::<Bytes>::new()));

    let (read, left) = (call().await.unwrap(), call().await.unwrap());
    log.assert_outcomes(&[]);
    read.into_body().collect().await.unwrap_err();
    drop(left);

    log.assert_outcomes(&["failure", "success"]);
    assert_counts(&users, &[(Outcome::Failure, 1), (Outcome::Success, 1)]);
}

#[tokio::test]
async fn call_is_only_counted_when_nobody_wants_the_span() {
    let log = Log::up_to(Level::WARN);
    let users = Registry::new().command("users");
    let inner = service_fn(|()| async { Ok::<_, Infallible>(tracing::Span::current().is_none()) });

    assert!(SpanLayer::new(&users).layer(inner).oneshot(()).await.unwrap());
    log.assert_outcomes(&[]);
    assert_counts(&users, &[(Outcome::Success, 1)]);
}
