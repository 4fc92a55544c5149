//! Steady traffic on paused time, with one setting changed and then restored in the middle of it.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};
use tower_hystrix::metrics::{CommandSnapshot, Counts};
use tower_hystrix::settings::{Scope, Setting, Value};
use tower_hystrix::testing::MockError;
use tower_hystrix::{Action, Outcome, Registry, RequestContext};

pub const COMMAND: &str = "a";

/// A call starts every 10 ms, so each reading covers 200.
const GAP: Duration = Duration::from_millis(10);
const PHASE: Duration = Duration::from_secs(2);

/// Makes the call of this number.
pub type Caller = Arc<dyn Fn(u64) -> BoxFuture<'static, ()> + Send + Sync>;

/// Builds the layers around the backend, once.
pub type Stack = fn(&Registry, Backend) -> Caller;

pub struct Attempt {
    /// The number of the call that it belongs to.
    pub call: u64,
    /// Its own number.
    pub number: u64,
    /// The attempts running with it, itself included.
    pub running: u64,
}

/// How many milliseconds an attempt takes, and whether it succeeds.
pub type Behaviour = fn(&Attempt) -> (u64, bool);

#[derive(Default)]
pub struct Tally {
    pub attempts: u64,
    /// Attempts that were not dropped before their end.
    pub finished: u64,
    pub peak: u64,
    /// Entries in the logs of requests.
    pub logged: u64,
    /// What callers waited, in milliseconds.
    pub waits: Vec<u64>,
}

#[derive(Clone)]
pub struct Backend {
    behaviour: Behaviour,
    attempts: Arc<AtomicU64>,
    running: Arc<AtomicU64>,
    tally: Arc<Mutex<Tally>>,
}

struct Running<'a>(&'a AtomicU64);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Backend {
    pub async fn serve(self, call: u64) -> Result<u64, MockError> {
        let running = self.running.fetch_add(1, Relaxed) + 1;
        let _running = Running(&self.running);
        let (millis, succeeds) =
            (self.behaviour)(&Attempt { call, number: self.attempts.fetch_add(1, Relaxed), running });
        self.note(|tally| (tally.attempts, tally.peak) = (tally.attempts + 1, tally.peak.max(running)));
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        self.note(|tally| tally.finished += 1);
        succeeds.then_some(call).ok_or(MockError)
    }

    fn note(&self, note: impl FnOnce(&mut Tally)) {
        note(&mut self.tally.lock().unwrap());
    }
}

/// What happened in one phase.
pub struct Reading {
    pub tally: Tally,
    pub end: CommandSnapshot,
    /// How many the registry held at the end.
    pub commands: u64,
    start: Counts,
}

impl Reading {
    pub fn outcomes(&self, outcome: Outcome) -> u64 {
        self.end.lifetime[outcome] - self.start[outcome]
    }

    pub fn actions(&self, action: Action) -> u64 {
        self.end.lifetime[action] - self.start[action]
    }
}

pub type Measure = fn(&Reading) -> u64;

#[derive(Clone)]
pub struct Traffic {
    stack: Stack,
    behaviour: Behaviour,
    given: Vec<(Setting, Value)>,
    patience: Duration,
    bunch: u32,
}

pub struct Case {
    traffic: Traffic,
    pub setting: Setting,
    value: Value,
    measure: Measure,
    /// What is measured without the value, and with it.
    expected: [RangeInclusive<u64>; 2],
}

impl Traffic {
    pub fn new(stack: Stack, behaviour: Behaviour) -> Self {
        let given = vec![(Setting::MetricsWindow, Duration::from_secs(1).into())];
        Self { stack, behaviour, given, patience: Duration::from_hours(1), bunch: 1 }
    }

    /// Adds a configured default.
    pub fn given(&self, setting: Setting, value: impl Into<Value>) -> Self {
        Self { given: [self.given.as_slice(), &[(setting, value.into())]].concat(), ..self.clone() }
    }

    pub fn against(&self, behaviour: Behaviour) -> Self {
        Self { behaviour, ..self.clone() }
    }

    pub fn leaving_after(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn in_bunches_of(&self, bunch: u32) -> Self {
        Self { bunch, ..self.clone() }
    }

    pub fn case(
        &self,
        setting: Setting,
        value: impl Into<Value>,
        measure: Measure,
        expected: [RangeInclusive<u64>; 2],
    ) -> Case {
        Case { traffic: self.clone(), setting, value: value.into(), measure, expected }
    }

    async fn flow(self, caller: Caller, backend: Backend) {
        for call in 0.. {
            let (answer, backend) = (caller(call), backend.clone());
            tokio::spawn(async move {
                let (context, start) = (RequestContext::new(), Instant::now());
                let _ = timeout(self.patience, context.scope(answer)).await;
                backend.note(|tally| {
                    tally.waits.push(start.elapsed().as_millis().try_into().unwrap());
                    tally.logged += context.log().entries.len() as u64;
                });
            });
            if call % u64::from(self.bunch) == 0 {
                sleep(GAP * self.bunch).await;
            }
        }
    }
}

impl Case {
    /// Says what was measured, if that is not what was expected.
    pub fn fault(&self) -> Option<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let [before, with, after] = runtime.block_on(self.run());
        let [usual, changed] = &self.expected;
        (!(usual.contains(&before) && changed.contains(&with) && usual.contains(&after))).then(|| {
            format!("{}: measured {before}, {with}, {after}; expected {usual:?}, {changed:?}, {usual:?}", self.setting)
        })
    }

    async fn run(&self) -> [u64; 3] {
        let registry = Registry::new();
        let (defaults, operator) = (registry.source("defaults"), registry.source("operator"));
        for (setting, value) in &self.traffic.given {
            defaults.set(Scope::Defaults, *setting, value.clone()).unwrap();
        }
        let Traffic { stack, behaviour, .. } = self.traffic;
        let backend = Backend { behaviour, attempts: Arc::default(), running: Arc::default(), tally: Arc::default() };
        tokio::spawn(self.traffic.clone().flow(stack(&registry, backend.clone()), backend.clone()));

        let command = registry.command(COMMAND);
        let measure = async || {
            sleep(PHASE).await;
            let start = command.snapshot().lifetime;
            backend.note(|tally| *tally = Tally::default());
            sleep(PHASE).await;
            let tally = std::mem::take(&mut *backend.tally.lock().unwrap());
            let commands = registry.snapshot().commands.len() as u64;
            (self.measure)(&Reading { tally, end: command.snapshot(), commands, start })
        };
        let scope = if self.setting.name().starts_with("pool.") { Scope::pool } else { Scope::command }(COMMAND);

        // Readings fall between calls, so that no tie decides a count.
        sleep(GAP / 5).await;
        let before = measure().await;
        operator.set(scope.clone(), self.setting, self.value.clone()).unwrap();
        let with = measure().await;
        operator.unset(scope, self.setting).unwrap();
        [before, with, measure().await]
    }
}
