//! Each peer's layers in their best ordinary configuration: no logs, no metrics, no listeners, no waiting.

use std::fmt::Error;
use std::time::Duration;

use seatbelt::breaker::Breaker;
use seatbelt::fallback::Fallback;
use seatbelt::timeout::Timeout;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::Layer;
use tower_resilience::{bulkhead, cache, circuitbreaker, fallback, timelimiter};

pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const LIMIT: usize = 1_000;
pub const HOUR: Duration = Duration::from_hours(1);
pub const FALLBACK: u64 = u64::MAX;

type Out = Result<u64, Error>;

fn context() -> ResilienceContext<u64, Out> {
    ResilienceContext::new(tick::Clock::new_tokio())
}

pub fn seatbelt_fallback<S>() -> impl Layer<S, Service = Fallback<u64, Out, S>> {
    Fallback::layer("fallback", &context()).should_fallback(Out::is_err).fallback_output(Ok(FALLBACK))
}

pub fn seatbelt_breaker<S>() -> impl Layer<S, Service = Breaker<u64, Out, S>> {
    Breaker::layer("breaker", &context())
        .recovery_with(|out: &Out, _| if out.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() })
        .rejected_input_error(|_, _| Error)
        .min_throughput(20)
        .break_duration(HOUR)
}

pub fn seatbelt_timeout<S>() -> impl Layer<S, Service = Timeout<u64, Out, S>> {
    Timeout::layer("timeout", &context()).timeout(TIMEOUT).timeout_error(|_| Error)
}

pub fn resilience_fallback<E>() -> fallback::FallbackLayer<u64, u64, E>
where
    E: Send + Sync + 'static,
{
    fallback::FallbackLayer::value(FALLBACK)
}

pub fn resilience_breaker() -> circuitbreaker::CircuitBreakerLayer {
    circuitbreaker::CircuitBreakerLayer::builder().build().expect("valid")
}

pub fn resilience_timeout() -> timelimiter::TimeLimiterLayer {
    timelimiter::TimeLimiterLayer::builder().timeout_duration(TIMEOUT).cancel_running_future(true).build()
}

pub fn resilience_bulkhead() -> bulkhead::BulkheadLayer {
    bulkhead::BulkheadLayer::builder().max_concurrent_calls(LIMIT).reject_when_full().build().expect("valid")
}

pub fn resilience_cache(keys: u64) -> cache::CacheLayer<u64, u64> {
    cache::CacheLayer::builder()
        .max_size(1_024)
        .ttl(HOUR)
        .key_extractor(move |id: &u64| id % keys)
        .build()
        .expect("valid")
}
