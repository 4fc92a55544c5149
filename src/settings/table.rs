//! Every setting: its name, the values it takes, its built-in default and its meaning.

use std::time::Duration;

use super::Value::{self, Count, Flag, Off};
use super::ValueKind;

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) kind: ValueKind,
    pub(super) default: fn() -> Value,
    pub(super) meaning: &'static str,
}

const FLAG: ValueKind = ValueKind::Flag;
const NAME: ValueKind = ValueKind::Name;
const ANY: ValueKind = ValueKind::Count(0, u32::MAX as u64);
const POSITIVE: ValueKind = ValueKind::Count(1, u32::MAX as u64);
const PERCENT: ValueKind = ValueKind::Count(1, 100);
const SPAN: ValueKind = ValueKind::Duration(Duration::from_nanos(1));
const SPAN_OR_ZERO: ValueKind = ValueKind::Duration(Duration::ZERO);

const fn millis(millis: u64) -> Value {
    Value::Duration(Duration::from_millis(millis))
}

macro_rules! settings {
    ($($variant:ident, $name:literal, $kind:expr, $default:expr, $meaning:literal;)*) => {
        /// Something about a layer, a command or a pool that can be changed while it runs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = concat!("`", $name, "`: ", $meaning)] $variant,)*
        }

        impl Setting {
            /// Every setting.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        pub(super) const ROWS: &[Row] =
            &[$(Row { name: $name, kind: $kind, default: || $default, meaning: $meaning }),*];
    };
}

settings! {
    MetricsWindow, "metrics.window", ValueKind::Duration(Duration::from_millis(1)), millis(10_000), "How far back health, rolling counts and percentiles look.";
    HealthCountRejections, "health.count_rejections", FLAG, Flag(false), "Whether every call that a semaphore or pool rejects is an error, as in Hystrix.";
    HealthAbandonedAfter, "health.abandoned_after", SPAN, Off, "A call that is cut short after this long is a timeout. Off goes by how long the latest successes took.";
    RequestLogEnabled, "request_log.enabled", FLAG, Flag(true), "Whether calls are entered in the request's log.";

    BreakerEnabled, "breaker.enabled", FLAG, Flag(true), "False lets every call through, even if the circuit is forced open.";
    BreakerForceOpen, "breaker.force_open", FLAG, Flag(false), "Rejects every call. Beats `breaker.force_closed`.";
    BreakerForceClosed, "breaker.force_closed", FLAG, Flag(false), "Admits every call.";
    BreakerObserveOnly, "breaker.observe_only", FLAG, Flag(false), "The circuit opens and closes as usual, but rejects nothing unless forced open.";
    BreakerMinCalls, "breaker.min_calls", POSITIVE, Count(20), "Calls needed in the window before a percentage can open the circuit.";
    BreakerErrorPercent, "breaker.error_percent", PERCENT, Count(50), "The share of errors that opens the circuit.";
    BreakerLowTraffic, "breaker.low_traffic", FLAG, Flag(true), "Whether `breaker.min_calls` errors in a row open the circuit however slowly they come, if the window holds no success.";
    BreakerCountWindow, "breaker.count_window", ValueKind::Count(1, 10_000), Off, "Judge this many latest calls, not those in `metrics.window`.";
    BreakerConsecutiveFailures, "breaker.consecutive_failures", POSITIVE, Off, "This many errors in a row also open the circuit.";
    BreakerSlowCall, "breaker.slow_call", SPAN, Off, "A call that takes this long is slow.";
    BreakerSlowPercent, "breaker.slow_percent", PERCENT, Count(50), "The share of slow calls that opens the circuit.";
    BreakerOpenFor, "breaker.open_for", SPAN, millis(5_000), "How long the circuit stays open before a probe.";
    BreakerMaxOpenFor, "breaker.max_open_for", SPAN, Off, "Each failed probe doubles the open time, with jitter, up to this.";
    BreakerProbes, "breaker.probes", ValueKind::Count(1, 1_000), Count(1), "Probes that must pass to close the circuit.";
    BreakerProbeLease, "breaker.probe_lease", SPAN, millis(5_000), "How long a probe may run before another replaces it.";

    SemaphoreEnabled, "semaphore.enabled", FLAG, Flag(true), "False lifts the limit.";
    SemaphoreLimit, "semaphore.limit", POSITIVE, Count(10), "Calls allowed at once.";
    SemaphoreQueue, "semaphore.queue", ANY, Count(0), "Calls that may wait for a permit.";
    SemaphoreMaxWait, "semaphore.max_wait", SPAN, millis(1_000), "How long a call may wait for a permit.";
    SemaphoreMaxStreams, "semaphore.max_streams", POSITIVE, Count(10_000), "While this many HTTP or gRPC bodies are open, new calls are rejected.";

    AdaptiveEnabled, "adaptive.enabled", FLAG, Flag(true), "False lifts the limit.";
    AdaptiveInitialLimit, "adaptive.initial_limit", POSITIVE, Count(20), "Calls allowed at once before anything has been measured.";
    AdaptiveMinLimit, "adaptive.min_limit", POSITIVE, Count(3), "The limit never falls below this.";
    AdaptiveMaxLimit, "adaptive.max_limit", POSITIVE, Count(10_000), "The limit never rises above this. Beats `adaptive.min_limit`.";
    AdaptiveTolerancePercent, "adaptive.tolerance_percent", ValueKind::Count(10, 1_000), Count(30), "How long calls may queue, as a share of what a slow call takes without a queue.";

    RateLimitEnabled, "rate_limit.enabled", FLAG, Flag(true), "False lifts the limit.";
    RateLimitCalls, "rate_limit.calls", POSITIVE, Count(100), "Calls allowed in each period.";
    RateLimitPeriod, "rate_limit.period", SPAN, millis(1_000), "No span of this length holds more than `rate_limit.calls`, unless `rate_limit.burst` is set.";
    RateLimitBurst, "rate_limit.burst", POSITIVE, Off, "Makes the limit a token bucket: calls are earned evenly, and this many can be saved up.";
    RateLimitMaxWait, "rate_limit.max_wait", SPAN_OR_ZERO, millis(0), "How long a call may wait for its turn.";
    RateLimitMaxKeys, "rate_limit.max_keys", POSITIVE, Count(1_000_000), "Keys that a limit for each key keeps count of at once.";

    PriorityEnabled, "priority.enabled", FLAG, Flag(true), "False treats every call as normal.";
    PriorityLowPercent, "priority.low_percent", PERCENT, Count(80), "Low calls are shed once this share of a limit is in use.";
    PriorityBackgroundPercent, "priority.background_percent", PERCENT, Count(50), "Background calls are shed once this share of a limit is in use.";

    RetryEnabled, "retry.enabled", FLAG, Flag(true), "False makes one attempt.";
    RetryMaxAttempts, "retry.max_attempts", POSITIVE, Count(3), "Attempts for one call, the first included.";
    RetryBackoff, "retry.backoff", SPAN_OR_ZERO, millis(50), "The wait before the first retry. Each further one doubles it.";
    RetryMaxBackoff, "retry.max_backoff", SPAN_OR_ZERO, millis(5_000), "The longest wait. A longer `Retry-After` ends the call.";
    RetryJitter, "retry.jitter", FLAG, Flag(true), "Whether each wait is shortened at random, by up to half.";
    RetryMaxBody, "retry.max_body", ANY, Count(64 * 1_024), "The largest HTTP or gRPC request body that is sent again, in bytes.";

    HedgeEnabled, "hedge.enabled", FLAG, Flag(true), "False makes one attempt.";
    HedgeDelay, "hedge.delay", SPAN, Off, "When the second attempt starts. Off follows `hedge.percentile`.";
    HedgePercentile, "hedge.percentile", ValueKind::Count(1, 99), Count(95), "The percentile of the latest 1,000 answers' latency at which the second attempt starts.";
    HedgeMaxBody, "hedge.max_body", ANY, Count(64 * 1_024), "The largest HTTP or gRPC request body that is sent twice, in bytes.";

    BudgetEnabled, "budget.enabled", FLAG, Flag(true), "False allows every retry and hedge.";
    BudgetPercent, "budget.percent", ValueKind::Count(0, 1_000), Count(15), "The most retries and hedges that a hundred calls earn.";
    BudgetReserve, "budget.reserve", POSITIVE, Count(10), "Retries and hedges that can be saved up, and that a command starts with.";

    TimeoutEnabled, "timeout.enabled", FLAG, Flag(true), "False lifts the timeout.";
    TimeoutDuration, "timeout.duration", SPAN, millis(1_000), "How long a call may take, up to the response's head.";
    TimeoutBodyIdle, "timeout.body_idle", SPAN, Off, "How long a response's body may keep its reader waiting for one frame. Off leaves only the default limit of an HTTP client.";
    TimeoutBodyTotal, "timeout.body_total", SPAN, Off, "How long a response's body may last.";
    DeadlineSend, "deadline.send", FLAG, Flag(false), "Whether a gRPC client sends its timeout as `grpc-timeout` to methods that are not declared.";

    FallbackEnabled, "fallback.enabled", FLAG, Flag(true), "False hands the cause to the caller.";
    FallbackLimit, "fallback.limit", POSITIVE, Off, "Fallbacks allowed at once.";

    RequestCacheEnabled, "request_cache.enabled", FLAG, Flag(true), "False passes every call through.";
    RequestCacheKeepFailures, "request_cache.keep_failures", FLAG, Flag(false), "Also remember errors and fallback answers, as Hystrix does.";
    RequestCacheCapacity, "request_cache.capacity", POSITIVE, Count(1_024), "Keys remembered for one request.";
    RequestCacheMaxBody, "request_cache.max_body", ANY, Count(256 * 1_024), "The largest HTTP or gRPC body that is remembered, in bytes.";

    CacheEnabled, "cache.enabled", FLAG, Flag(true), "False passes every call through.";
    CacheTtl, "cache.ttl", SPAN, millis(1_000), "How long an entry is fresh.";
    CacheStaleOnError, "cache.stale_on_error", SPAN, Off, "For how long past its time to live an entry may answer a failed call.";
    CacheCapacity, "cache.capacity", POSITIVE, Count(1_024), "Keys kept.";
    CacheMaxBytes, "cache.max_bytes", POSITIVE, Count(64 * 1_024 * 1_024), "The memory that all entries may take, in bytes.";
    CacheMaxBody, "cache.max_body", ANY, Count(256 * 1_024), "The largest HTTP or gRPC body that is kept, in bytes.";

    ThreadPoolEnabled, "thread_pool.enabled", FLAG, Flag(true), "False runs calls on the caller's task.";
    ThreadPoolName, "thread_pool.name", NAME, Off, "The pool that calls run on.";
    ThreadPoolInterrupt, "thread_pool.interrupt", FLAG, Flag(true), "Whether a running job is dropped once nobody waits for it.";
    ThreadPoolInterruptOnCancel, "thread_pool.interrupt_on_cancel", FLAG, Flag(true), "False interrupts a job only on a timeout, not when its caller leaves.";

    IsolationUsePool, "isolation.use_pool", FLAG, Off, "For a command with both layers: true switches the semaphore off, and false the thread pool.";

    CollapserEnabled, "collapser.enabled", FLAG, Flag(true), "False sends each request at once, as a batch of one.";
    CollapserWindow, "collapser.window", SPAN_OR_ZERO, millis(10), "The time between batches, which is the longest that a request waits for others.";
    CollapserMaxBatch, "collapser.max_batch", POSITIVE, Count(1_000), "Distinct keys in one batch.";

    KeyedMaxKeys, "keyed.max_keys", POSITIVE, Count(1_000), "Keys that have a command of their own at once. Set on the keyed layer's name.";
    KeyedIdle, "keyed.idle", SPAN, millis(600_000), "How long a key is kept with no call. Set on the keyed layer's name.";

    FaultEnabled, "fault.enabled", FLAG, Flag(true), "False injects nothing, whatever the percentages.";
    FaultErrorPercent, "fault.error_percent", ValueKind::Count(0, 100), Count(0), "The share of calls that fail on purpose.";
    FaultDelayPercent, "fault.delay_percent", ValueKind::Count(0, 100), Count(0), "The share of calls that are delayed on purpose.";
    FaultDelay, "fault.delay", SPAN_OR_ZERO, millis(1_000), "The length of an injected delay.";

    PoolThreads, "pool.threads", ValueKind::Count(1, 10_000), Count(10), "Jobs that run at once, each on a thread of its own.";
    PoolQueue, "pool.queue", ANY, Count(0), "Jobs that may wait for a thread.";
    PoolKeepAlive, "pool.keep_alive", SPAN_OR_ZERO, millis(60_000), "How long an idle thread stays.";
}
