//! Every order of every subset of the six layers, through every way that a call can end.

use std::collections::HashSet;
use std::io::{self, ErrorKind::NotFound};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep};
use tower::util::{BoxCloneSyncService, MapErr};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::testing::{Gate, Mock, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    Action, CircuitBreakerLayer, CircuitState, Command, Error, ErrorKind, FallbackLayer, Outcome, Registry,
    RequestCacheLayer, RequestContext, SemaphoreLayer, StandardLayer, ThreadPool, ThreadPoolLayer, TimeoutLayer,
    Verdict,
};

use self::Part::{Breaker, Cache, Fallback, Pool, Semaphore, Timeout};

const TIMEOUT: Duration = Duration::from_millis(100);
const REAL: &str = "real";
const STAND_IN: &str = "stand-in";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Cache,
    Fallback,
    Breaker,
    Semaphore,
    Timeout,
    Pool,
}

const STANDARD: [Part; 6] = [Cache, Fallback, Breaker, Semaphore, Timeout, Pool];

type Backend = Mock<u32, &'static str, io::Error>;
type Stack = BoxCloneSyncService<u32, &'static str, Error>;

/// Outermost first.
fn orders() -> Vec<Vec<Part>> {
    let mut orders = vec![Vec::<Part>::new()];
    let mut next = 0;
    while let Some(order) = orders.get(next).cloned() {
        orders.extend(STANDARD.iter().filter(|part| !order.contains(part)).map(|&part| [&order[..], &[part]].concat()));
        next += 1;
    }
    orders.split_off(1)
}

/// What the layers of one stack are made from.
struct Parts {
    command: Command,
    pool: ThreadPool,
    limit: usize,
}

macro_rules! layer {
    ($parts:expr, Cache) => {
        RequestCacheLayer::new(&$parts.command, |id: &u32| Some(*id))
    };
    ($parts:expr, Fallback) => {
        FallbackLayer::value(&$parts.command, STAND_IN)
    };
    ($parts:expr, Breaker) => {
        CircuitBreakerLayer::new(&$parts.command).min_calls(3)
    };
    ($parts:expr, Semaphore) => {
        SemaphoreLayer::new(&$parts.command, $parts.limit)
    };
    ($parts:expr, Timeout) => {
        TimeoutLayer::new(&$parts.command, TIMEOUT)
    };
    ($parts:expr, Pool) => {
        ThreadPoolLayer::new(&$parts.command, &$parts.pool)
    };
}

/// A stack of one static type, as users build them.
macro_rules! unerased {
    ($($part:ident),*) => {
        (vec![$($part),*], |_, parts, backend| Stack::new(($(layer!(parts, $part)),*).layer(backend)))
    };
}

/// Pushes each order that starts with the first list, and goes on with a layer of the third and then all the others.
macro_rules! permute {
    ($stacks:ident, [$($chosen:ident)*], [], []) => { $stacks.push(unerased!($($chosen),*)) };
    ($stacks:ident, $chosen:tt, $skipped:tt, []) => {};
    ($stacks:ident, [$($chosen:ident)*], [$($skipped:ident)*], [$next:ident $($rest:ident)*]) => {
        permute!($stacks, [$($chosen)* $next], [], [$($skipped)* $($rest)*]);
        permute!($stacks, [$($chosen)*], [$($skipped)* $next], [$($rest)*]);
    };
}

type Build = fn(&[Part], &Parts, Backend) -> Stack;

fn erased(order: &[Part], parts: &Parts, backend: Backend) -> Stack {
    fn wrap<S>(part: Part, parts: &Parts, inner: S) -> Stack
    where
        S: Service<u32, Response = &'static str, Future: Send + 'static> + Clone + Send + Sync + 'static,
        S::Error: Into<tower::BoxError> + Send + 'static,
    {
        match part {
            Cache => Stack::new(layer!(parts, Cache).layer(inner)),
            Fallback => Stack::new(layer!(parts, Fallback).layer(inner)),
            Breaker => Stack::new(layer!(parts, Breaker).layer(inner)),
            Semaphore => Stack::new(layer!(parts, Semaphore).layer(inner)),
            Timeout => Stack::new(layer!(parts, Timeout).layer(inner)),
            Pool => Stack::new(layer!(parts, Pool).layer(inner)),
        }
    }
    let (innermost, others) = order.split_last().expect("a layer");
    others.iter().rfold(wrap(*innermost, parts, backend), |inner, part| wrap(*part, parts, inner))
}

/// Every order of the four usual layers, and orders of all six with each layer in each place and right around each other.
fn unboxed() -> Vec<(Vec<Part>, Build)> {
    let mut stacks: Vec<(_, Build)> = vec![
        unerased!(Cache, Fallback, Breaker, Semaphore, Timeout, Pool),
        unerased!(Fallback, Semaphore, Cache, Pool, Breaker, Timeout),
        unerased!(Semaphore, Pool, Fallback, Timeout, Cache, Breaker),
        unerased!(Pool, Timeout, Semaphore, Breaker, Fallback, Cache),
        unerased!(Timeout, Breaker, Pool, Cache, Semaphore, Fallback),
        unerased!(Breaker, Cache, Timeout, Fallback, Pool, Semaphore),
    ];
    permute!(stacks, [], [], [Fallback Breaker Semaphore Timeout]);
    stacks
}

fn stacks() -> Vec<(Vec<Part>, Build)> {
    let mixed: [(_, Build); 2] = [
        (STANDARD.to_vec(), |_, parts, backend| {
            let layer = StandardLayer::new(&parts.command, parts.limit, TIMEOUT)
                .request_cache(|id: &u32| Some(*id))
                .fallback(|_| async { Ok(STAND_IN) })
                .breaker(|breaker| breaker.min_calls(3))
                .thread_pool(&parts.pool);
            Stack::new(layer.layer(backend))
        }),
        (vec![Fallback, Breaker, Timeout], |_, parts, backend| {
            let boxed = MapErr::new(erased(&[Breaker, Timeout], parts, backend), tower::BoxError::from);
            Stack::new(layer!(parts, Fallback).layer(boxed))
        }),
    ];
    orders().into_iter().map(|order| (order, erased as Build)).chain(unboxed()).chain(mixed).collect()
}

/// One stack, on a command of its own.
struct Rig {
    order: Vec<Part>,
    parts: Parts,
    backend: Backend,
    stack: Stack,
}

impl Rig {
    fn call(&self, id: u32) -> impl Future<Output = Result<&'static str, Error>> + Unpin + use<> {
        self.stack.clone().oneshot(id)
    }

    fn has(&self, part: Part) -> bool {
        self.order.contains(&part)
    }

    /// Whether the fallback is there to see what `part` does, or with `None`, what the service does.
    fn falls_back_on(&self, part: Option<Part>) -> bool {
        self.order.iter().take_while(|known| Some(**known) != part).any(|known| *known == Fallback)
    }

    #[track_caller]
    fn assert_unanswered(&self, result: Result<&str, Error>, kind: ErrorKind, by: Option<Part>) {
        let expected = if self.falls_back_on(by) { Ok(STAND_IN) } else { Err(kind) };
        assert_eq!(result.map_err(|error| error.kind()), expected);
    }

    #[track_caller]
    fn assert_counted(&self, outcomes: &[(Outcome, u64)], fallbacks: impl Into<u64>) {
        assert_counts(&self.parts.command, outcomes);
        assert_actions(&self.parts.command, &[(Action::FallbackSuccess, fallbacks.into())]);
    }
}

/// Lets the pool's jobs run as far as they can.
async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

/// Runs a scenario on each stack that has the part it `needs`, and checks that nothing is left behind.
async fn in_any_order(needs: Option<Part>, scenario: impl AsyncFn(&Rig)) {
    for (order, build) in stacks().into_iter().filter(|(order, _)| needs.is_none_or(|part| order.contains(&part))) {
        let registry = Registry::new();
        let command = registry.command("backend").classify_errors(|error: &io::Error| match error.kind() {
            NotFound => Verdict::BadRequest,
            _ => Verdict::Failure,
        });
        let room = |part| if needs == Some(part) { 1 } else { 2 };
        let pool = registry.thread_pool("pool").threads(room(Pool)).inline().build().unwrap();
        let parts = Parts { command, pool, limit: room(Semaphore) };
        let backend = Backend::with_error_type(|_| Reply::ok(REAL));
        let rig = Rig { stack: build(&order, &parts, backend.clone()), order, parts, backend };

        let run = RequestContext::new().scope(async {
            scenario(&rig).await;
            settle().await;
            assert_idle(&rig.parts.command);
            let pool = rig.parts.pool.snapshot();
            assert_eq!((pool.active, pool.queued, pool.abandoned, rig.backend.in_flight()), (0, 0, 0, 0));
        });
        assert!(AssertUnwindSafe(run).catch_unwind().await.is_ok(), "in the order {:?}", rig.order);
    }
}

fn failure() -> Reply<&'static str, io::Error> {
    Reply::err(io::Error::other("down"))
}

#[test]
fn there_are_720_whole_orders_and_1956_with_the_subsets() {
    assert_eq!(orders().iter().filter(|order| order.len() == 6).count(), 720);
    assert_eq!(orders().len(), 1956);
}

#[test]
fn unboxed_stacks_have_all_24_orders_of_four_layers_and_all_30_pairs_of_neighbours() {
    let orders: Vec<_> = unboxed().into_iter().map(|(order, _)| order).collect();
    let pairs: HashSet<_> = orders.iter().flat_map(|order| order.windows(2)).collect();
    let of_four: HashSet<_> = orders.iter().filter(|order| order.len() == 4).collect();
    assert_eq!((of_four.len(), pairs.len()), (24, 30));
}

#[tokio::test(start_paused = true)]
async fn success_counts_once_with_its_latency() {
    in_any_order(None, async |rig| {
        rig.backend.script([Reply::ok(REAL).after(TIMEOUT / 2)]);
        assert_eq!(rig.call(1).await.unwrap(), REAL);
        assert_eq!(rig.call(2).await.unwrap(), REAL);
        rig.assert_counted(&[(Outcome::Success, 2)], 0_u64);
        let latency = rig.parts.command.snapshot().latency;
        assert_eq!((latency.count(), latency.sum()), (2, TIMEOUT / 2));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn failure_counts_once_and_keeps_its_source() {
    in_any_order(None, async |rig| {
        rig.backend.script([failure()]);
        let result = rig.call(1).await;
        assert!(result.as_ref().err().is_none_or(|error| error.downcast_ref::<io::Error>().is_some()));
        rig.assert_unanswered(result, ErrorKind::Failure, None);
        rig.assert_counted(&[(Outcome::Failure, 1)], rig.has(Fallback));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn bad_request_reaches_the_caller_and_spares_health() {
    in_any_order(None, async |rig| {
        rig.backend.script([Reply::err(NotFound.into())]);
        assert_eq!(rig.call(1).await.unwrap_err().kind(), ErrorKind::BadRequest);
        rig.assert_counted(&[(Outcome::BadRequest, 1)], 0_u64);
        assert_eq!(rig.parts.command.snapshot().health.calls, 0);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn timeout_is_punctual_and_counts_once() {
    in_any_order(Some(Timeout), async |rig| {
        rig.backend.script([Reply::hang()]);
        let start = Instant::now();
        rig.assert_unanswered(rig.call(1).await, ErrorKind::Timeout, Some(Timeout));
        assert_eq!(start.elapsed(), TIMEOUT);
        settle().await;
        rig.assert_counted(&[(Outcome::Timeout, 1)], rig.falls_back_on(Some(Timeout)));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn service_that_is_never_ready_times_out_and_then_recovers() {
    in_any_order(Some(Timeout), async |rig| {
        rig.backend.set_ready(false);
        let mut stack = rig.stack.clone();
        let ready = stack.ready().now_or_never().expect("always ready").unwrap();
        rig.assert_unanswered(ready.call(1).await, ErrorKind::Timeout, Some(Timeout));
        settle().await;
        rig.backend.set_ready(true);
        assert_eq!(stack.ready().await.unwrap().call(2).await.unwrap(), REAL);
        rig.assert_counted(&[(Outcome::Timeout, 1), (Outcome::Success, 1)], rig.falls_back_on(Some(Timeout)));
    })
    .await;
}

async fn second_call_is_rejected(rig: &Rig, by: Part, kind: ErrorKind) {
    let gate = Gate::new();
    rig.backend.script([Reply::ok(REAL).behind(&gate)]);
    let mut first = rig.call(1);
    assert!(futures::poll!(&mut first).is_pending());
    rig.backend.until_called(1).await;
    assert_eq!(rig.parts.command.snapshot().in_flight, 1);

    rig.assert_unanswered(rig.call(2).await, kind, Some(by));
    gate.open();
    assert_eq!(first.await.unwrap(), REAL);
    assert_eq!(rig.call(3).await.unwrap(), REAL);
    rig.assert_counted(&[(Outcome::Success, 2), (kind.into(), 1)], rig.falls_back_on(Some(by)));
    assert_eq!(rig.backend.requests(), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn full_semaphore_rejects_once() {
    let scenario = async |rig: &Rig| second_call_is_rejected(rig, Semaphore, ErrorKind::SemaphoreFull).await;
    in_any_order(Some(Semaphore), scenario).await;
}

#[tokio::test(start_paused = true)]
async fn full_pool_rejects_once() {
    in_any_order(Some(Pool), async |rig| second_call_is_rejected(rig, Pool, ErrorKind::PoolFull).await).await;
}

#[tokio::test(start_paused = true)]
async fn circuit_opens_on_failures_skips_readiness_and_closes_on_a_probe() {
    in_any_order(Some(Breaker), async |rig| {
        rig.backend.script([failure(), failure(), failure()]);
        for id in 0..3 {
            assert_eq!(rig.parts.command.circuit().state(), CircuitState::Closed);
            rig.assert_unanswered(rig.call(id).await, ErrorKind::Failure, None);
        }
        rig.backend.set_ready(false);
        let start = Instant::now();
        rig.assert_unanswered(rig.call(3).await, ErrorKind::CircuitOpen, Some(Breaker));
        assert_eq!((start.elapsed(), rig.backend.calls()), (Duration::ZERO, 3));

        rig.backend.set_ready(true);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(rig.call(4).await.unwrap(), REAL);
        assert_eq!(rig.parts.command.circuit().state(), CircuitState::Closed);
        let fallbacks = 3 * u64::from(rig.has(Fallback)) + u64::from(rig.falls_back_on(Some(Breaker)));
        rig.assert_counted(&[(Outcome::Failure, 3), (Outcome::CircuitOpen, 1), (Outcome::Success, 1)], fallbacks);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn circuit_opens_on_timeouts_wherever_the_timeout_is() {
    in_any_order(Some(Timeout), async |rig| {
        rig.backend.script([Reply::hang(), Reply::hang(), Reply::hang()]);
        for id in 0..3 {
            rig.assert_unanswered(rig.call(id).await, ErrorKind::Timeout, Some(Timeout));
            settle().await;
        }
        assert_eq!(rig.parts.command.circuit().state().is_open(), rig.has(Breaker));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn cache_hit_counts_once_and_a_failure_is_not_kept() {
    in_any_order(Some(Cache), async |rig| {
        rig.backend.script([failure()]);
        rig.assert_unanswered(rig.call(1).await, ErrorKind::Failure, None);
        assert_eq!([rig.call(1).await.unwrap(), rig.call(1).await.unwrap()], [REAL; 2]);
        assert_eq!(rig.backend.calls(), 2);
        rig.assert_counted(&[(Outcome::Failure, 1), (Outcome::Success, 1), (Outcome::CacheHit, 1)], rig.has(Fallback));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn dropped_call_is_cancelled_whether_or_not_it_was_polled() {
    in_any_order(None, async |rig| {
        rig.backend.script([Reply::hang(), Reply::hang()]);
        drop(rig.stack.clone().call(1));
        settle().await;
        let mut running = rig.call(2);
        assert!(futures::poll!(&mut running).is_pending());
        settle().await;
        assert_eq!(rig.backend.in_flight(), 1);
        drop(running);
        settle().await;
        rig.assert_counted(&[(Outcome::Cancelled, 2)], 0_u64);
        assert_eq!(rig.parts.command.snapshot().health.calls, 0);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn panic_is_one_failure_and_unwinds_unless_a_pool_catches_it() {
    in_any_order(None, async |rig| {
        rig.backend.script([Reply::panic()]);
        match AssertUnwindSafe(rig.call(1)).catch_unwind().await {
            Ok(result) if rig.has(Pool) => rig.assert_unanswered(result, ErrorKind::Failure, Some(Pool)),
            caught => assert!(caught.is_err() && !rig.has(Pool)),
        }
        assert_eq!(rig.call(1).await.unwrap(), REAL);
        let fell_back = rig.has(Pool) && rig.falls_back_on(Some(Pool));
        rig.assert_counted(&[(Outcome::Failure, 1), (Outcome::Success, 1)], fell_back);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn readiness_error_is_that_call_s_failure_alone() {
    in_any_order(None, async |rig| {
        rig.backend.fail_readiness(io::Error::other("not now"));
        let mut stack = rig.stack.clone();
        rig.assert_unanswered(stack.ready().await.unwrap().call(1).await, ErrorKind::Failure, None);
        assert_eq!(stack.ready().await.unwrap().call(2).await.unwrap(), REAL);
        rig.assert_counted(&[(Outcome::Failure, 1), (Outcome::Success, 1)], rig.has(Fallback));
    })
    .await;
}
