//! Finds a service's capacity from its latency. It is given the time and knows nothing of futures or locks.
//!
//! Up to its capacity a service answers in its *baseline* time. Beyond it calls queue, so latency grows in
//! step with the calls let in. Each *round* of calls therefore scales the limit by how far their mean
//! latency is from the tolerated one, which is a short queue above the baseline.
//!
//! Latency alone cannot tell a queue from a service that has become slower. A *probe* can: it lowers the
//! limit until throughput falls, and what it measures there is the baseline. Probes turn calls away, so they
//! run only while the limit does that anyway.

use super::round::{Ending, Round};
use crate::runtime::clock::Tick;

const MIN_CALLS: u64 = 16;
const MAX_CALLS: u64 = 1_000;
/// A round is long enough once its mean latency is known this well.
const PRECISION: f64 = 0.1;
/// How many calls the estimate of the spread remembers.
const SPREAD_MEMORY: f64 = 2_000.0;
/// Rare outliers widen the tolerance no further than a standard deviation of twice the mean does.
const MAX_DEVIATION: f64 = 2.0;
/// A timeout shows only the least that a call would have taken, and wastes the work done for it.
const TIMEOUT_WEIGHT: f64 = 2.0;
/// The power of its gain that a round applies, by caution. Near a queue most of the gain is noise, and far
/// from one it pays to stride.
const STRIDES: [f64; 4] = [2.0, 1.0, 0.5, 0.5];
/// Latency this many times the tolerated one calls for a probe at once.
const CONGESTED: f64 = 1.4;
/// Calls between two probes, for each call that the first of them measured.
const PROBE_SPACING: u64 = 40;
/// A baseline that rises by this factor may have been measured while capacity fell, so it is soon checked.
const LEAP: f64 = 1.25;
/// The share of the estimated capacity that a probe lets in.
const PROBE_LOAD: f64 = 0.75;
/// Throughput under this share of the best shows that a probe has emptied the queue.
const UNSATURATED: f64 = 0.85;
/// A probe is given up if no call ends in this many times the latency before it.
const PROBE_TIMEOUT: f64 = 20.0;

/// The settings in force.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(super) initial: u64,
    pub(super) min: u64,
    pub(super) max: u64,
    /// The tolerated queueing time, as a share of what a slow call takes without a queue.
    pub(super) tolerance: f64,
}

impl Bounds {
    pub(super) fn clamp(&self, limit: f64) -> f64 {
        limit.max(self.min as f64).min(self.max as f64)
    }
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    /// The best throughput since just before the probe.
    throughput: f64,
    limit_before: f64,
    max_wait: u64,
    heard: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Estimator {
    /// `None` until the first round has ended.
    limit: Option<f64>,
    baseline: Option<f64>,
    spread: f64,
    spread_calls: f64,
    round: Round,
    /// Calls still to end before latency shows the present limit.
    stale: u64,
    probe: Option<Probe>,
    calls_until_probe: u64,
    /// Counts down from the last round that met a queue.
    caution: usize,
}

impl Estimator {
    pub(super) fn limit(&self) -> Option<u64> {
        self.limit.map(|limit| limit.round() as u64)
    }

    /// From when on `refuse` must hear of a call that is turned away.
    pub(super) fn needs_refusals_from(&self) -> Tick {
        match self.probe {
            Some(probe) => probe.heard + probe.max_wait,
            None if self.round.pressed => Tick(u64::MAX),
            None => Tick(0),
        }
    }

    pub(super) fn refuse(&mut self, now: Tick, bounds: &Bounds) {
        // Calls that hang can fill a probe's whole limit.
        if let Some(probe) = self.probe.take_if(|probe| now >= probe.heard + probe.max_wait) {
            self.begin_round(probe.limit_before, 0, bounds);
        }
        self.round.pressed = true;
    }

    /// `running` includes the call that has ended.
    pub(super) fn record(&mut self, now: Tick, ending: Ending, running: u64, bounds: &Bounds) {
        let latency = match ending {
            Ending::Answered(latency) => latency as f64,
            Ending::TimedOut(latency) => latency as f64 * TIMEOUT_WEIGHT,
            Ending::Dropped(latency) if self.tolerated(bounds).is_some_and(|most| latency as f64 > most) => {
                latency as f64
            }
            Ending::Dropped(_) => return,
        };
        if let Some(probe) = &mut self.probe {
            probe.heard = now;
        }
        self.calls_until_probe = self.calls_until_probe.saturating_sub(1);
        if self.stale > 0 {
            self.stale -= 1;
            return;
        }
        self.round.push(latency.max(1.0), matches!(ending, Ending::TimedOut(_)), running);
        if self.is_conclusive(bounds) {
            let old = bounds.clamp(self.limit.unwrap_or(bounds.initial as f64));
            let new = self.conclude(now, old, bounds);
            // A higher limit fills with calls that do not all meet the longer queue.
            self.begin_round(new, (running.saturating_sub(1) as f64 * (new / old).max(1.0)) as u64, bounds);
        }
    }

    fn begin_round(&mut self, limit: f64, stale: u64, bounds: &Bounds) {
        (self.limit, self.round, self.stale) = (Some(bounds.clamp(limit)), Round::default(), stale);
    }

    /// The tolerated latency over the baseline. The more calls differ, the longer the queue that keeps a
    /// service busy, and the less that queue adds to the slow ones.
    fn headroom(&self, bounds: &Bounds) -> f64 {
        1.0 + bounds.tolerance * (1.0 + 2.0 * self.spread.sqrt().min(MAX_DEVIATION))
    }

    fn tolerated(&self, bounds: &Bounds) -> Option<f64> {
        Some(self.baseline? * self.headroom(bounds))
    }

    /// How far off the round's mean latency may be. A short round may have missed the rare slow calls that
    /// earlier ones saw.
    fn error(&self) -> f64 {
        self.round.error(self.round.spread().max(self.spread))
    }

    fn is_conclusive(&self, bounds: &Bounds) -> bool {
        let round = &self.round;
        if round.calls < round.peak.max(MIN_CALLS) {
            return false;
        }
        let is_plain = |tolerated: f64| {
            // One slow call widens the round's own error as much as it raises the mean.
            let is_over = round.latency() * (1.0 - 3.0 * round.error(round.spread())) > tolerated;
            match self.probe {
                Some(probe) => round.throughput() * (1.0 + 2.0 * self.error()) < probe.throughput * PROBE_LOAD,
                None => is_over || round.latency() * (1.0 + 3.0 * self.error()) < tolerated,
            }
        };
        self.error() <= PRECISION || round.calls >= MAX_CALLS || self.tolerated(bounds).is_none_or(is_plain)
    }

    /// The limit for the next round.
    fn conclude(&mut self, now: Tick, limit: f64, bounds: &Bounds) -> f64 {
        let round = self.round;
        if round.timeouts * 2 > round.calls {
            self.probe = None;
            return limit.min(round.peak as f64) / 2.0;
        }
        self.spread_calls = (self.spread_calls + round.calls as f64).min(SPREAD_MEMORY);
        self.spread += (round.spread() - self.spread) * (round.calls as f64 / self.spread_calls).min(1.0);
        // Too low a baseline wastes capacity until the next probe, where too high a one is soon lowered.
        let at_most = round.latency() * (1.0 + 2.0 * self.error());
        match (self.probe.take(), self.baseline) {
            (Some(probe), _) => self.conclude_probe(probe, limit, bounds),
            (None, Some(baseline)) => self.steer(now, baseline.min(at_most), limit, bounds),
            (None, None) => {
                self.baseline = Some(at_most);
                limit
            }
        }
    }

    fn steer(&mut self, now: Tick, baseline: f64, limit: f64, bounds: &Bounds) -> f64 {
        self.baseline = Some(baseline);
        let (round, headroom) = (self.round, self.headroom(bounds));
        let gain = baseline * headroom / round.latency();
        let has_queue = gain < headroom.sqrt();
        self.caution = if has_queue { STRIDES.len() - 1 } else { self.caution.saturating_sub(1) };
        let stride = gain.powf(STRIDES[self.caution]).min(2.0);
        if !round.pressed {
            // A limit that is not reached has not been tested, so it only keeps some room above what is used.
            let room = (round.peak * 2).max(bounds.initial) as f64;
            return if gain < 1.0 { limit.min(room) } else { limit.max(room.min(limit * stride)) };
        }
        if gain * CONGESTED > 1.0 && (!has_queue || self.calls_until_probe > 0) {
            return limit * stride;
        }
        let max_wait = (round.latency() * PROBE_TIMEOUT) as u64;
        self.probe = Some(Probe { throughput: round.throughput(), limit_before: limit, max_wait, heard: now });
        // The service may only be slower, so go down in steps.
        PROBE_LOAD * round.peak as f64 * gain.max(0.5) / headroom
    }

    fn conclude_probe(&mut self, mut probe: Probe, limit: f64, bounds: &Bounds) -> f64 {
        let (round, error) = (self.round, self.error());
        probe.throughput = probe.throughput.max(round.throughput());
        let is_saturated = round.throughput() * (1.0 - error) > probe.throughput * UNSATURATED;
        if is_saturated && limit > bounds.min as f64 {
            self.probe = Some(probe);
            return PROBE_LOAD * limit.min(round.peak as f64);
        }
        let has_leapt = self.baseline.is_some_and(|old| round.latency() > old * LEAP);
        self.calls_until_probe = round.calls * if has_leapt { PROBE_SPACING / 10 } else { PROBE_SPACING };
        self.baseline = Some(round.latency() * (1.0 + error));
        // The throughput is from before the probe, and may be gone.
        probe.limit_before.min(probe.throughput * round.latency() * self.headroom(bounds))
    }
}
