//! For every setting, what changing it does to traffic. A reading covers 200 calls in two seconds.

use std::thread;
use std::time::Duration;

use tower_hystrix::settings::Setting;
use tower_hystrix::{Action, Outcome};

use super::load::{Behaviour, Case, Measure, Traffic};
use super::stacks;

const QUICK: Behaviour = |_| (0, true);
/// Ten of these run at once.
const SLOW: Behaviour = |_| (95, true);
const DOWN: Behaviour = |_| (0, false);
const TWO_IN_FIVE_FAIL: Behaviour = |attempt| (0, attempt.number % 5 >= 2);

const ATTEMPTS: Measure = |reading| reading.tally.attempts;
const FINISHED: Measure = |reading| reading.tally.finished;
const PEAK: Measure = |reading| reading.tally.peak;
const LONGEST_WAIT: Measure = |reading| *reading.tally.waits.iter().max().unwrap();
const SHORTEST_WAIT: Measure = |reading| *reading.tally.waits.iter().min().unwrap();
const TIMEOUTS: Measure = |reading| reading.outcomes(Outcome::Timeout);
const SHORT_CIRCUITS: Measure = |reading| reading.outcomes(Outcome::CircuitOpen);
const RETRIES: Measure = |reading| reading.actions(Action::Retried);
const HEDGES: Measure = |reading| reading.actions(Action::Hedged);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn command() -> Vec<Case> {
    let quick = Traffic::new(stacks::SEMAPHORE, QUICK);
    let full = quick.against(SLOW).given(Setting::SemaphoreLimit, 1);
    let left = quick.against(SLOW).leaving_after(ms(50));
    vec![
        quick.case(Setting::MetricsWindow, ms(500), |reading| reading.end.rolling.calls(), [90..=100, 45..=50]),
        full.case(Setting::HealthCountRejections, true, |reading| reading.end.health.errors, [0..=0, 80..=90]),
        left.case(Setting::HealthAbandonedAfter, ms(40), TIMEOUTS, [0..=0, 200..=200]),
        quick.case(Setting::RequestLogEnabled, false, |reading| reading.tally.logged, [200..=200, 0..=0]),
    ]
}

fn breaker() -> Vec<Case> {
    let down = Traffic::new(stacks::BREAKER, DOWN).given(Setting::BreakerOpenFor, ms(500));
    let flaky = down.against(TWO_IN_FIVE_FAIL);
    let strict = flaky.given(Setting::BreakerErrorPercent, 30);
    let lagging = down.against(|attempt| (if attempt.number % 5 < 2 { 30 } else { 0 }, true));
    let hung = down.against(|attempt| (if attempt.number < 20 { 0 } else { 60_000 }, false));
    let brief_outages = down.against(|attempt| (0, attempt.call % 100 >= 30)).given(Setting::MetricsWindow, ms(100));
    let opens = || [0..=0, 100..=200];
    vec![
        down.case(Setting::BreakerEnabled, false, ATTEMPTS, [4..=4, 200..=200]),
        down.against(QUICK).case(Setting::BreakerForceOpen, true, ATTEMPTS, [200..=200, 0..=0]),
        down.case(Setting::BreakerForceClosed, true, ATTEMPTS, [4..=4, 200..=200]),
        down.case(Setting::BreakerObserveOnly, true, ATTEMPTS, [4..=4, 200..=200]),
        strict.given(Setting::BreakerMinCalls, 500).case(Setting::BreakerMinCalls, 10, SHORT_CIRCUITS, opens()),
        flaky.case(Setting::BreakerErrorPercent, 30, SHORT_CIRCUITS, opens()),
        strict.given(Setting::MetricsWindow, ms(100)).case(Setting::BreakerCountWindow, 20, SHORT_CIRCUITS, opens()),
        brief_outages.case(Setting::BreakerLowTraffic, false, SHORT_CIRCUITS, [80..=120, 0..=0]),
        flaky.case(Setting::BreakerConsecutiveFailures, 2, SHORT_CIRCUITS, opens()),
        down.against(SLOW).case(Setting::BreakerSlowCall, ms(50), SHORT_CIRCUITS, opens()),
        lagging.given(Setting::BreakerSlowCall, ms(20)).case(Setting::BreakerSlowPercent, 30, SHORT_CIRCUITS, opens()),
        down.case(Setting::BreakerOpenFor, ms(100), ATTEMPTS, [4..=4, 20..=20]),
        down.given(Setting::BreakerOpenFor, ms(50)).case(
            Setting::BreakerMaxOpenFor,
            ms(1_000),
            ATTEMPTS,
            [40..=40, 2..=4],
        ),
        hung.leaving_after(ms(495)).case(Setting::BreakerProbes, 3, ATTEMPTS, [4..=4, 12..=12]),
        hung.given(Setting::BreakerProbeLease, ms(500)).case(
            Setting::BreakerProbeLease,
            ms(100),
            ATTEMPTS,
            [4..=4, 20..=20],
        ),
    ]
}

fn concurrency_limits() -> Vec<Case> {
    let fixed = Traffic::new(stacks::SEMAPHORE, SLOW).given(Setting::SemaphoreLimit, 4);
    let queued = fixed.given(Setting::SemaphoreQueue, 1_000).given(Setting::SemaphoreMaxWait, ms(500));
    let adaptive = Traffic::new(stacks::ADAPTIVE, SLOW).given(Setting::AdaptiveMaxLimit, 4);
    // Failures tell the adaptive limit nothing, so it stays where it starts.
    let unmeasured = Traffic::new(stacks::ADAPTIVE, |_| (95, false)).given(Setting::AdaptiveInitialLimit, 4);
    let crowded = Traffic::new(stacks::ADAPTIVE, |attempt| (12 * attempt.running.max(4), true))
        .given(Setting::AdaptiveInitialLimit, 4);
    let [low, background] = [stacks::LOW, stacks::BACKGROUND].map(|stack| Traffic::new(stack, |_| (195, true)));
    vec![
        fixed.case(Setting::SemaphoreEnabled, false, PEAK, [4..=4, 10..=10]),
        fixed.case(Setting::SemaphoreLimit, 2, PEAK, [4..=4, 2..=2]),
        fixed.case(Setting::SemaphoreQueue, 20, |reading| reading.end.waiting, [0..=0, 17..=20]),
        queued.case(Setting::SemaphoreMaxWait, ms(200), LONGEST_WAIT, [500..=595, 200..=295]),
        adaptive.case(Setting::AdaptiveEnabled, false, PEAK, [4..=4, 10..=10]),
        adaptive.case(Setting::AdaptiveMaxLimit, 2, PEAK, [4..=4, 2..=2]),
        unmeasured.case(Setting::AdaptiveInitialLimit, 7, PEAK, [4..=4, 7..=7]),
        unmeasured.case(Setting::AdaptiveMinLimit, 7, PEAK, [4..=4, 7..=7]),
        crowded.case(Setting::AdaptiveTolerancePercent, 300, PEAK, [4..=9, 12..=40]),
        low.case(Setting::PriorityEnabled, false, PEAK, [8..=8, 10..=10]),
        low.case(Setting::PriorityLowPercent, 60, PEAK, [8..=8, 6..=6]),
        background.case(Setting::PriorityBackgroundPercent, 20, PEAK, [5..=5, 2..=2]),
    ]
}

fn rate_limit() -> Vec<Case> {
    let limited = Traffic::new(stacks::RATE_LIMIT, QUICK).given(Setting::RateLimitCalls, 20);
    vec![
        limited.case(Setting::RateLimitEnabled, false, ATTEMPTS, [40..=40, 200..=200]),
        limited.case(Setting::RateLimitCalls, 50, ATTEMPTS, [40..=40, 100..=100]),
        limited.case(Setting::RateLimitPeriod, ms(500), ATTEMPTS, [40..=40, 80..=80]),
        limited.in_bunches_of(50).case(Setting::RateLimitBurst, 3, ATTEMPTS, [40..=40, 12..=12]),
        limited.case(Setting::RateLimitMaxWait, ms(1_000), LONGEST_WAIT, [0..=0, 900..=1_000]),
        Traffic::new(stacks::RATE_LIMIT_PER_KEY, QUICK).given(Setting::RateLimitPeriod, ms(200)).case(
            Setting::RateLimitMaxKeys,
            4,
            ATTEMPTS,
            [200..=200, 40..=40],
        ),
    ]
}

fn further_attempts() -> Vec<Case> {
    let budgeted = Traffic::new(stacks::RETRY, DOWN).given(Setting::RetryJitter, false);
    let outages = budgeted.against(|attempt| (0, !(100..120).contains(&(attempt.call % 200))));
    let free = |stack, behaviour| Traffic::new(stack, behaviour).given(Setting::BudgetEnabled, false);
    let [retry, http_retry] =
        [stacks::RETRY, stacks::HTTP_RETRY].map(|stack| free(stack, DOWN).given(Setting::RetryJitter, false));
    let [hedge, http_hedge] =
        [stacks::HEDGE, stacks::HTTP_HEDGE].map(|stack| free(stack, SLOW).given(Setting::HedgeDelay, ms(20)));
    let spread = free(stacks::HEDGE, |attempt| (1 + attempt.call * 37 % 100, true));
    vec![
        retry.case(Setting::RetryEnabled, false, ATTEMPTS, [600..=600, 200..=200]),
        retry.case(Setting::RetryMaxAttempts, 2, ATTEMPTS, [600..=600, 400..=400]),
        retry.case(Setting::RetryBackoff, ms(10), LONGEST_WAIT, [150..=150, 30..=30]),
        retry.case(Setting::RetryMaxBackoff, ms(60), LONGEST_WAIT, [150..=150, 110..=110]),
        retry.case(Setting::RetryJitter, true, SHORTEST_WAIT, [150..=150, 75..=130]),
        http_retry.case(Setting::RetryMaxBody, stacks::BODY - 1, RETRIES, [400..=400, 0..=0]),
        hedge.case(Setting::HedgeEnabled, false, HEDGES, [200..=200, 0..=0]),
        hedge.case(Setting::HedgeDelay, ms(100), HEDGES, [200..=200, 0..=0]),
        spread.case(Setting::HedgePercentile, 50, HEDGES, [0..=20, 80..=120]),
        http_hedge.case(Setting::HedgeMaxBody, stacks::BODY - 1, HEDGES, [200..=200, 0..=0]),
        budgeted.case(Setting::BudgetEnabled, false, RETRIES, [29..=31, 400..=400]),
        budgeted.case(Setting::BudgetPercent, 50, RETRIES, [29..=31, 99..=101]),
        outages.case(Setting::BudgetReserve, 2, RETRIES, [10..=16, 2..=8]),
    ]
}

fn timeout_and_fallback() -> Vec<Case> {
    let timeout = Traffic::new(stacks::TIMEOUT, SLOW).given(Setting::TimeoutDuration, ms(50));
    let download = Traffic::new(stacks::DOWNLOAD, SLOW);
    let fallback = Traffic::new(stacks::FALLBACK, DOWN);
    let answered: Measure = |reading| reading.actions(Action::FallbackSuccess);
    vec![
        timeout.case(Setting::TimeoutEnabled, false, TIMEOUTS, [200..=200, 0..=0]),
        timeout.case(Setting::TimeoutDuration, ms(20), LONGEST_WAIT, [50..=50, 20..=20]),
        download.given(Setting::SemaphoreLimit, 1).case(Setting::SemaphoreMaxStreams, 4, PEAK, [28..=29, 4..=4]),
        download.case(Setting::TimeoutBodyIdle, ms(50), LONGEST_WAIT, [285..=285, 50..=50]),
        download.case(Setting::TimeoutBodyTotal, ms(150), LONGEST_WAIT, [285..=285, 150..=150]),
        Traffic::new(stacks::GRPC_DEADLINE, QUICK).case(Setting::DeadlineSend, true, ATTEMPTS, [0..=0, 200..=200]),
        fallback.case(Setting::FallbackEnabled, false, answered, [200..=200, 0..=0]),
        fallback.case(Setting::FallbackLimit, 2, answered, [200..=200, 40..=40]),
    ]
}

fn caches_and_collapser() -> Vec<Case> {
    let [request, http_request, shared, http_shared] =
        [stacks::REQUEST_CACHE, stacks::HTTP_REQUEST_CACHE, stacks::CACHE, stacks::HTTP_CACHE]
            .map(|stack| Traffic::new(stack, QUICK).given(Setting::CacheTtl, ms(995)));
    let flaky = shared.given(Setting::CacheTtl, ms(50)).against(|attempt| (0, attempt.call % 20 < 10));
    let stale: Measure = |reading| reading.actions(Action::StaleServed);
    let collapser = Traffic::new(stacks::COLLAPSER, QUICK).given(Setting::CollapserWindow, ms(100));
    vec![
        request.case(Setting::RequestCacheEnabled, false, ATTEMPTS, [600..=600, 1_200..=1_200]),
        request.against(DOWN).case(Setting::RequestCacheKeepFailures, true, ATTEMPTS, [1_200..=1_200, 600..=600]),
        request.case(Setting::RequestCacheCapacity, 1, ATTEMPTS, [600..=600, 1_000..=1_200]),
        http_request.case(Setting::RequestCacheMaxBody, stacks::BODY - 1, ATTEMPTS, [200..=200, 400..=400]),
        shared.case(Setting::CacheEnabled, false, ATTEMPTS, [20..=20, 200..=200]),
        shared.case(Setting::CacheTtl, ms(195), ATTEMPTS, [20..=20, 100..=100]),
        flaky.case(Setting::CacheStaleOnError, ms(500), stale, [0..=0, 100..=100]),
        shared.given(Setting::CacheCapacity, 1).case(Setting::CacheCapacity, 100, ATTEMPTS, [180..=200, 20..=20]),
        http_shared.case(Setting::CacheMaxBytes, stacks::BODY, ATTEMPTS, [2..=2, 200..=200]),
        http_shared.case(Setting::CacheMaxBody, stacks::BODY - 1, ATTEMPTS, [2..=2, 200..=200]),
        collapser.case(Setting::CollapserEnabled, false, ATTEMPTS, [18..=20, 200..=200]),
        collapser.case(Setting::CollapserWindow, ms(50), ATTEMPTS, [18..=20, 33..=40]),
        collapser.case(Setting::CollapserMaxBatch, 2, ATTEMPTS, [18..=20, 100..=100]),
    ]
}

fn thread_pool() -> Vec<Case> {
    let pool = Traffic::new(stacks::POOL, SLOW).given(Setting::PoolThreads, 4);
    let roomy = pool.given(Setting::PoolThreads, 20);
    let both = Traffic::new(stacks::SEMAPHORE_AND_POOL, SLOW).given(Setting::PoolThreads, 4);
    vec![
        pool.case(Setting::ThreadPoolEnabled, false, PEAK, [4..=4, 10..=10]),
        pool.case(Setting::ThreadPoolName, "spare", PEAK, [4..=4, 8..=8]),
        roomy.given(Setting::TimeoutDuration, ms(50)).case(
            Setting::ThreadPoolInterrupt,
            false,
            FINISHED,
            [0..=0, 200..=200],
        ),
        roomy.leaving_after(ms(50)).case(Setting::ThreadPoolInterruptOnCancel, false, FINISHED, [0..=0, 200..=200]),
        both.given(Setting::SemaphoreLimit, 2).case(Setting::IsolationUsePool, true, PEAK, [2..=2, 4..=4]),
        both.given(Setting::SemaphoreLimit, 6).case(Setting::IsolationUsePool, false, PEAK, [4..=4, 6..=6]),
        pool.case(Setting::PoolThreads, 7, PEAK, [4..=4, 7..=7]),
        pool.case(Setting::PoolQueue, 4, LONGEST_WAIT, [95..=95, 170..=190]),
    ]
}

fn keyed() -> Vec<Case> {
    let keyed = Traffic::new(stacks::KEYED, QUICK).given(Setting::KeyedIdle, ms(200));
    let keys: Measure = |reading| reading.commands - 1;
    vec![
        keyed.case(Setting::KeyedMaxKeys, 5, keys, [20..=26, 1..=5]),
        keyed.case(Setting::KeyedIdle, ms(400), keys, [20..=26, 40..=51]),
    ]
}

fn faults() -> Vec<Case> {
    let calm = Traffic::new(stacks::FAULT, QUICK).given(Setting::FaultDelay, ms(30));
    vec![
        calm.given(Setting::FaultErrorPercent, 100).case(Setting::FaultEnabled, false, ATTEMPTS, [0..=0, 200..=200]),
        calm.case(Setting::FaultErrorPercent, 100, ATTEMPTS, [200..=200, 0..=0]),
        calm.case(Setting::FaultDelayPercent, 100, SHORTEST_WAIT, [0..=0, 30..=30]),
        calm.given(Setting::FaultDelayPercent, 100).case(
            Setting::FaultDelay,
            ms(70),
            SHORTEST_WAIT,
            [30..=30, 70..=70],
        ),
    ]
}

const GROUPS: [fn() -> Vec<Case>; 10] = [
    command,
    breaker,
    concurrency_limits,
    rate_limit,
    further_attempts,
    timeout_and_fallback,
    caches_and_collapser,
    thread_pool,
    keyed,
    faults,
];

#[test]
fn each_setting_takes_hold_under_load_and_lets_go_when_removed() {
    let running = GROUPS.map(|group| thread::spawn(move || group().iter().filter_map(Case::fault).collect::<Vec<_>>()));
    let faults = running.map(|group| group.join().unwrap()).concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_setting_has_a_case() {
    let tested: Vec<_> = GROUPS.iter().flat_map(|group| group()).map(|case| case.setting).collect();
    let untested: Vec<_> = Setting::ALL.iter().filter(|setting| !tested.contains(setting)).collect();
    // Threads idle in real time, so that one is tested in `state`.
    assert_eq!(untested, [&Setting::PoolKeepAlive]);
}
