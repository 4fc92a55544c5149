//! The metrics of one command.

use std::array;
use std::sync::OnceLock;
use std::time::Duration;

use super::callers::CallerMeter;
use super::counts::{COUNTS, OUTCOMES};
use super::latest_error::ErrorSampler;
use super::timeouts::TimeoutMeter;
use super::{Counters, Counts, Distribution, Health, Histogram, Latency};
use crate::outcome::{Action, Outcome};
use crate::runtime::clock::{MAX_NANOS, Tick};
use crate::runtime::sync::Mutex;

const ERRORS: usize = COUNTS;
const SLOW: usize = COUNTS + 1;
const LATENCY: usize = COUNTS + 2;
const TIMEOUTS: usize = COUNTS + 3;
const REJECTIONS: usize = COUNTS + 4;
const COUNTERS: usize = COUNTS + 5;

const HEALTH: [usize; 5] = [Outcome::Success as usize, ERRORS, TIMEOUTS, REJECTIONS, SLOW];

/// The measurements of a call that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) outcome: Outcome,
    pub(crate) at: Tick,
    pub(crate) latency: u64,
    /// For how long before `at` the service had the call.
    pub(crate) waited: u64,
    /// The length of the command's own timeout if that timeout ended the call, or else zero.
    pub(crate) expired: u64,
    pub(crate) error: bool,
    pub(crate) slow: bool,
}

impl Sample {
    pub(crate) fn bears_on_health(&self) -> bool {
        self.error || self.outcome == Outcome::Success
    }
}

pub(crate) struct Meter {
    pub(crate) callers: CallerMeter,
    pub(crate) timeouts: TimeoutMeter,
    pub(crate) errors: ErrorSampler,
    counters: Counters<COUNTERS>,
    latency: Distribution,
    /// The latencies of failures and timeouts, which are also in `latency`. The latency of answers is the difference
    /// between the two, so an answer is recorded only once.
    fault_latency: OnceLock<Box<Distribution>>,
    batch_sizes: OnceLock<Box<Distribution>>,
    poll_waits: OnceLock<Box<Distribution>>,
    /// The totals of `HEALTH` when health was last reset.
    health_start: Mutex<[u64; HEALTH.len()]>,
}

impl Meter {
    pub(crate) fn new(span: u64) -> Self {
        let meter = Self {
            callers: CallerMeter::new(span),
            timeouts: TimeoutMeter::default(),
            errors: ErrorSampler::default(),
            counters: Counters::new(span),
            latency: Distribution::new(span),
            fault_latency: OnceLock::new(),
            batch_sizes: OnceLock::new(),
            poll_waits: OnceLock::new(),
            health_start: Mutex::default(),
        };
        meter.retune(span);
        meter
    }

    pub(crate) fn retune(&self, span: u64) {
        self.callers.set_span(span);
        self.timeouts.retune(span);
        self.counters.set_span(span);
        self.latency.set_span(span);
        for distribution in [&self.batch_sizes, &self.poll_waits].into_iter().filter_map(OnceLock::get) {
            distribution.set_span(span);
        }
    }

    /// Records a call. Returns whether the window moved, which can change health even if the call does not.
    #[inline]
    pub(crate) fn record(&self, sample: &Sample) -> bool {
        let moved = self.counters.advance(sample.at);
        let local = self.counters.local();
        local.add(sample.outcome as usize, 1);
        if sample.slow {
            local.add(SLOW, 1);
        }
        if sample.outcome.has_latency() {
            let units = Latency::units(sample.latency);
            local.add(LATENCY, units);
            self.latency.record(sample.at, units);
        }
        if sample.error || sample.outcome.is_fault() {
            self.record_error(sample);
        }
        moved
    }

    #[inline(never)]
    fn record_error(&self, sample: &Sample) {
        let (local, health) = (self.counters.local(), Health::default().with(sample));
        local.add(TIMEOUTS, health.timeouts);
        local.add(REJECTIONS, health.rejections);
        local.add(ERRORS, health.errors);
        if sample.outcome.is_fault() {
            // Only the lifetime values are read, so the window never has to move.
            let faults = self.fault_latency.get_or_init(|| Box::new(Distribution::new(MAX_NANOS)));
            faults.record(sample.at, Latency::units(sample.latency));
        }
        if sample.outcome == Outcome::Timeout {
            self.timeouts.record_timeout(sample);
        }
    }

    /// Counts an action, and returns whether the window moved.
    pub(crate) fn record_action(&self, now: Tick, action: Action) -> bool {
        let moved = self.counters.advance(now);
        self.counters.local().add(OUTCOMES + action as usize, 1);
        moved
    }

    pub(crate) fn record_batch(&self, now: Tick, span: u64, size: usize) {
        self.batch_sizes.get_or_init(|| Box::new(Distribution::new(span))).record(now, size as u64);
    }

    pub(crate) fn record_poll_wait(&self, now: Tick, span: u64, nanos: u64) {
        self.poll_waits.get_or_init(|| Box::new(Distribution::new(span))).record(now, Latency::units(nanos));
    }

    /// Returns the rolling p99 of the time that calls waited to be polled.
    pub(crate) fn poll_wait(&self, now: Tick) -> Option<Duration> {
        Latency::new(self.poll_waits.get()?.read(now).1, 0).percentile(99.0)
    }

    pub(crate) fn health(&self, now: Tick) -> Health {
        let start = *self.health_start.lock();
        let (totals, rolling) = self.counters.read(now, HEALTH);
        let [successes, errors, timeouts, rejections, slow] =
            array::from_fn(|at| rolling[at].min(totals[at] - start[at]));
        Health { calls: successes + errors, errors, timeouts, rejections, slow }
    }

    /// Resets health, but keeps `kept_successes` of the successes that were just counted.
    pub(crate) fn reset_health(&self, kept_successes: u64) {
        let mut start = self.health_start.lock();
        *start = self.counters.totals(HEALTH);
        start[0] -= kept_successes;
    }

    /// Returns the lifetime and the rolling counts.
    pub(crate) fn counts(&self, now: Tick) -> (Counts, Counts) {
        let (lifetime, rolling) = self.counters.read(now, array::from_fn(|index| index));
        (Counts(lifetime), Counts(rolling))
    }

    /// Returns the lifetime and the rolling latency.
    pub(crate) fn latency(&self, now: Tick) -> (Latency, Latency) {
        let ([lifetime_sum], [rolling_sum]) = self.counters.read(now, [LATENCY]);
        let (lifetime, rolling) = self.latency.read(now);
        (Latency::new(lifetime, lifetime_sum), Latency::new(rolling, rolling_sum))
    }

    /// Returns the `lifetime` latency without the calls that failed or timed out.
    pub(crate) fn answer_latency(&self, lifetime: &Latency, now: Tick) -> Latency {
        self.fault_latency.get().map_or_else(|| lifetime.clone(), |faults| lifetime.without(&faults.read(now).0))
    }

    /// Returns the lifetime and the rolling batch sizes.
    pub(crate) fn batch_sizes(&self, now: Tick) -> (Histogram, Histogram) {
        self.batch_sizes.get().map(|sizes| sizes.read(now)).unwrap_or_default()
    }
}
