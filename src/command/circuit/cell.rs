//! Shares a command's circuit between threads. The state machine is behind a lock, and an atomic gate lets most calls
//! skip that lock.

use std::fmt;
use std::time::Duration;

use crate::command::State;
use crate::command::circuit::{BreakerArgs, BreakerConfig, CallId, Machine, Tracked};
use crate::metrics::{ChangeKind, CircuitState, Opening, Rule, Sample};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::atomic::{AtomicBool, AtomicU64};
use crate::settings::{Arg, Setting};

/// Special values of the gate. Any other value is the tick until which calls are rejected.
const PASS: u64 = 0;
const TAKE_LOCK: u64 = 1;

/// Why the circuit rejected a call.
pub(crate) struct CircuitRejection {
    pub(crate) retry_after: u64,
    pub(crate) forced: bool,
}

struct Inner {
    machine: Machine,
    /// The arguments of the breaker that last admitted a call. They stop changing while the circuit is not closed. This
    /// is `None` until a call goes through a breaker, and errors do not open the circuit until then.
    args: Option<BreakerArgs>,
    tracked: Tracked,
    forced: Option<CircuitState>,
    /// The state that was last reported to the timeline.
    reported: CircuitState,
    /// Why the circuit last left the closed state, and why it last opened. The two differ after a failed probe.
    first_opening: Option<Opening>,
    last_opening: Option<Opening>,
}

/// The atomics are copies of state that the lock guards. A call that reads a stale value behaves as if it had arrived a
/// moment earlier, so relaxed ordering is enough.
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
            tracked: Tracked::default(),
            forced: None,
            reported: CircuitState::Closed,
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

/// A handle for reading a command's circuit or controlling it manually. See
/// [`Command::circuit`](crate::Command::circuit).
#[derive(Clone, Copy)]
pub struct Circuit<'a>(pub(crate) &'a State);

impl Circuit<'_> {
    /// Returns the current state.
    #[must_use]
    pub fn state(self) -> CircuitState {
        self.status(Tick::now()).0
    }

    /// Rejects every call until [`lift_force`](Self::lift_force) is called.
    pub fn force_open(self) {
        self.update(|inner| inner.forced = Some(CircuitState::ForcedOpen));
    }

    /// Admits every call until [`lift_force`](Self::lift_force) is called. The breaker keeps tracking health, so the
    /// circuit may be open once the force is lifted.
    pub fn force_closed(self) {
        self.update(|inner| inner.forced = Some(CircuitState::ForcedClosed));
    }

    /// Undoes `force_open` or `force_closed`. If a setting forces the circuit, change that setting instead.
    pub fn lift_force(self) {
        self.update(|inner| inner.forced = None);
    }

    /// Opens the circuit as if too many calls had failed. It recovers through probes as usual.
    pub fn trip(self) {
        self.update(|inner| {
            self.record_opening(inner, inner.machine.state(), Rule::Tripped);
            inner.machine.open(Tick::now());
        });
    }

    /// Closes the circuit and clears its health counts. A forced circuit stays forced.
    pub fn reset(self) {
        self.update(|inner| {
            inner.machine = Machine::new();
            self.0.meter.reset_health(0);
        });
    }

    /// Makes the circuit half open, ready for its first probe.
    #[cfg(feature = "testing")]
    pub(crate) fn half_open(self) {
        self.update(|inner| {
            self.record_opening(inner, inner.machine.state(), Rule::Tripped);
            inner.machine.half_open();
        });
    }

    /// Returns whether a breaker is rejecting calls other than probes.
    pub(crate) fn is_rejecting(self) -> bool {
        self.0.circuit.gate.load(Relaxed) != PASS
            && self.update(|inner| {
                let state = self.effective_state(inner);
                let is_enforced = state == CircuitState::ForcedOpen || !self.config(inner).observe_only;
                state.is_open() && is_enforced && inner.args.is_some()
            })
    }

    /// Opens the circuit because of its consecutive errors, even if there are fewer than its breaker requires.
    #[cfg(feature = "balance")]
    pub(crate) fn eject(self) {
        self.update(|inner| {
            let health = inner.machine.errors_in_a_row();
            self.record_opening(inner, inner.machine.state(), Rule::ErrorsInARow { health });
            inner.machine.open(Tick::now());
        });
    }

    /// Returns the number of consecutive errors, or zero if the circuit is not closed.
    #[cfg(feature = "balance")]
    pub(crate) fn errors_in_a_row(self) -> u64 {
        let cell = &self.0.circuit;
        if cell.needs_every_call.load(Relaxed) { cell.inner.lock().machine.errors_in_a_row().errors } else { 0 }
    }

    /// Returns the state, the time until the next probe if the circuit is open, and why it opened if it is open or half
    /// open.
    pub(crate) fn status(self, now: Tick) -> (CircuitState, Option<Duration>, Option<Opening>) {
        self.update(|inner| {
            inner.machine.half_open_if_due(now, &self.config(inner));
            if inner.machine.state() == CircuitState::HalfOpen {
                self.evaluate(inner, now, 0);
            }
            let state = self.effective_state(inner);
            let until = inner.machine.open_until(&self.config(inner)).filter(|_| state == CircuitState::Open);
            let opening = inner.first_opening.as_ref().filter(|_| is_recovering(state)).cloned();
            (state, until.map(|until| Duration::from_nanos(until.since(now))), opening)
        })
    }

    /// Admits or rejects a call. `Ok(true)` means that the call is a probe.
    #[inline]
    pub(crate) fn admit(
        self,
        now: Tick,
        call: impl FnOnce() -> CallId,
        args: &BreakerArgs,
    ) -> Result<bool, CircuitRejection> {
        let CircuitCell { gate, fingerprint, .. } = &self.0.circuit;
        match gate.load(Relaxed) {
            PASS if fingerprint.load(Relaxed) == args.fingerprint => Ok(false),
            until if now.0 < until => Err(CircuitRejection { retry_after: until - now.0, forced: false }),
            _ => self.admit_under_lock(now, call(), args),
        }
    }

    #[inline(never)]
    fn admit_under_lock(self, now: Tick, call: CallId, args: &BreakerArgs) -> Result<bool, CircuitRejection> {
        self.update(|inner| {
            if inner.machine.state() == CircuitState::Closed || inner.args.is_none() {
                inner.args = Some(*args);
            }
            inner.tracked.extend(args);
            self.evaluate(inner, now, 0);
            let config = self.config(inner);
            match self.report_state(inner) {
                CircuitState::Closed | CircuitState::ForcedClosed => Ok(false),
                CircuitState::ForcedOpen => Err(CircuitRejection { retry_after: config.open_for, forced: true }),
                CircuitState::Open | CircuitState::HalfOpen => {
                    let admitted = inner.machine.admit(now, call, &config);
                    admitted.map(|()| true).map_err(|retry_after| CircuitRejection { retry_after, forced: false })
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
            self.evaluate(inner, sample.at, u64::from(sample.outcome == Outcome::Success));
        });
    }

    /// Tells the circuit that a call's response head was a success and its body is still arriving.
    pub(crate) fn note_streaming(self, call: impl FnOnce() -> CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.note_streaming(call()));
        }
    }

    /// Tells the circuit that a call may never report its outcome, so another probe can replace it.
    pub(crate) fn end_lease(self, call: CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.end_lease(call));
        }
    }

    /// Tells the circuit that the call it admitted as `from` will report as `to`.
    pub(crate) fn rename(self, from: CallId, to: CallId) {
        if self.0.circuit.needs_every_call.load(Relaxed) {
            self.update(|inner| inner.machine.rename(from, to));
        }
    }

    /// Updates the circuit after the settings change or the window moves. The caller must deliver the queued changes.
    pub(crate) fn refresh(self) {
        let mut inner = self.0.circuit.inner.lock();
        self.publish(&mut inner);
        // Send the next call through the lock, where health is evaluated again.
        self.0.circuit.fingerprint.store(0, Relaxed);
    }

    fn update<R>(self, update: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.0.circuit.inner.lock();
        let before = inner.reported;
        let result = update(&mut inner);
        let between = inner.reported;
        let after = self.publish(&mut inner);
        drop(inner);
        if before != between || between != after {
            self.0.environment.event_bus.deliver();
        }
        result
    }

    /// Opens or closes the circuit according to its health. `successes` is the number of successes just counted. If
    /// they close the circuit, they are kept when its health is reset.
    fn evaluate(self, inner: &mut Inner, now: Tick, successes: u64) {
        if inner.args.is_none() || !self.is_on(Setting::BreakerEnabled) {
            return;
        }
        let (config, was) = (self.config(inner), inner.machine.state());
        if let Some(rule) = inner.machine.evaluate(now, &config, || self.0.meter.health(now)) {
            self.record_opening(inner, was, rule);
        }
        if was != CircuitState::Closed && inner.machine.state() == CircuitState::Closed {
            self.0.meter.reset_health(successes);
        }
    }

    /// Stores why the circuit is opening. `was` is the state that it is leaving.
    fn record_opening(self, inner: &mut Inner, was: CircuitState, rule: Rule) {
        let is_for_errors = match rule {
            Rule::ErrorPercent { .. } | Rule::ErrorsInARow { .. } => true,
            // If slow calls count, the probe may only have been slow, and the latest error would be unrelated.
            Rule::FailedProbe => self.config(inner).slow_call == 0,
            Rule::SlowCalls { .. } | Rule::Tripped => false,
        };
        let opening = Opening { rule, latest_error: self.0.meter.errors.latest().filter(|_| is_for_errors) };
        if was == CircuitState::Closed {
            inner.first_opening = Some(opening.clone());
        }
        inner.last_opening = Some(opening);
    }

    /// Updates the atomics from the locked state, and returns the effective state.
    fn publish(self, inner: &mut Inner) -> CircuitState {
        let (cell, config, state) = (&self.0.circuit, self.config(inner), self.report_state(inner));
        let gate = match state {
            CircuitState::Closed | CircuitState::ForcedClosed => PASS,
            CircuitState::Open => {
                inner.machine.open_until(&config).filter(|_| inner.args.is_some()).map_or(TAKE_LOCK, |until| until.0)
            }
            CircuitState::HalfOpen | CircuitState::ForcedOpen => TAKE_LOCK,
        };
        // Store only what changed, because a store invalidates the cache line for every thread that reads the gate.
        for (word, value) in [
            (&cell.gate, gate),
            (&cell.fingerprint, inner.args.map_or(0, |args| args.fingerprint)),
            (&cell.slow_call, config.tracked_slow_call),
        ] {
            if word.load(Relaxed) != value {
                word.store(value, Relaxed);
            }
        }
        let needs_every_call = inner.machine.needs_every_call(&config);
        if cell.needs_every_call.load(Relaxed) != needs_every_call {
            cell.needs_every_call.store(needs_every_call, Relaxed);
        }
        state
    }

    /// Returns the effective state, and adds it to the timeline if it has changed.
    fn report_state(self, inner: &mut Inner) -> CircuitState {
        let (from, to) = (inner.reported, self.effective_state(inner));
        if from != to {
            inner.reported = to;
            let opening = match (from, to) {
                (CircuitState::HalfOpen, CircuitState::Open) => inner.last_opening.clone(),
                _ if is_recovering(to) && !is_recovering(from) => inner.first_opening.clone(),
                _ => None,
            };
            self.0.environment.event_bus.record(ChangeKind::Circuit {
                command: self.0.name().clone(),
                from,
                to,
                opening,
            });
        }
        to
    }

    /// Returns the state that callers see. Settings and manual forcing override the machine's state.
    fn effective_state(self, inner: &Inner) -> CircuitState {
        if !self.is_on(Setting::BreakerEnabled) {
            CircuitState::Closed
        } else if self.is_on(Setting::BreakerForceOpen) {
            CircuitState::ForcedOpen
        } else if self.is_on(Setting::BreakerForceClosed) {
            CircuitState::ForcedClosed
        } else {
            inner.forced.unwrap_or_else(|| inner.machine.state())
        }
    }

    fn config(self, inner: &Inner) -> BreakerConfig {
        inner.args.as_ref().unwrap_or(&BreakerArgs::NONE).resolve(inner.tracked, &self.0.tuning)
    }

    fn is_on(self, setting: Setting) -> bool {
        self.0.tuning.is(setting, Arg::NONE)
    }
}

/// Returns whether the circuit is waiting for probes to succeed.
fn is_recovering(state: CircuitState) -> bool {
    matches!(state, CircuitState::Open | CircuitState::HalfOpen)
}

impl fmt::Debug for Circuit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Circuit").field("command", self.0.name()).finish_non_exhaustive()
    }
}
