//! Finds a service's capacity from its latency. It is given the time and knows nothing of futures or locks.
//!
//! Up to its capacity a service answers in its *baseline* time. Beyond it calls queue, so latency grows in
//! step with the calls let in. Each *round* of calls therefore scales the limit by how far their mean
//! latency is from the tolerated one, which is a short queue above the baseline.
//!
//! Latency alone cannot tell a queue from a service that has become slower, so a *probe* lowers the limit until
//! throughput falls. The latency at that limit is the new baseline. A probe causes rejections, so
//! it runs only while the limit is rejecting calls anyway.

use super::round::{Ending, Round};
use crate::runtime::clock::Tick;

const MIN_CALLS: u64 = 16;
const MAX_CALLS: u64 = 1_000;
/// A round is long enough once the relative error of its mean latency is this small.
const PRECISION: f64 = 0.1;
/// How many calls the estimate of the spread remembers.
const SPREAD_MEMORY: f64 = 2_000.0;
/// The standard deviation is capped at this multiple of the mean, so that rare outliers cannot widen the tolerance
/// much.
const MAX_DEVIATION: f64 = 2.0;
/// A timeout's latency is multiplied by this, because the call would have taken longer and its work was wasted.
const TIMEOUT_WEIGHT: f64 = 2.0;
/// A round multiplies the limit by its gain raised to one of these powers, indexed by `cooldown`. Near a queue most of
/// the gain is noise, so steps are small. Far from a queue, larger steps reach the capacity sooner.
const GAIN_EXPONENTS: [f64; 4] = [2.0, 1.0, 0.5, 0.5];
/// A probe starts at once if latency is this many times the tolerated latency.
const CONGESTED: f64 = 1.4;
/// The next probe waits for this many calls for each call that the last probe measured.
const PROBE_SPACING: u64 = 40;
/// A baseline that rises by this factor may have been measured while capacity fell, so the next probe comes sooner.
const BASELINE_JUMP: f64 = 1.25;
/// The share of the estimated capacity that a probe lets in.
const PROBE_LOAD: f64 = 0.75;
/// Throughput under this share of the best shows that a probe has emptied the queue.
const UNSATURATED: f64 = 0.85;
/// A probe is abandoned if no call ends within this multiple of the latency that was measured before the probe.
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
    last_ended: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Estimator {
    /// `None` until the first round has ended.
    limit: Option<f64>,
    baseline: Option<f64>,
    spread: f64,
    spread_calls: f64,
    round: Round,
    /// How many more calls must end before latency reflects the current limit.
    calls_to_skip: u64,
    probe: Option<Probe>,
    calls_until_probe: u64,
    /// Counts down from the last round that met a queue.
    cooldown: usize,
}

impl Estimator {
    pub(super) fn limit(&self) -> Option<u64> {
        self.limit.map(|limit| limit.round() as u64)
    }

    /// The time from which `record_rejection` needs to be called. Earlier rejections would change nothing.
    pub(super) fn needs_rejections_from(&self) -> Tick {
        match self.probe {
            Some(probe) => probe.last_ended + probe.max_wait,
            None if self.round.has_rejected => Tick(u64::MAX),
            None => Tick(0),
        }
    }

    pub(super) fn record_rejection(&mut self, now: Tick, bounds: &Bounds) {
        // Calls that hang can fill a probe's whole limit.
        if let Some(probe) = self.probe.take_if(|probe| now >= probe.last_ended + probe.max_wait) {
            self.begin_round(probe.limit_before, 0, bounds);
        }
        self.round.has_rejected = true;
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
            probe.last_ended = now;
        }
        self.calls_until_probe = self.calls_until_probe.saturating_sub(1);
        if self.calls_to_skip > 0 {
            self.calls_to_skip -= 1;
            return;
        }
        self.round.push(latency.max(1.0), matches!(ending, Ending::TimedOut(_)), running);
        if self.is_conclusive(bounds) {
            let old = bounds.clamp(self.limit.unwrap_or(bounds.initial as f64));
            let new = self.conclude(now, old, bounds);
            // After a rise, skip more calls, because the first calls under the higher limit do not meet the longer
            // queue.
            self.begin_round(new, (running.saturating_sub(1) as f64 * (new / old).max(1.0)) as u64, bounds);
        }
    }

    fn begin_round(&mut self, limit: f64, calls_to_skip: u64, bounds: &Bounds) {
        (self.limit, self.round, self.calls_to_skip) = (Some(bounds.clamp(limit)), Round::default(), calls_to_skip);
    }

    /// The ratio of the tolerated latency to the baseline. The more latencies vary, the longer the queue must be to
    /// keep the service busy, and the less that queue matters to the slow calls.
    fn headroom(&self, bounds: &Bounds) -> f64 {
        1.0 + bounds.tolerance * (1.0 + 2.0 * self.spread.sqrt().min(MAX_DEVIATION))
    }

    fn tolerated(&self, bounds: &Bounds) -> Option<f64> {
        Some(self.baseline? * self.headroom(bounds))
    }

    /// How far off the round's mean latency may be. A short round may have missed the rare slow calls that
    /// earlier rounds saw.
    fn error(&self) -> f64 {
        self.round.error(self.round.spread().max(self.spread))
    }

    fn is_conclusive(&self, bounds: &Bounds) -> bool {
        let round = &self.round;
        if round.calls < round.peak.max(MIN_CALLS) {
            return false;
        }
        let is_clear = |tolerated: f64| {
            // One slow call widens the round's own error as much as it raises the mean.
            let is_over = round.latency() * (1.0 - 3.0 * round.error(round.spread())) > tolerated;
            match self.probe {
                Some(probe) => round.throughput() * (1.0 + 2.0 * self.error()) < probe.throughput * PROBE_LOAD,
                None => is_over || round.latency() * (1.0 + 3.0 * self.error()) < tolerated,
            }
        };
        self.error() <= PRECISION || round.calls >= MAX_CALLS || self.tolerated(bounds).is_none_or(is_clear)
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
        // Err on the high side. A low baseline wastes capacity until the next probe, but a high one is soon lowered.
        let at_most = round.latency() * (1.0 + 2.0 * self.error());
        match (self.probe.take(), self.baseline) {
            (Some(probe), _) => self.conclude_probe(probe, limit, bounds),
            (None, Some(baseline)) => self.adjust_limit(now, baseline.min(at_most), limit, bounds),
            (None, None) => {
                self.baseline = Some(at_most);
                limit
            }
        }
    }

    fn adjust_limit(&mut self, now: Tick, baseline: f64, limit: f64, bounds: &Bounds) -> f64 {
        self.baseline = Some(baseline);
        let (round, headroom) = (self.round, self.headroom(bounds));
        let gain = baseline * headroom / round.latency();
        let has_queue = gain < headroom.sqrt();
        self.cooldown = if has_queue { GAIN_EXPONENTS.len() - 1 } else { self.cooldown.saturating_sub(1) };
        let factor = gain.powf(GAIN_EXPONENTS[self.cooldown]).min(2.0);
        if !round.has_rejected {
            // A limit that is not reached has not been tested, so it only keeps some room above what is used.
            let room = (round.peak * 2).max(bounds.initial) as f64;
            return if gain < 1.0 { limit.min(room) } else { limit.max(room.min(limit * factor)) };
        }
        if gain * CONGESTED > 1.0 && (!has_queue || self.calls_until_probe > 0) {
            return limit * factor;
        }
        let max_wait = (round.latency() * PROBE_TIMEOUT) as u64;
        self.probe = Some(Probe { throughput: round.throughput(), limit_before: limit, max_wait, last_ended: now });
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
        let has_jumped = self.baseline.is_some_and(|old| round.latency() > old * BASELINE_JUMP);
        self.calls_until_probe = round.calls * if has_jumped { PROBE_SPACING / 10 } else { PROBE_SPACING };
        self.baseline = Some(round.latency() * (1.0 + error));
        // The throughput was measured before the probe, and the service may no longer reach it.
        probe.limit_before.min(probe.throughput * round.latency() * self.headroom(bounds))
    }
}
