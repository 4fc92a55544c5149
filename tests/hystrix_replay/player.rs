//! Plays one scenario's steps at their times, and records what comes of them.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Write;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::runtime;
use tokio::task::coop::unconstrained;
use tower::ServiceExt;
use tower_hystrix::config::Format;
use tower_hystrix::metrics::Events;
use tower_hystrix::settings::{self, Scope, Setting, Settings, SettingsError};
use tower_hystrix::{Blocking, CircuitState, Error, Event, Registry, RequestContext};

use super::pace::{self, Clock};
use super::record::{self, Fields, Notes, Record};
use super::scenario::{Caller, Op, Properties, Scenario, Style, Work};
use super::stack::{Answer, Batches, Job, Order, Stack};
use super::words;

const STRATEGY: &str = "hystrix.command.default.execution.isolation.strategy";

/// Where Hystrix's defaults are not this crate's.
fn hystrix_defaults(style: Style) -> Properties {
    Properties::from([
        (STRATEGY.into(), if style == Style::Async { "SEMAPHORE" } else { "THREAD" }.into()),
        ("hystrix.command.default.execution.isolation.thread.interruptOnFutureCancel".into(), false.into()),
        ("hystrix.command.default.fallback.isolation.semaphore.maxConcurrentRequests".into(), 10.into()),
    ])
}

pub struct Replay {
    pub record: Record,
    pub ignored_keys: Vec<String>,
}

pub fn replay(scenario: &Scenario, order: Order) -> Result<Replay, SettingsError> {
    let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { Player::new(scenario, order)?.play(scenario).await })
}

struct Player {
    registry: Registry,
    stack: Stack,
    clock: Clock,
    events: Tap,
    /// Present if callers get threads of their own, and then the clock of everything that the layers do.
    blocking: Option<Blocking>,
    properties: Properties,
    ignored_keys: Vec<String>,
    contexts: HashMap<String, RequestContext>,
    /// How many calls had been made when a check last found that the wait of the open circuit was over.
    wait_ended_after: Cell<Option<u64>>,
}

impl Player {
    fn new(scenario: &Scenario, order: Order) -> Result<Self, SettingsError> {
        let registry = Registry::new();
        let mut player = Self {
            stack: Stack::new(&registry, order),
            clock: Clock::start(),
            events: Tap(Arc::new(Mutex::new(registry.events()))),
            blocking: None,
            properties: hystrix_defaults(scenario.style),
            ignored_keys: Vec::new(),
            contexts: HashMap::new(),
            wait_ended_after: Cell::new(None),
            registry,
        };
        player.set(&scenario.properties)?;
        if player.blocks_callers_past_the_timeout(scenario) {
            player.blocking = Some(Blocking::new().unwrap());
            tokio::spawn(pace::hold_to_real_time());
        }
        Ok(player)
    }

    /// Anywhere else, a blocked thread that can be interrupted is like a sleep that can be dropped.
    fn blocks_callers_past_the_timeout(&self, scenario: &Scenario) -> bool {
        let value = |setting| self.stack.command.setting(setting).value;
        let settings::Value::Duration(timeout) = value(Setting::TimeoutDuration) else { return false };
        let overruns = |work: &Work| Duration::from_millis(work.ms) > timeout;
        scenario.style == Style::Blocking
            && self.properties[STRATEGY] == "SEMAPHORE"
            && value(Setting::TimeoutEnabled) == true.into()
            && scenario.steps.iter().any(|step| matches!(&step.op, Op::Call { work, .. } if overruns(work)))
    }

    async fn play(mut self, scenario: &Scenario) -> Result<Replay, SettingsError> {
        let (mut record, mut calls, batches) = (Record::new(), Vec::new(), Batches::default());
        let collapser =
            scenario.batch.clone().map(|batch| self.stack.collapser(batch, self.clock.clone(), batches.clone()));
        for step in &scenario.steps {
            self.clock.until(step.at_ms).await;
            match &step.op {
                Op::Call { work, fallback, repeat, caller } => {
                    let notes: Vec<_> = (0..repeat.unwrap_or(1)).map(|_| Notes::default()).collect();
                    let each: Vec<_> = notes.iter().map(|notes| self.call(caller, *work, *fallback, notes)).collect();
                    tokio::spawn(futures::stream::iter(each).for_each(|call| call));
                    calls.push((caller.id.clone(), notes, repeat.is_some()));
                }
                Op::Submit { arg, caller } => {
                    let (notes, collapser) = (Notes::default(), collapser.clone().expect("`submit` needs a `batch`"));
                    let call = collapser.oneshot((arg.clone(), caller.cache_key.clone())).boxed();
                    tokio::spawn(self.attend(caller, &notes, call));
                    calls.push((caller.id.clone(), vec![notes], false));
                }
                Op::Set { properties } => self.set(properties)?,
                Op::ClearCache { context, cache_key } => self.context(context).sync_scope(|| {
                    self.stack.call_cache.invalidate(cache_key);
                    self.stack.submission_cache.invalidate(cache_key);
                }),
                Op::EndContext { context } => self.context(context).end(),
                Op::Check { .. } => drop(record.insert(record::check_name(step.at_ms), self.check()?)),
            }
        }
        self.clock.until(scenario.last.at_ms).await;
        record.insert("final".into(), self.check()?);
        record.extend(calls.into_iter().map(|(id, notes, repeated)| (id, summarise(&notes, repeated))));
        record.extend(record::number_batches(batches.read()));
        Ok(Replay { record, ignored_keys: self.ignored_keys })
    }

    fn context(&mut self, name: &str) -> RequestContext {
        self.contexts.entry(name.into()).or_default().clone()
    }

    fn call(&mut self, caller: &Caller, work: Work, fallback: Option<Work>, notes: &Notes) -> BoxFuture<'static, ()> {
        let (id, cache_key) = (caller.id.clone(), caller.cache_key.clone());
        let job = Job { id, work, fallback, cache_key, clock: self.clock.clone(), notes: notes.clone() };
        let service = self.stack.service_for(&job);
        let call = match self.blocking.clone() {
            None => service.oneshot(job).boxed(),
            Some(blocking) => {
                let context = caller.context.as_ref().map(|name| self.context(name));
                let execute = move |clock| blocking.execute(&service, Job { clock, ..job });
                let in_context = move |clock| match context {
                    Some(context) => context.sync_scope(|| execute(clock)),
                    None => execute(clock),
                };
                self.clock.clone().on_own_thread(in_context).boxed()
            }
        };
        self.events.clone().credit(notes.clone(), self.attend(caller, notes, call)).boxed()
    }

    /// Waits for a call as its caller does, and notes how it ends.
    fn attend(
        &mut self,
        caller: &Caller,
        notes: &Notes,
        call: BoxFuture<'static, Result<Answer, Error>>,
    ) -> BoxFuture<'static, ()> {
        let call = match &caller.context {
            Some(name) => self.context(name).scope(call).boxed(),
            None => call,
        };
        let (clock, notes, cancel_at) = (self.clock.clone(), notes.clone(), caller.cancel_at_ms);
        notes.set("outcome", "never_answered");
        Box::pin(async move {
            tokio::select! {
                biased;
                result = call => words::note_result(&notes, result),
                Some(()) = OptionFuture::from(cancel_at.map(|at| clock.until(at))) => notes.set("outcome", "cancelled"),
            }
            notes.set("done_ms", clock.now_ms());
        })
    }

    /// Saves the properties anew, as an operator would.
    fn set(&mut self, changes: &Properties) -> Result<(), SettingsError> {
        self.properties.extend(changes.clone());
        let mut text = String::new();
        for (key, value) in &self.properties {
            writeln!(text, "{key}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)).unwrap();
        }
        let document = Format::Properties.parse(text)?;
        self.ignored_keys = document.ignored.into_iter().map(|ignored| ignored.key).collect();
        let _real_clock = self.blocking.as_ref().map(|blocking| blocking.runtime().enter());
        self.registry.source("properties").apply(document.settings)
    }

    fn check(&self) -> Result<Fields, SettingsError> {
        let _real_clock = self.blocking.as_ref().map(|blocking| blocking.runtime().enter());
        let last_change = self.registry.timeline().pop();
        let (command, notes) = (&self.stack.command, Notes::default());
        let snapshot = command.snapshot();
        notes.set("open", snapshot.circuit.is_open());
        notes.set("total", snapshot.health.calls);
        notes.set("errors", snapshot.health.errors);
        notes.set("error_pct", snapshot.health.error_percent());

        let (mut state, calls) = (snapshot.circuit, snapshot.lifetime.calls() + snapshot.in_flight);
        if self.registry.timeline().last() != last_change.as_ref() {
            self.wait_ended_after.set(Some(calls));
        }
        if matches!(state, CircuitState::ForcedOpen | CircuitState::ForcedClosed) {
            // The recordings have the state underneath, which shows once the force is lifted.
            let lift = self.registry.source("lift");
            for force in [Setting::BreakerForceOpen, Setting::BreakerForceClosed] {
                lift.set(Scope::command(command.name()), force, false)?;
            }
            state = command.circuit().state();
            lift.apply(Settings::new())?;
        }
        if state == CircuitState::HalfOpen && self.wait_ended_after.get() == Some(calls) {
            // Hystrix leaves the open state only when a call comes.
            state = CircuitState::Open;
        }
        if command.setting(Setting::BreakerEnabled).value == true.into() {
            notes.set("state", state.name().to_uppercase());
        }
        Ok(notes.read())
    }
}

/// Repeated calls are recorded with no times, and as one if they all went alike.
fn summarise(calls: &[Notes], repeated: bool) -> Fields {
    let mut each: Vec<_> = calls.iter().map(Notes::read).collect();
    for fields in &mut each {
        fields.retain(|field, _| !(repeated && field.ends_with("_ms")));
    }
    each.dedup();
    match <[_; 1]>::try_from(each) {
        Ok([alike]) => alike,
        Err(each) => Fields::from_iter([("mixed".into(), Value::from(each))]),
    }
}

/// The registry's events. Only one call runs at a time, so those that come during its poll are its own.
#[derive(Clone)]
struct Tap(Arc<Mutex<Events>>);

impl Tap {
    async fn credit(self, notes: Notes, call: impl Future<Output = ()>) {
        let mut call = pin!(call);
        let credited = poll_fn(|cx| {
            self.drain();
            let poll = call.as_mut().poll(cx);
            notes.add_events(self.drain());
            poll
        });
        credited.await;
    }

    fn drain(&self) -> Vec<String> {
        let mut events = self.0.lock().unwrap();
        let ready = std::iter::from_fn(|| unconstrained(events.next()).now_or_never().flatten());
        let names = ready.filter_map(|event| match event {
            Event::Outcome { outcome, .. } => Some(words::outcome(outcome)),
            Event::Action { action, .. } => Some(words::action(action)),
            _ => None,
        });
        names.collect()
    }
}
