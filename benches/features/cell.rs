//! One feature through one interface, and the calls that exercise it.

use std::iter::StepBy;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, poll_fn};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::{Outcome, Registry, RequestContext};

/// How many different requests come in turn.
pub const KEYS: u64 = 256;
pub const MAX_TASKS: u64 = 64;

/// What happens to every call of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    /// The service answers, and no layer counts that.
    Uncounted,
    Success,
    /// No request comes twice.
    Miss,
    Hit,
    /// A hit, with all calls made for one incoming request.
    RequestHit,
    Failure,
    /// The first attempt fails, and the second succeeds.
    Retried,
    Open,
}

impl Case {
    pub fn registry(self) -> Registry {
        let registry = Registry::new();
        let source = registry.source("bench");
        source.set(Scope::Defaults, Setting::AdaptiveMinLimit, 1_000_usize).expect("valid");
        // Callgrind is so slow that a command with few calls would otherwise start a new bucket for each.
        source.set(Scope::Defaults, Setting::MetricsWindow, Duration::from_mins(10)).expect("valid");
        if self == Self::Retried {
            source.set(Scope::Defaults, Setting::BudgetEnabled, false).expect("valid");
            source.set(Scope::Defaults, Setting::RetryBackoff, Duration::ZERO).expect("valid");
        }
        registry
    }

    fn is_answered(self) -> bool {
        !matches!(self, Self::Failure | Self::Open)
    }

    fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Uncounted => None,
            Self::Success | Self::Miss => Some(Outcome::Success),
            Self::Hit | Self::RequestHit => Some(Outcome::CacheHit),
            Self::Failure | Self::Retried => Some(Outcome::Failure),
            Self::Open => Some(Outcome::CircuitOpen),
        }
    }
}

/// How the service under the layers behaves, whatever its protocol.
#[derive(Clone, Copy)]
pub struct Conduct {
    case: Case,
    suspends: bool,
    /// One for each task.
    has_failed: &'static [AtomicBool; MAX_TASKS as usize],
}

impl Conduct {
    pub fn new(case: Case, suspends: bool) -> Self {
        Self { case, suspends, has_failed: Box::leak(Box::new([const { AtomicBool::new(false) }; _])) }
    }

    /// Whether the attempt at this request succeeds.
    pub async fn attempt(self, id: u64) -> bool {
        let mut suspends = self.suspends;
        poll_fn(|cx| {
            if !std::mem::take(&mut suspends) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        match self.case {
            Case::Retried => self.has_failed[(id % MAX_TASKS) as usize].fetch_not(Relaxed),
            case => case.is_answered(),
        }
    }
}

/// Makes one call after another, for the requests with these numbers.
pub type Calls = Box<dyn Fn(StepBy<Range<u64>>) -> BoxFuture<'static, ()>>;

/// `call` says whether the caller got the service's whole and right answer.
pub fn calls<F: Future<Output = bool> + Send>(case: Case, call: impl Fn(u64) -> F + Send + Sync + 'static) -> Calls {
    let (call, context) = (Arc::new(call), RequestContext::new());
    Box::new(move |ids| {
        let call = call.clone();
        let all = async move {
            for id in ids {
                assert_eq!(call(if case == Case::Miss { id } else { id % KEYS }).await, case.is_answered(), "{case:?}");
            }
        };
        if case == Case::RequestHit { context.scope(all).boxed() } else { all.boxed() }
    })
}

pub struct Cell {
    pub feature: &'static str,
    /// How many calls of the layer one request makes.
    pub fan_out: u64,
    case: Case,
    registry: Registry,
    calls: Calls,
    made: u64,
}

impl Cell {
    pub fn new(feature: &'static str, case: Case, calls: impl FnOnce(&Registry) -> Calls) -> Self {
        let registry = case.registry();
        Self { feature, fan_out: 1, case, calls: calls(&registry), registry, made: 0 }
    }

    /// `requests` is a multiple of `tasks`.
    pub async fn run(&mut self, requests: u64, tasks: u64) {
        let ids = |task| (self.made + task..self.made + requests).step_by(tasks as usize);
        for task in (0..tasks).map(|task| tokio::spawn((self.calls)(ids(task)))).collect::<Vec<_>>() {
            task.await.unwrap_or_else(|_| panic!("a wrong answer from {}", self.feature));
        }
        self.made += requests;
    }

    /// Checks by the metrics that the calls went as the cell's name says. The first for each key may differ.
    pub fn check(&self) {
        let Some(outcome) = self.case.outcome() else { return };
        let counted: u64 = self.registry.snapshot().commands.iter().map(|command| command.lifetime[outcome]).sum();
        assert!(counted >= self.made - KEYS, "{}: {counted} of {} were {outcome:?}", self.feature, self.made);
    }
}
