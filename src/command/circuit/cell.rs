//! A command's one circuit: the state machine behind a lock, and a gate that most calls pass without it.

use std::fmt;
use std::time::Duration;

use crate::command::State;
use crate::command::circuit::{BreakerArgs, BreakerConfig, CallId, Machine, Watch};
use crate::metrics::{ChangeKind, CircuitState, Opening, Rule, Sample};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::atomic::{AtomicBool, AtomicU64};
use crate::settings::{Arg, Setting};

/// Values of the gate. Any other is the time until which calls are rejected.
const PASS: u64 = 0;
const ASK: u64 = 1;

/// Why a call may not pass.
pub(crate) struct Refusal {
    pub(crate) retry_after: u64,
    pub(crate) forced: bool,
}

struct Inner {
    machine: Machine,
    /// The arguments of the breaker that a call last went through, or of the one that opened the
    /// circuit. Without a breaker, nothing opens it.
    args: Option<BreakerArgs>,
    watch: Watch,
    forced: Option<CircuitState>,
    shown: CircuitState,
    /// Why the machine last left the closed state, and why it last opened. They differ after a failed probe.
    first_opening: Option<Opening>,
    last_opening: Option<Opening>,
}

/// The atomics only repeat what the lock guards, so a call that reads a stale one acts as if it had come
/// a moment earlier.
pub(crate) struct CircuitCell {
    gate: AtomicU64,
    fingerprint: AtomicU64,
    slow_call: AtomicU64,
    needs_every_call: AtomicBool,
    inner: Mutex<Inner>,
}

impl CircuitCell {
    pub(crate) fn new() -> Self {
        let inner = Inner {
            machine: Machine::new(),
            args: None,
            watch: Watch::default(),
            forced: None,
            shown: CircuitState::Closed,
            first_opening: None,
            last_opening: None,
        };
        Self {
            gate: AtomicU64::new(PASS),
            fingerprint: AtomicU64::new(0),
            slow_call: AtomicU64::new(0),
            needs_every_call: AtomicBool::new(false),
            inner: Mutex::new(inner),
        }
    }
}

/// A command's circuit, to read or to steer by hand. See [`Command::circuit`](crate::Command::circuit).
#[derive(Clone, Copy)]
pub struct Circuit<'a>(pub(crate) &'a State);

impl Circuit<'_> {
    /// The state now.
    #[must_use]
    pub fn state(self) -> CircuitState {
        self.status(Tick::now()).0
    }

    /// Rejects every call until [`lift_force`](Self::lift_force).
    pub fn force_open(self) {
        self.update(|inner| inner.forced = Some(CircuitState::ForcedOpen));
    }

    /// Admits every call until [`lift_force`](Self::lift_force). Health is still judged underneath.
    pub fn force_closed(self) {
        self.update(|inner| inner.forced = Some(CircuitState::ForcedClosed));
    }

    /// Ends what `force_open` or `force_closed` began. A force from settings ends with its setting.
    pub fn lift_force(self) {
        self.update(|inner| inner.forced = None);
    }

    /// Opens the circuit as if health had crossed the line. It recovers through probes as usual.
    pub fn trip(self) {
        self.update(|inner| {
            self.explain(inner, inner.machine.state(), Rule::Tripped);
            inner.machine.open(Tick::now());
        });
    }

    /// Closes the circuit and starts health afresh. A force stays.
    pub fn reset(self) {
        self.update(|inner| {
            inner.machine = Machine::new();
            self.0.meter.reset_health(0);
        });
    }

    /// Leaves the circuit waiting for its first probe.
    #[cfg(feature = "testing")]
    pub(crate) fn half_open(self) {
        self.update(|inner| {
            self.explain(inner, inner.machine.state(), Rule::Tripped);
            inner.machine.half_open();
        });
    }

    /// Whether a breaker turns ordinary calls away now.
    pub(crate) fn is_rejecting(self) -> bool {
        self.0.circuit.gate.load(Relaxed) != PASS
            && self.update(|inner| {
                let shown = self.shown(inner);
                let is_enforced = shown == CircuitState::ForcedOpen || !self.config(inner).observe_only;
                shown.is_open() && is_enforced && inner.args.is_some()
            })
    }

    /// Opens the circuit for its errors in a row, which may be fewer than its breaker waits for.
    #[cfg(feature = "balance")]
    pub(crate) fn eject(self) {
        self.update(|inner| {
            let health = inner.machine.errors_in_a_row();
            self.explain(inner, inner.machine.state(), Rule::ErrorsInARow { health });
            inner.machine.open(Tick::now());
        });
    }

    /// How many of the latest calls were errors, while the circuit is closed.
    #[cfg(feature = "balance")]
    pub(crate) fn errors_in_a_row(self) -> u64 {
        let cell = &self.0.circuit;
        if cell.needs_every_call.load(Relaxed) { cell.inner.lock().machine.errors_in_a_row().errors } else { 0 }
    }

    /// The state, and while open the time until the next probe and why it opened.
    pub(crate) fn status(self, now: Tick) -> (CircuitState, Option<Duration>, Option<Opening>) {
        self.update(|inner| {
            inner.machine.end_wait(now, &self.config(inner));
            if inner.machine.state() == CircuitState::HalfOpen {
                self.review(inner, now, 0);
            }
            let shown = self.shown(inner);
            let until = inner.machine.open_until(&self.config(inner)).filter(|_| shown == CircuitState::Open);
            let opening = inner.first_opening.as_ref().filter(|_| is_recovering(shown)).cloned();
            (shown, until.map(|until| Duration::from_nanos(until.since(now))), opening)
        })
    }

    /// Lets a call in, and returns whether it is a probe.
    #[inline]
    pub(crate) fn admit(self, now: Tick, call: impl FnOnce() -> CallId, args: &BreakerArgs) -> Result<bool, Refusal> {
        let CircuitCell { gate, fingerprint, .. } = &self.0.circuit;
        match gate.load(Relaxed) {
            PASS if fingerprint.load(Relaxed) == args.fingerprint => Ok(false),
            until if now.0 < until => Err(Refusal { retry_after: until - now.0, forced: false }),
            _ => self.admit_under_lock(now, call(), args),
        }
    }

    #[inline(never)]
    fn admit_under_lock(self, now: Tick, call: CallId, args: &BreakerArgs) -> Result<bool, Refusal> {
        self.update(|inner| {
            if inner.machine.state() == CircuitState::Closed || inner.args.is_none() {
                inner.args = Some(*args);
            }
            inner.watch.extend(args);
            self.review(inner, now, 0);
            let config = self.config(inner);
            match self.show(inner) {
                CircuitState::Closed | CircuitState::ForcedClosed => Ok(false),
                CircuitState::ForcedOpen => Err(Refusal { retry_after: config.open_for, forced: true }),
                CircuitState::Open | CircuitState::HalfOpen => {
                    let admitted = inner.machine.admit(now, call, &config);
                    admitted.map(|()| true).map_err(|retry_after| Refusal { retry_after, forced: false })
                }
            }
        })
    }

    #[inline]
    pub(crate) fn is_slow(self, latency: u64) -> bool {
        let slow_call = self.0.circuit.slow_call.load(Relaxed);
        slow_call > 0 && latency >= slow_call
    }

    #[inline]
    pub(crate) fn record(self, call: impl FnOnce() -> CallId, sample: &Sample, window_moved: bool) {
        if sample.error || sample.slow || window_moved || self.0.circuit.needs_every_call.load(Relaxed) {
            self.record_under_lock(call(), sample);
        }
    }

    #[inline(never)]
    fn record_under_lock(self, call: CallId, sample: &Sample) {
        self.update(|inner| {
            let config = self.config(inner);
            inner.machine.record(call, sample, &config);
            self.review(inner, sample.at, u64::from(sample.outcome == Outcome::Success));
        });
    }

    /// Tells the circuit that a call's head was good and its body is still to come.
    pub(crate) fn note_streaming(self, call: impl FnOnce() -> CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.note_streaming(call()));
        }
    }

    /// Tells the circuit that a call may never report.
    pub(crate) fn end_lease(self, call: CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.end_lease(call));
        }
    }

    /// Tells the circuit that what it took for two calls is one.
    pub(crate) fn rename(self, from: CallId, to: CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.rename(from, to));
        }
    }

    /// Takes in changed settings or a moved window. The caller delivers the hub's changes.
    pub(crate) fn refresh(self) {
        let mut inner = self.0.circuit.inner.lock();
        self.publish(&mut inner);
        // The next call judges health again.
        self.0.circuit.fingerprint.store(0, Relaxed);
    }

    fn update<R>(self, update: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.0.circuit.inner.lock();
        let before = inner.shown;
        let result = update(&mut inner);
        let between = inner.shown;
        let after = self.publish(&mut inner);
        drop(inner);
        if before != between || between != after {
            self.0.environment.hub.deliver();
        }
        result
    }

    /// `successes` have just been counted. If they close the circuit, they are the first calls of its new health.
    fn review(self, inner: &mut Inner, now: Tick, successes: u64) {
        if inner.args.is_none() || !self.is(Setting::BreakerEnabled) {
            return;
        }
        let (config, was) = (self.config(inner), inner.machine.state());
        if let Some(rule) = inner.machine.review(now, &config, || self.0.meter.health(now)) {
            self.explain(inner, was, rule);
        }
        if was != CircuitState::Closed && inner.machine.state() == CircuitState::Closed {
            self.0.meter.reset_health(successes);
        }
    }

    /// Keeps the reason that the machine opens, from the state that it `was` in.
    fn explain(self, inner: &mut Inner, was: CircuitState, rule: Rule) {
        let is_for_errors = match rule {
            Rule::ErrorPercent { .. } | Rule::ErrorsInARow { .. } => true,
            // A probe can also be too slow, and then the latest error is an old one.
            Rule::FailedProbe => self.config(inner).slow_call == 0,
            Rule::SlowCalls { .. } | Rule::Tripped => false,
        };
        let opening = Opening { rule, latest_error: self.0.meter.errors.latest().filter(|_| is_for_errors) };
        if was == CircuitState::Closed {
            inner.first_opening = Some(opening.clone());
        }
        inner.last_opening = Some(opening);
    }

    /// Brings the gate up to date with the state.
    fn publish(self, inner: &mut Inner) -> CircuitState {
        let (cell, config, shown) = (&self.0.circuit, self.config(inner), self.show(inner));
        let gate = match shown {
            CircuitState::Closed | CircuitState::ForcedClosed => PASS,
            CircuitState::Open => {
                inner.machine.open_until(&config).filter(|_| inner.args.is_some()).map_or(ASK, |until| until.0)
            }
            CircuitState::HalfOpen | CircuitState::ForcedOpen => ASK,
        };
        // A needless store would take the cache line from every thread that reads the gate.
        for (word, value) in [
            (&cell.gate, gate),
            (&cell.fingerprint, inner.args.map_or(0, |args| args.fingerprint)),
            (&cell.slow_call, config.watched_slow_call),
        ] {
            if word.load(Relaxed) != value {
                word.store(value, Relaxed);
            }
        }
        let needs_every_call = inner.machine.needs_every_call(&config);
        if cell.needs_every_call.load(Relaxed) != needs_every_call {
            cell.needs_every_call.store(needs_every_call, Relaxed);
        }
        shown
    }

    /// The state that callers meet, entered in the timeline if it is new.
    fn show(self, inner: &mut Inner) -> CircuitState {
        let (from, to) = (inner.shown, self.shown(inner));
        if from != to {
            inner.shown = to;
            let opening = match (from, to) {
                (CircuitState::HalfOpen, CircuitState::Open) => inner.last_opening.clone(),
                _ if is_recovering(to) && !is_recovering(from) => inner.first_opening.clone(),
                _ => None,
            };
            self.0.environment.hub.enter(ChangeKind::Circuit { command: self.0.name().clone(), from, to, opening });
        }
        to
    }

    fn shown(self, inner: &Inner) -> CircuitState {
        if !self.is(Setting::BreakerEnabled) {
            CircuitState::Closed
        } else if self.is(Setting::BreakerForceOpen) {
            CircuitState::ForcedOpen
        } else if self.is(Setting::BreakerForceClosed) {
            CircuitState::ForcedClosed
        } else {
            inner.forced.unwrap_or_else(|| inner.machine.state())
        }
    }

    fn config(self, inner: &Inner) -> BreakerConfig {
        inner.args.as_ref().unwrap_or(&BreakerArgs::NONE).resolve(inner.watch, &self.0.tuning)
    }

    fn is(self, setting: Setting) -> bool {
        self.0.tuning.is(setting, Arg::NONE)
    }
}

/// Whether it is open until probes pass.
fn is_recovering(state: CircuitState) -> bool {
    matches!(state, CircuitState::Open | CircuitState::HalfOpen)
}

impl fmt::Debug for Circuit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Circuit").field("command", self.0.name()).finish_non_exhaustive()
    }
}
