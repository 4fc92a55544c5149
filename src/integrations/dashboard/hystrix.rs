//! Builds the records of Hystrix's event stream, with the same field names in the same order.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::Value as Json;

use super::subscribers::push_event;
use super::unix_millis;
use crate::metrics::{CircuitState, CommandSnapshot, Latency, PoolSnapshot, Received, Snapshot};
use crate::outcome::{Action, Outcome};
use crate::settings::{Origin, Setting, Value};

const PERCENTILES: &[f64] = &[0.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 100.0];
const WINDOW: &str = "propertyValue_metricsRollingStatisticalWindowInMilliseconds";

struct StreamRecord(Vec<(&'static str, Json)>);

impl Serialize for StreamRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

pub(super) fn events(snapshot: &Snapshot) -> Vec<u8> {
    let now = unix_millis(SystemTime::now());
    let commands = snapshot.commands.iter().map(|command| command_record(command, now));
    let pools = snapshot.pools.iter().map(|pool| pool_record(pool, now));
    let collapsers = snapshot.commands.iter().filter(|command| command.is_collapser());
    let mut events = Vec::new();
    for record in commands.chain(pools).chain(collapsers.map(|command| collapser_record(command, now))) {
        push_event(&mut events, &record);
    }
    if events.is_empty() {
        // A subscriber that has vanished is noticed only when a write fails.
        events.extend_from_slice(b"ping: \n\n");
    }
    events
}

fn command_record(command: &CommandSnapshot, now: u64) -> StreamRecord {
    let CommandSnapshot { rolling, callers, latency, health, .. } = command;
    let group = command.group.as_ref().unwrap_or(&command.name);
    let (flag, number) = (|setting| flag(command, setting), |setting| number(command, setting));
    let timeout = if flag(Setting::TimeoutEnabled) == true { number(Setting::TimeoutDuration) } else { 0.into() };
    let mean = millis(latency.mean().unwrap_or_default());
    let percentiles = percentiles(PERCENTILES, |percent| latency.percentile(percent).map(millis));

    let thrown = callers[Received::Error] + callers[Received::BadRequest];
    let fallback_missing = if flag(Setting::FallbackEnabled) == true {
        rolling[Action::FallbackDeclined]
    } else {
        callers[Received::Error]
    };

    StreamRecord(vec![
        ("type", "HystrixCommand".into()),
        ("name", escape_name(&command.name)),
        ("group", escape_name(group)),
        ("currentTime", now.into()),
        ("isCircuitBreakerOpen", command.circuit.is_open().into()),
        ("errorPercentage", health.error_percent().into()),
        ("errorCount", health.errors.into()),
        ("requestCount", health.calls.into()),
        ("rollingCountBadRequests", rolling[Outcome::BadRequest].into()),
        ("rollingCountCollapsedRequests", rolling[Action::Collapsed].into()),
        // Hystrix counts the items of an observable as emits. A call here has only one answer.
        ("rollingCountEmit", 0.into()),
        ("rollingCountExceptionsThrown", thrown.into()),
        ("rollingCountFailure", rolling[Outcome::Failure].into()),
        ("rollingCountFallbackEmit", 0.into()),
        ("rollingCountFallbackFailure", rolling[Action::FallbackFailure].into()),
        ("rollingCountFallbackMissing", fallback_missing.into()),
        ("rollingCountFallbackRejection", rolling[Action::FallbackRejected].into()),
        ("rollingCountFallbackSuccess", rolling[Action::FallbackSuccess].into()),
        ("rollingCountResponsesFromCache", rolling[Outcome::CacheHit].into()),
        ("rollingCountSemaphoreRejected", (rolling[Outcome::SemaphoreFull] + rolling[Outcome::RateLimited]).into()),
        ("rollingCountShortCircuited", rolling[Outcome::CircuitOpen].into()),
        ("rollingCountSuccess", rolling[Outcome::Success].into()),
        ("rollingCountThreadPoolRejected", rolling[Outcome::PoolFull].into()),
        ("rollingCountTimeout", rolling[Outcome::Timeout].into()),
        ("currentConcurrentExecutionCount", command.in_flight.into()),
        ("rollingMaxConcurrentExecutionCount", command.peak_in_flight.into()),
        ("latencyExecute_mean", mean.into()),
        ("latencyExecute", percentiles.clone()),
        ("latencyTotal_mean", mean.into()),
        ("latencyTotal", percentiles),
        ("propertyValue_circuitBreakerRequestVolumeThreshold", number(Setting::BreakerMinCalls)),
        ("propertyValue_circuitBreakerSleepWindowInMilliseconds", number(Setting::BreakerOpenFor)),
        ("propertyValue_circuitBreakerErrorThresholdPercentage", number(Setting::BreakerErrorPercent)),
        ("propertyValue_circuitBreakerForceOpen", (command.circuit == CircuitState::ForcedOpen).into()),
        ("propertyValue_circuitBreakerForceClosed", (command.circuit == CircuitState::ForcedClosed).into()),
        ("propertyValue_circuitBreakerEnabled", flag(Setting::BreakerEnabled)),
        ("propertyValue_executionIsolationStrategy", command.thread_pool().map_or("SEMAPHORE", |_| "THREAD").into()),
        ("propertyValue_executionIsolationThreadTimeoutInMilliseconds", timeout.clone()),
        ("propertyValue_executionTimeoutInMilliseconds", timeout),
        ("propertyValue_executionIsolationThreadInterruptOnTimeout", flag(Setting::ThreadPoolInterrupt)),
        ("propertyValue_executionIsolationThreadPoolKeyOverride", pool_override(command)),
        ("propertyValue_executionIsolationSemaphoreMaxConcurrentRequests", command.limit.unwrap_or(0).into()),
        ("propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests", number(Setting::FallbackLimit)),
        (WINDOW, millis(command.window).into()),
        ("propertyValue_requestCacheEnabled", flag(Setting::RequestCacheEnabled)),
        ("propertyValue_requestLogEnabled", flag(Setting::RequestLogEnabled)),
        ("reportingHosts", 1.into()),
        ("threadPool", escape_name(command.thread_pool().unwrap_or(group))),
    ])
}

fn pool_record(pool: &PoolSnapshot, now: u64) -> StreamRecord {
    let peak = peak_lower_bound(pool.active, &pool.run_time, pool.window).min(pool.peak_threads.max(pool.active));
    StreamRecord(vec![
        ("type", "HystrixThreadPool".into()),
        ("name", escape_name(&pool.name)),
        ("currentTime", now.into()),
        ("currentActiveCount", pool.active.into()),
        ("currentCompletedTaskCount", pool.lifetime.completed.into()),
        ("currentCorePoolSize", pool.max_threads.into()),
        ("currentLargestPoolSize", pool.peak_threads.into()),
        ("currentMaximumPoolSize", pool.max_threads.into()),
        ("currentPoolSize", pool.threads.into()),
        ("currentQueueSize", pool.queued.into()),
        ("currentTaskCount", (pool.lifetime.started + pool.queued).into()),
        ("rollingCountThreadsExecuted", pool.rolling.started.into()),
        ("rollingMaxActiveThreads", peak.into()),
        ("rollingCountCommandRejections", pool.rolling.rejected.into()),
        ("propertyValue_queueSizeRejectionThreshold", pool.max_queued.into()),
        (WINDOW, millis(pool.window).into()),
        ("reportingHosts", 1.into()),
    ])
}

fn collapser_record(command: &CommandSnapshot, now: u64) -> StreamRecord {
    let sizes = &command.batch_sizes;
    StreamRecord(vec![
        ("type", "HystrixCollapser".into()),
        ("name", escape_name(&command.name)),
        ("currentTime", now.into()),
        ("rollingCountRequestsBatched", command.rolling[Action::Collapsed].into()),
        ("rollingCountBatches", sizes.count().into()),
        ("rollingCountResponsesFromCache", command.rolling[Outcome::CacheHit].into()),
        ("batchSize_mean", (sizes.mean().unwrap_or(0.0) as u64).into()),
        ("batchSize", percentiles(&PERCENTILES[1..], |percent| sizes.percentile(percent))),
        ("propertyValue_requestCacheEnabled", flag(command, Setting::RequestCacheEnabled)),
        ("propertyValue_maxRequestsInBatch", number(command, Setting::CollapserMaxBatch)),
        ("propertyValue_timerDelayInMilliseconds", number(command, Setting::CollapserWindow)),
        ("reportingHosts", 1.into()),
    ])
}

/// Escapes a name, because Hystrix's dashboard inserts names into its HTML unescaped. Each byte of an unsafe
/// character becomes `~` and two hex digits, so different names stay different.
fn escape_name(name: &str) -> Json {
    let mut escaped = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_alphanumeric() || " -_./:{}".contains(character) {
            escaped.push(character);
        } else {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                write!(escaped, "~{byte:02X}").expect("a string takes any text");
            }
        }
    }
    escaped.into()
}

/// Estimates the peak of active threads, which a pool does not record. The peak was at least the current number, and
/// at least the mean over the window.
fn peak_lower_bound(now: u64, busy: &Latency, window: Duration) -> u64 {
    now.max(busy.sum().div_duration_f64(window).ceil() as u64)
}

fn percentiles(percents: &[f64], at: impl Fn(f64) -> Option<u64>) -> Json {
    percents.iter().map(|&percent| (percent.to_string(), at(percent).unwrap_or(0))).collect()
}

/// Returns a boolean setting, or false if the command does not have that layer.
fn flag(command: &CommandSnapshot, setting: Setting) -> Json {
    (command.setting(setting) == Some(&Value::Flag(true))).into()
}

/// Returns a count, or a duration in milliseconds. A missing value becomes zero, because Hystrix's dashboard drops a
/// record that has a null.
fn number(command: &CommandSnapshot, setting: Setting) -> Json {
    match command.setting(setting) {
        Some(&Value::Count(count)) => count.into(),
        Some(&Value::Duration(duration)) => millis(duration).into(),
        _ => 0.into(),
    }
}

fn pool_override(command: &CommandSnapshot) -> Json {
    let named = command.settings.iter().find(|in_force| in_force.setting == Setting::ThreadPoolName);
    match named.map(|named| (&named.value, &named.origin)) {
        Some((Value::Name(name), Origin::Override(_) | Origin::Group(_))) => escape_name(name),
        _ => Json::Null,
    }
}

/// Rounds to the nearest millisecond. Latencies are accurate to 2%, so truncating could show 10 ms as 9.
fn millis(duration: Duration) -> u64 {
    (duration.as_secs_f64() * 1e3).round() as u64
}
