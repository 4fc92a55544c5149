//! Inside `Registry::try_build`, an invalid argument is an error.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;
use std::{io, thread};

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{
    AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, Command, ErrorKind, FallbackLayer, HedgeLayer, RateLimitLayer,
    Registry, RetryLayer, SemaphoreLayer, StandardLayer, TimeoutLayer,
};

const ZERO: Duration = Duration::ZERO;

#[test]
fn each_invalid_argument_is_an_error_that_names_the_command_and_the_argument() {
    type Build = fn(&Registry, Command);
    let cases: [(&str, Build); 15] = [
        ("could never open", |_, users| drop(CircuitBreakerLayer::new(&users).min_calls(9).count_window(8))),
        ("semaphore.limit", |_, users| drop(StandardLayer::new(&users, 0, ZERO))),
        ("timeout.duration", |_, users| drop(TimeoutLayer::new(&users, ZERO))),
        ("breaker.error_percent", |_, users| drop(CircuitBreakerLayer::new(&users).error_percent(150))),
        ("adaptive.min_limit", |_, users| drop(AdaptiveLimitLayer::new(&users).min_limit(0))),
        ("rate_limit.calls", |_, users| drop(RateLimitLayer::new(&users, usize::MAX, Duration::MAX))),
        ("rate_limit.period", |_, users| drop(RateLimitLayer::new(&users, 1, ZERO).burst(0))),
        ("retry.max_attempts", |_, users| drop(RetryLayer::new(&users).max_attempts(0))),
        ("hedge.percentile", |_, users| drop(HedgeLayer::new(&users).percentile(200))),
        ("fallback.limit", |_, users| drop(FallbackLayer::value(&users, ()).limit(0))),
        ("cache.ttl", |_, users| drop(CacheLayer::new(&users, ZERO, |(): &()| Some(())))),
        ("metrics.window", |_, users| drop(users.window(ZERO))),
        ("priority.low_percent", |_, users| drop(users.shed_at(0, 0))),
        ("\"GetItem\"", |registry, _| drop(registry.grpc_client("users").unary(["GetItem"]))),
        ("FileDescriptorSet", |registry, _| drop(registry.grpc_client("users").descriptors(b"text"))),
    ];
    for (name, build) in cases {
        let registry = Registry::new();
        let message = registry.try_build(|| build(&registry, registry.command("users"))).unwrap_err().to_string();
        assert!(message.starts_with("command \"users\": ") && message.contains(name), "{name}: {message}");
    }
}

#[test]
fn error_belongs_to_the_innermost_build() {
    let registry = Registry::new();
    let users = registry.command("users");
    let inner = registry.try_build(|| registry.try_build(|| SemaphoreLayer::new(&users, 0)));
    assert!(inner.unwrap().is_err());
}

#[test]
fn invalid_argument_still_panics_on_another_thread_and_after_the_build() {
    let registry = Registry::new();
    let invalid = || drop(SemaphoreLayer::new(&registry.command("users"), 0));
    let elsewhere = registry.try_build(|| thread::scope(|scope| scope.spawn(invalid).join()));
    assert!(elsewhere.unwrap().is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| registry.try_build(|| resume_unwind(Box::new(()))))).is_err());
    assert!(catch_unwind(AssertUnwindSafe(invalid)).is_err());
}

#[tokio::test(start_paused = true)]
async fn no_timeout_for_one_request_panics() {
    let timeout = TimeoutLayer::per_request(&Registry::new().command("users"), |length: &Duration| *length);
    let service = timeout.layer(service_fn(|_| pending::<io::Result<()>>()));
    assert_eq!(service.clone().oneshot(ZERO).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert!(tokio::time::timeout(Duration::from_hours(24), service.oneshot(Duration::MAX)).await.is_err());
}
