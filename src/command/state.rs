//! Everything that the layers of one command share.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use super::circuit::CircuitCell;
use super::health::Responsiveness;
use super::{Circuit, Environment, Permits};
use crate::command::circuit::CallId;
use crate::layers::thread_pool::pool::ThreadPool;
use crate::metrics::{Event, Meter, Sample};
use crate::outcome::Action;
use crate::protocol::Rules;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::settings::{Arg, Origin, Scope, Setting, Stack, Tuning, Value};

/// The pool that settings choose for a command, or its default pool.
pub(crate) struct AssignedPool {
    pub(crate) pool: ThreadPool,
    pub(crate) beats_code: bool,
}

/// A mistake that is logged once for each command.
#[derive(Clone, Copy)]
pub(crate) enum Warning {
    Blocked = 1,
    NoContext = 2,
}

/// The number of calls in flight. Threads share it, because a sum of their own counts could not give its peak.
#[derive(Default)]
pub(crate) struct InFlight(AtomicU64);

impl InFlight {
    #[inline]
    pub(crate) fn enter(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Returns the number before this call left.
    #[inline]
    pub(crate) fn leave(&self) -> u64 {
        self.0.fetch_sub(1, Relaxed)
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Every call writes the `Arc`'s count, `in_flight` and the count of `permits`. The fields are in a fixed order, so that
/// those three move between cores as one cache line, and the fields that calls only read are not on it.
#[repr(C)]
pub struct State {
    pub(crate) in_flight: InFlight,
    pub(crate) permits: Permits,
    pub(crate) fallback_permits: Permits,
    pub(crate) streams: Permits,
    pub(crate) rules: Rules,
    pub(crate) tuning: Tuning,
    pub(crate) meter: Meter,
    pub(crate) health: Responsiveness,
    pub(crate) assigned_pool: ArcSwapOption<AssignedPool>,
    pub(crate) environment: Arc<Environment>,
    pub(super) circuit: CircuitCell,
    pub(super) group: Mutex<Option<Arc<str>>>,
    needs_pool: AtomicBool,
    warned: AtomicU8,
    extensions: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl State {
    pub(crate) fn new(name: Arc<str>, environment: Arc<Environment>) -> Self {
        let tuning = Tuning::new();
        tuning.mount(Setting::MetricsWindow);
        tuning.mount(Setting::HealthCountRejections);
        tuning.mount(Setting::RequestLogEnabled);
        Self {
            rules: Rules::new(name),
            meter: Meter::new(tuning.get(Setting::MetricsWindow, Arg::NONE)),
            tuning,
            health: Responsiveness::default(),
            in_flight: InFlight::default(),
            permits: Permits::default(),
            fallback_permits: Permits::default(),
            streams: Permits::default(),
            assigned_pool: ArcSwapOption::empty(),
            environment,
            circuit: CircuitCell::new(),
            group: Mutex::default(),
            needs_pool: AtomicBool::new(false),
            warned: AtomicU8::new(0),
            extensions: Mutex::default(),
        }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        self.rules.name()
    }

    /// An id that no other live command has.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    pub(crate) fn circuit(&self) -> Circuit<'_> {
        Circuit(self)
    }

    /// Whether a switch that has no argument in code is on.
    #[inline]
    pub(crate) fn is(&self, setting: Setting) -> bool {
        self.tuning.is(setting, Arg::NONE)
    }

    /// State that one kind of layer keeps for the command, made on first use.
    pub(crate) fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut extensions = self.extensions.lock();
        extensions.iter().find_map(|extension| extension.clone().downcast().ok()).unwrap_or_else(|| {
            let extension = Arc::<T>::default();
            extensions.push(extension.clone());
            extension
        })
    }

    pub(crate) fn is_first(&self, warning: Warning) -> bool {
        self.warned.load(Relaxed) & warning as u8 == 0
            && self.warned.fetch_or(warning as u8, Relaxed) & warning as u8 == 0
    }

    /// Counts a call's one outcome.
    #[inline]
    pub(crate) fn count(&self, sample: &Sample, call: impl FnOnce() -> CallId) {
        let window_moved = self.meter.record(sample);
        self.health.record(sample);
        self.environment.event_bus.publish(|| Event::Outcome {
            command: self.name().clone(),
            outcome: sample.outcome,
            latency: Duration::from_nanos(sample.latency),
        });
        self.circuit().record(call, sample, window_moved);
    }

    pub(crate) fn count_action(&self, now: Tick, action: Action) {
        if self.meter.record_action(now, action) {
            self.circuit().refresh();
            self.environment.event_bus.deliver();
        }
        self.environment.event_bus.publish(|| Event::Action { command: self.name().clone(), action });
    }

    pub(crate) fn count_batch(&self, size: usize) {
        self.meter.record_batch(Tick::now(), self.tuning.get(Setting::MetricsWindow, Arg::NONE), size);
    }

    pub(crate) fn count_poll_wait(&self, now: Tick, nanos: u64) {
        self.meter.record_poll_wait(now, self.tuning.get(Setting::MetricsWindow, Arg::NONE), nanos);
    }

    pub(super) fn join_group(&self, group: &str) {
        self.edit(|| *self.group.lock() = Some(group.into()));
    }

    /// Makes sure that the command has a pool from now on, even if no setting names one.
    pub(crate) fn need_pool(&self) {
        self.edit(|| self.needs_pool.store(true, Relaxed));
    }

    /// Makes a change that affects which settings apply, and applies them again.
    pub(super) fn edit<R>(&self, edit: impl FnOnce() -> R) -> R {
        let settings = self.environment.settings.lock();
        let result = edit();
        self.retune(&settings);
        drop(settings);
        self.environment.event_bus.deliver();
        result
    }

    /// Applies the settings. The caller must deliver the resulting events once it holds no lock.
    pub(crate) fn retune(&self, settings: &Stack) {
        let group = self.group.lock().clone();
        self.tuning.set_levels(settings.levels(&Scope::Command(self.name().clone()), group.as_ref()));
        self.meter.retune(self.tuning.get(Setting::MetricsWindow, Arg::NONE));
        self.circuit().refresh();
        self.permits.serve(&self.tuning);

        let named = self.tuning.in_force(Setting::ThreadPoolName);
        let (name, beats_code) = match (named.value, named.origin) {
            (Value::Name(name), Origin::Override(_) | Origin::Group(_)) => (Some(name), true),
            _ if !self.needs_pool.load(Relaxed) => (None, false),
            (Value::Name(name), Origin::Defaults(_)) => (Some(name), false),
            _ => (Some(group.unwrap_or_else(|| self.name().clone())), false),
        };
        let pool = name.map(|name| self.environment.pools.get(&name, settings));
        self.assigned_pool.store(pool.map(|pool| Arc::new(AssignedPool { pool, beats_code })));
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
