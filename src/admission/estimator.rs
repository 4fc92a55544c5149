//! Finds a service's capacity from its latency. It is given the time and knows nothing of futures or locks.
//!
//! Up to its capacity a service answers in its *baseline* time. Beyond it calls queue, so latency grows in
//! step with the calls let in. Each round therefore scales the limit by the tolerated latency over the
//! measured one, which doubles as the way up and lands on the tolerated queue in one step.
//!
//! Latency alone cannot tell a queue from a service that has become slower. A *probe* can: it lowers the
//! limit until throughput falls, and what it measures there is the baseline. Probes turn calls away, so they
//! run only while the limit does that anyway.

use super::round::{Ending, Round};
use crate::clock::Tick;

const MIN_CALLS: u64 = 16;
const MAX_CALLS: u64 = 2_000;
/// A round is long enough once its mean latency is known this well.
const PRECISION: f64 = 0.1;
/// How many calls the estimate of the spread remembers.
const SPREAD_MEMORY: f64 = 2_000.0;
/// A timeout shows only the least that a call would have taken, and wastes the work done for it.
const TIMEOUT_WEIGHT: f64 = 2.0;
/// Latency this many times the tolerated one calls for a probe at once.
const CONGESTED: f64 = 1.4;
const ROUNDS_BETWEEN_PROBES: u32 = 20;
/// The share of the estimated capacity that a probe lets in.
const PROBE_LOAD: f64 = 0.75;
/// Throughput under this share of the best shows that a probe has emptied the queue.
const UNSATURATED: f64 = 0.87;
/// A probe is given up if no call ends in this many times the latency before it.
const PROBE_PATIENCE: f64 = 20.0;

/// The settings in force.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(super) initial: u64,
    pub(super) min: u64,
    pub(super) max: u64,
    /// The tolerated latency over the baseline.
    pub(super) tolerance: f64,
}

impl Bounds {
    pub(super) fn clamp(&self, limit: u64) -> u64 {
        limit.max(self.min).min(self.max)
    }
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    /// The best throughput since just before the probe.
    throughput: f64,
    limit_before: f64,
    patience: u64,
    heard: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Estimator {
    /// `None` until it first changes.
    limit: Option<f64>,
    baseline: Option<f64>,
    spread: f64,
    spread_calls: f64,
    round: Round,
    /// Calls still to end that were let in under the last limit.
    stale: u64,
    probe: Option<Probe>,
    /// Rounds until the next probe. `None` while no queue has been met, when the limit may double.
    probe_in: Option<u32>,
}

impl Estimator {
    pub(super) fn limit(&self) -> Option<u64> {
        self.limit.map(|limit| limit.round() as u64)
    }

    /// From when on `refuse` must hear of a call that is turned away.
    pub(super) fn needs_refusals_from(&self) -> Tick {
        match self.probe {
            Some(probe) => probe.heard + probe.patience,
            None if self.round.pressed => Tick(u64::MAX),
            None => Tick(0),
        }
    }

    pub(super) fn refuse(&mut self, now: Tick, running: u64, bounds: &Bounds) {
        // Calls that hang can fill a probe's whole limit.
        if let Some(probe) = self.probe.take_if(|probe| now >= probe.heard + probe.patience) {
            self.begin_round(probe.limit_before, running, bounds);
        }
        self.round.pressed = true;
    }

    /// `running` includes the call that has ended.
    pub(super) fn record(&mut self, now: Tick, ending: Ending, running: u64, bounds: &Bounds) {
        let latency = match ending {
            Ending::Answered(latency) => latency as f64,
            Ending::TimedOut(latency) => latency as f64 * TIMEOUT_WEIGHT,
            Ending::Dropped(latency) if self.baseline.is_some_and(|base| latency as f64 > base * bounds.tolerance) => {
                latency as f64
            }
            Ending::Dropped(_) => return,
        };
        if let Some(probe) = &mut self.probe {
            probe.heard = now;
        }
        if self.stale > 0 {
            self.stale -= 1;
            return;
        }
        self.round.push(latency.max(1.0), matches!(ending, Ending::TimedOut(_)), running);
        if self.is_conclusive(bounds) {
            let limit = self.conclude(now, bounds);
            self.begin_round(limit, running.saturating_sub(1), bounds);
        }
    }

    fn begin_round(&mut self, limit: f64, running: u64, bounds: &Bounds) {
        self.limit = Some(limit.max(bounds.min as f64).min(bounds.max as f64));
        (self.round, self.stale) = (Round::default(), running);
    }

    fn is_conclusive(&self, bounds: &Bounds) -> bool {
        let round = &self.round;
        if round.calls < round.peak.max(MIN_CALLS) {
            return false;
        }
        // A short round may have missed the rare slow calls that earlier ones saw.
        let error = round.error(round.spread().max(self.spread));
        let is_plain = |baseline: f64| {
            let (latency, tolerated) = (round.latency(), baseline * bounds.tolerance);
            // One slow call widens the round's own error as much as it raises the mean.
            let is_congested = latency * (1.0 - 3.0 * round.error(round.spread())) > tolerated;
            self.probe.is_none() && (is_congested || latency * (1.0 + 2.0 * error) < tolerated)
        };
        error <= PRECISION || round.calls >= MAX_CALLS || self.baseline.is_some_and(is_plain)
    }

    /// The limit for the next round.
    fn conclude(&mut self, now: Tick, bounds: &Bounds) -> f64 {
        let round = self.round;
        let limit = self.limit.unwrap_or(bounds.initial as f64).max(bounds.min as f64).min(bounds.max as f64);
        if round.timeouts * 2 > round.calls {
            (self.probe, self.probe_in) = (None, None);
            return limit.min(round.peak as f64) / 2.0;
        }
        self.spread_calls = (self.spread_calls + round.calls as f64).min(SPREAD_MEMORY);
        self.spread += (round.spread() - self.spread) * (round.calls as f64 / self.spread_calls).min(1.0);
        match self.probe.take() {
            Some(probe) => self.conclude_probe(probe, limit, bounds),
            None => self.steer(now, limit, bounds),
        }
    }

    fn steer(&mut self, now: Tick, limit: f64, bounds: &Bounds) -> f64 {
        let (round, latency) = (self.round, self.round.latency());
        let surely_under = latency * (1.0 + 2.0 * round.error(self.spread));
        let baseline = self.baseline.map_or(latency, |baseline| baseline.min(surely_under));
        self.baseline = Some(baseline);

        let gain = baseline * bounds.tolerance / latency;
        let has_queue = gain < bounds.tolerance.sqrt();
        let gain = if has_queue || self.probe_in.is_some() { gain.min(2.0) } else { 2.0 };
        if !round.pressed {
            // A limit that is not reached has not been tested, so it only keeps some room above what is used.
            let room = (round.peak * 2).max(bounds.initial) as f64;
            return if gain < 1.0 { limit.min(room) } else { limit.max(room.min(limit * gain)) };
        }
        self.probe_in = self.probe_in.map(|rounds| rounds.saturating_sub(1));
        if gain * CONGESTED < 1.0 || (has_queue && self.probe_in.unwrap_or(0) == 0) {
            let patience = (latency * PROBE_PATIENCE) as u64;
            self.probe = Some(Probe { throughput: round.throughput(), limit_before: limit, patience, heard: now });
            self.probe_in = Some(ROUNDS_BETWEEN_PROBES);
            // The service may only be slower, so go down in steps.
            return PROBE_LOAD * round.peak as f64 * gain.max(0.5) / bounds.tolerance;
        }
        limit * gain
    }

    fn conclude_probe(&mut self, mut probe: Probe, limit: f64, bounds: &Bounds) -> f64 {
        let round = self.round;
        probe.throughput = probe.throughput.max(round.throughput());
        if round.throughput() > probe.throughput * UNSATURATED && limit > bounds.min as f64 {
            self.probe = Some(probe);
            return PROBE_LOAD * limit.min(round.peak as f64);
        }
        self.baseline = Some(round.latency());
        probe.throughput * round.latency() * bounds.tolerance
    }
}
