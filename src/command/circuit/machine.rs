use super::BreakerConfig;
use super::probes::Probes;
use super::recent::RecentCalls;
use crate::metrics::{CircuitState, Health, Rule, Sample};
use crate::runtime::clock::Tick;

/// Identifies a call, so that a half-open circuit can tell its probes from other calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId(pub(crate) u64);

#[derive(Debug)]
enum Phase {
    Closed(RecentCalls),
    Open { since: Tick, jitter: f64 },
    HalfOpen(Probes),
}

#[derive(Debug)]
pub(crate) struct Machine {
    phase: Phase,
    failed_probes: u32,
    /// Whether a percentage threshold is reached, but the window has too few calls to open the circuit.
    awaits_min_calls: bool,
}

impl Machine {
    pub(crate) fn new() -> Self {
        Self { phase: Phase::Closed(RecentCalls::default()), failed_probes: 0, awaits_min_calls: false }
    }

    pub(crate) fn state(&self) -> CircuitState {
        match self.phase {
            Phase::Closed(_) => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen(_) => CircuitState::HalfOpen,
        }
    }

    #[cfg(feature = "balance")]
    pub(crate) fn errors_in_a_row(&self) -> Health {
        if let Phase::Closed(recent) = &self.phase { recent.in_a_row } else { Health::default() }
    }

    /// Returns when the next probe will be admitted, or `None` if the circuit is not open.
    pub(crate) fn open_until(&self, config: &BreakerConfig) -> Option<Tick> {
        match self.phase {
            Phase::Open { since, jitter } => Some(since + config.open_time(self.failed_probes, jitter)),
            _ => None,
        }
    }

    /// Returns whether `record` must be given every call. Otherwise it needs only errors and slow calls.
    pub(crate) fn needs_every_call(&self, config: &BreakerConfig) -> bool {
        match &self.phase {
            Phase::Closed(recent) => self.awaits_min_calls || config.tracked_calls > 0 || recent.in_a_row.errors > 0,
            Phase::Open { .. } => false,
            Phase::HalfOpen(_) => true,
        }
    }

    /// Makes an open circuit half open if its open time is over.
    pub(crate) fn half_open_if_due(&mut self, now: Tick, config: &BreakerConfig) {
        if self.open_until(config).is_some_and(|until| now >= until) {
            self.half_open();
        }
    }

    /// Admits the call, or returns the nanoseconds until a call can be admitted.
    pub(crate) fn admit(&mut self, now: Tick, call: CallId, config: &BreakerConfig) -> Result<(), u64> {
        self.half_open_if_due(now, config);
        if let Some(until) = self.open_until(config) {
            return Err(until.since(now));
        }
        self.probes().map_or(Ok(()), |probes| probes.admit(now, call, config))
    }

    pub(crate) fn record(&mut self, call: CallId, sample: &Sample, config: &BreakerConfig) {
        match &mut self.phase {
            Phase::Closed(recent) if sample.bears_on_health() => recent.push(sample, config.tracked_calls),
            Phase::HalfOpen(probes) => probes.record(call, sample, config),
            Phase::Closed(_) | Phase::Open { .. } => {}
        }
    }

    /// Opens or closes the circuit according to the calls recorded so far. If it opens, returns the rule that opened
    /// it.
    pub(crate) fn evaluate(
        &mut self,
        now: Tick,
        config: &BreakerConfig,
        health: impl FnOnce() -> Health,
    ) -> Option<Rule> {
        let rule = match &mut self.phase {
            Phase::Closed(recent) => {
                let health = if config.count_window > 0 { recent.health(config.count_window) } else { health() };
                let (reached, has_min_calls) = (config.threshold_reached(health), config.has_min_calls(health));
                self.awaits_min_calls = reached.is_some() && !has_min_calls;
                let in_a_row = recent.in_a_row.errors;
                // With little traffic the window may never hold `min_calls`, so that many errors in a row also count.
                let only_errors = config.low_traffic && in_a_row >= config.min_calls && health.errors == health.calls;
                let is_run =
                    (reached.is_some() && only_errors) || (1..=in_a_row).contains(&config.consecutive_failures);
                reached.filter(|_| has_min_calls).or(is_run.then_some(Rule::ErrorsInARow { health: recent.in_a_row }))?
            }
            Phase::HalfOpen(probes) => {
                probes.pass_lasting_streams(now, config);
                if !probes.have_failed() {
                    if probes.have_passed(config) {
                        *self = Self::new();
                    }
                    return None;
                }
                self.failed_probes = self.failed_probes.saturating_add(1);
                Rule::FailedProbe
            }
            Phase::Open { .. } => return None,
        };
        self.open(now);
        Some(rule)
    }

    pub(crate) fn open(&mut self, now: Tick) {
        self.phase = Phase::Open { since: now, jitter: fastrand::f64() };
    }

    pub(crate) fn half_open(&mut self) {
        self.phase = Phase::HalfOpen(Probes::default());
    }

    pub(crate) fn note_streaming(&mut self, call: CallId) {
        if let Some(probes) = self.probes() {
            probes.note_streaming(call);
        }
    }

    pub(crate) fn end_lease(&mut self, call: CallId) {
        if let Some(probes) = self.probes() {
            probes.end_lease(call);
        }
    }

    pub(crate) fn rename(&mut self, from: CallId, to: CallId) {
        if let Some(probes) = self.probes() {
            probes.rename(from, to);
        }
    }

    fn probes(&mut self) -> Option<&mut Probes> {
        match &mut self.phase {
            Phase::HalfOpen(probes) => Some(probes),
            _ => None,
        }
    }
}
