//! What holds of every stack, whatever happens to it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tokio::time::{advance, sleep, timeout};
use tower::Service;
use tower_hystrix::settings::{Setting, Value};
use tower_hystrix::testing::assert_idle;
use tower_hystrix::{CircuitState, Registry, RequestContext};

use super::{config, endings, on_paused_time, settle, stacks_of};
use crate::support::stack::{Answer, Ending, Kind, Request, Stack};

const LIMIT: usize = 3;
const HOUR: Duration = Duration::from_hours(1);
const SABOTAGE: &str = "a callback was told to panic";

thread_local!(static FUSE: Cell<Option<u32>> = const { Cell::new(None) });

fn meddle(callback: &str) {
    let fuse = FUSE.get();
    FUSE.set(fuse.and_then(|left| left.checked_sub(1)));
    if fuse == Some(0) && !std::thread::panicking() {
        println!("`{callback}` panics");
        resume_unwind(Box::new(SABOTAGE));
    }
}

#[derive(Clone, Debug)]
enum Step {
    Call {
        key: Option<u32>,
        ending: Ending,
        millis: u64,
    },
    Drop(Index),
    /// Tasks run until they wait. Without this, the next step comes before they have.
    Settle,
    Sleep(u64),
    Jump(u64),
    Set(Setting, Value),
    /// The callback of the user that runs after this many others panics, whichever it is.
    Sabotage(u32),
    Trip,
    NewRequest,
}

fn settings() -> impl Strategy<Value = (Setting, Value)> {
    use Setting::*;
    let sizes = [
        SemaphoreLimit,
        SemaphoreQueue,
        PoolThreads,
        PoolQueue,
        AdaptiveMaxLimit,
        FallbackLimit,
        CacheCapacity,
        RetryMaxAttempts,
        BreakerProbes,
        BreakerMinCalls,
        BreakerConsecutiveFailures,
        RateLimitCalls,
    ];
    let spans = [
        TimeoutDuration,
        SemaphoreMaxWait,
        BreakerOpenFor,
        BreakerMaxOpenFor,
        BreakerProbeLease,
        BreakerSlowCall,
        MetricsWindow,
        CacheTtl,
        CacheStaleOnError,
        RetryBackoff,
        HedgeDelay,
        HealthAbandonedAfter,
        FaultDelay,
    ];
    let switches = [
        TimeoutEnabled,
        FallbackEnabled,
        CacheEnabled,
        RequestCacheKeepFailures,
        ThreadPoolInterrupt,
        BreakerEnabled,
        BreakerObserveOnly,
        BudgetEnabled,
        HealthCountRejections,
    ];
    prop_oneof![
        (select(sizes.to_vec()), (1..=LIMIT).prop_map(Value::from)),
        (select(spans.to_vec()), (1..150_u64).prop_map(|millis| Duration::from_millis(millis).into())),
        (select(switches.to_vec()), any::<bool>().prop_map(Value::from)),
        (select(vec![FaultErrorPercent, FaultDelayPercent]), (0..=100_usize).prop_map(Value::from)),
    ]
}

fn steps() -> impl Strategy<Value = Step> {
    let millis = prop_oneof![2 => Just(0), 6 => 1..150_u64, 1 => Just(60_000)];
    prop_oneof![
        12 => (prop::option::of(0..3_u32), endings(), millis)
            .prop_map(|(key, ending, millis)| Step::Call { key, ending, millis }),
        3 => any::<Index>().prop_map(Step::Drop),
        4 => Just(Step::Settle),
        4 => (1..100_u64).prop_map(Step::Sleep),
        1 => prop_oneof![1..100_u64, 1_000..20_000_u64].prop_map(Step::Jump),
        4 => settings().prop_map(|(setting, value)| Step::Set(setting, value)),
        3 => (0..40_u32).prop_map(Step::Sabotage),
        1 => prop_oneof![Just(Step::Trip), Just(Step::NewRequest)],
    ]
}

/// Returns how many calls were made, once all have ended.
async fn play(stack: &Stack, history: Vec<Step>) -> u64 {
    let (mut context, mut callers) = (RequestContext::new(), Vec::new());
    for step in history {
        match step {
            Step::Call { key, ending, millis } => {
                let request = Request::new(key, ending).after(Duration::from_millis(millis));
                let call =
                    catch_unwind(AssertUnwindSafe(|| context.sync_scope(|| stack.service.clone().call(request))));
                let call = async { call.unwrap_or_else(|panic| resume_unwind(panic)).await };
                callers.push((key, tokio::spawn(context.scope(call))));
            }
            Step::Drop(_) if callers.is_empty() => {}
            Step::Drop(which) => callers[callers.len() - 1 - which.index(callers.len().min(4))].1.abort(),
            Step::Settle => settle().await,
            Step::Sleep(millis) => sleep(Duration::from_millis(millis)).await,
            Step::Jump(millis) => advance(Duration::from_millis(millis)).await,
            Step::Set(setting, value) => stack.set(setting, value),
            Step::Sabotage(after) => FUSE.set(Some(after)),
            Step::Trip => stack.command.circuit().trip(),
            Step::NewRequest => context = RequestContext::new(),
        }
    }
    let calls = callers.len() as u64;
    for (key, caller) in callers {
        match timeout(10 * HOUR, caller).await.expect("a call never ends") {
            Ok(Ok(Answer::Real(answered))) => assert_eq!(answered, key),
            Err(error) if error.is_panic() => {
                assert!(matches!(error.into_panic().downcast_ref(), Some(&(SABOTAGE | "the mock was told to panic"))));
            }
            _ => {}
        }
    }
    sleep(HOUR).await;
    FUSE.set(None);
    calls
}

/// Nothing that the history left behind may turn one healthy call away, or keep the circuit from closing.
async fn assert_recovery(stack: &Stack) {
    stack.set(Setting::FaultEnabled, false);
    if stack.command.circuit().state() == CircuitState::Closed {
        // A breaker that no call has reached under the present terms may yet open on errors that it has not judged.
        let _ = stack.call(Request::new(None, Ending::Answer)).await;
        sleep(HOUR).await;
    }
    for _ in 0..LIMIT {
        assert_eq!(stack.call(Request::new(None, Ending::Answer)).await.unwrap(), Answer::Real(None));
        sleep(Duration::from_secs(1)).await;
    }
    if stack.kinds.contains(&Kind::Breaker) {
        assert_eq!(stack.command.circuit().state(), CircuitState::Closed);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_stack_counts_each_call_keeps_its_limits_loses_no_permit_and_recovers(
        kinds in stacks_of(&Kind::ALL),
        initial in prop::collection::vec(settings(), 0..12),
        history in prop::collection::vec(steps(), 1..80),
    ) {
        on_paused_time(async {
            let registry = Registry::new();
            let stack = Stack::new(&registry, "db", &registry.thread_pool("db").inline().build().unwrap(), &kinds, meddle);
            FUSE.set(None);
            for setting in [Setting::SemaphoreLimit, Setting::PoolThreads, Setting::AdaptiveMaxLimit] {
                stack.set(setting, LIMIT);
            }
            stack.set(Setting::BreakerMinCalls, 5);
            stack.set(Setting::HedgeDelay, Duration::from_millis(50));
            for (setting, value) in initial {
                stack.set(setting, value);
            }

            stack.assert_balance(play(&stack, history).await);
            assert_idle(&stack.command);
            let pool = stack.pool.snapshot();
            assert_eq!((stack.mock.in_flight(), pool.active, pool.lifetime.started), (0, 0, pool.lifetime.completed));
            if stack.is_bounded_by(&[Kind::Semaphore, Kind::Adaptive, Kind::Pool]) {
                assert!(stack.mock.peak() <= LIMIT, "{} calls at once", stack.mock.peak());
            }
            assert_recovery(&stack).await;
        });
    }
}
