//! Every property of Hystrix, and what it means here.

use self::Meaning::{Alias, AtLeastOne, Count, Flag, Millis, Minutes, NoEffect, Pool, PoolName, Strategy};
use super::pool::PoolKey;
use crate::settings::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Flag(Setting),
    /// Another name for a flag. If both names are given, the proper name wins.
    Alias(Setting),
    Count(Setting),
    /// A threshold. Hystrix also accepts zero, which becomes one here.
    AtLeastOne(Setting),
    Millis(Setting),
    Minutes(Setting),
    Strategy,
    PoolName,
    /// One of the keys that size a pool together.
    Pool(PoolKey),
    NoEffect(&'static str),
}

const BUCKETS: Meaning = NoEffect("the number of buckets is fixed");
const PERCENTILES: Meaning =
    NoEffect("percentiles are always kept, in a histogram over the command's `metrics.window`");
const COLLAPSER_WINDOW: Meaning = NoEffect("a collapser uses its command's `metrics.window`");

pub(super) const COMMAND: &[(&str, Meaning)] = &[
    ("execution.isolation.strategy", Strategy),
    ("execution.isolation.thread.timeoutInMilliseconds", Millis(Setting::TimeoutDuration)),
    ("execution.timeout.enabled", Flag(Setting::TimeoutEnabled)),
    ("execution.isolation.thread.interruptOnTimeout", Flag(Setting::ThreadPoolInterrupt)),
    ("execution.isolation.thread.interruptOnFutureCancel", Flag(Setting::ThreadPoolInterruptOnCancel)),
    // The name that Hystrix's manual gives it.
    ("execution.isolation.thread.interruptOnCancel", Alias(Setting::ThreadPoolInterruptOnCancel)),
    ("execution.isolation.semaphore.maxConcurrentRequests", Count(Setting::SemaphoreLimit)),
    ("fallback.enabled", Flag(Setting::FallbackEnabled)),
    ("fallback.isolation.semaphore.maxConcurrentRequests", Count(Setting::FallbackLimit)),
    ("circuitBreaker.enabled", Flag(Setting::BreakerEnabled)),
    ("circuitBreaker.requestVolumeThreshold", AtLeastOne(Setting::BreakerMinCalls)),
    ("circuitBreaker.errorThresholdPercentage", AtLeastOne(Setting::BreakerErrorPercent)),
    ("circuitBreaker.sleepWindowInMilliseconds", Millis(Setting::BreakerOpenFor)),
    ("circuitBreaker.forceOpen", Flag(Setting::BreakerForceOpen)),
    ("circuitBreaker.forceClosed", Flag(Setting::BreakerForceClosed)),
    ("metrics.rollingStats.timeInMilliseconds", Millis(Setting::MetricsWindow)),
    ("metrics.rollingStats.numBuckets", BUCKETS),
    ("metrics.healthSnapshot.intervalInMilliseconds", NoEffect("the breaker sees each outcome at once")),
    ("metrics.rollingPercentile.enabled", PERCENTILES),
    ("metrics.rollingPercentile.timeInMilliseconds", PERCENTILES),
    ("metrics.rollingPercentile.numBuckets", PERCENTILES),
    ("metrics.rollingPercentile.bucketSize", PERCENTILES),
    ("requestCache.enabled", Flag(Setting::RequestCacheEnabled)),
    ("requestLog.enabled", Flag(Setting::RequestLogEnabled)),
    ("threadPoolKeyOverride", PoolName),
];

pub(super) const THREAD_POOL: &[(&str, Meaning)] = &[
    ("coreSize", Pool(PoolKey::Core)),
    ("maximumSize", Pool(PoolKey::Maximum)),
    ("allowMaximumSizeToDivergeFromCoreSize", Pool(PoolKey::Diverge)),
    ("keepAliveTimeMinutes", Minutes(Setting::PoolKeepAlive)),
    ("maxQueueSize", Pool(PoolKey::Queue)),
    ("queueSizeRejectionThreshold", Pool(PoolKey::Threshold)),
    ("metrics.rollingStats.timeInMilliseconds", Millis(Setting::MetricsWindow)),
    ("metrics.rollingStats.numBuckets", BUCKETS),
];

pub(super) const COLLAPSER: &[(&str, Meaning)] = &[
    ("maxRequestsInBatch", Count(Setting::CollapserMaxBatch)),
    ("timerDelayInMilliseconds", Millis(Setting::CollapserWindow)),
    (
        "requestCache.enabled",
        NoEffect("equal keys in a batch are always merged; a request cache is a layer of its own"),
    ),
    ("metrics.rollingStats.timeInMilliseconds", COLLAPSER_WINDOW),
    ("metrics.rollingStats.numBuckets", BUCKETS),
    ("metrics.rollingPercentile.enabled", PERCENTILES),
    ("metrics.rollingPercentile.timeInMilliseconds", PERCENTILES),
    ("metrics.rollingPercentile.numBuckets", PERCENTILES),
    ("metrics.rollingPercentile.bucketSize", PERCENTILES),
];
