//! Tracks the probes, which are the trial calls of a half-open circuit.

use super::{BreakerConfig, CallId};
use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

/// The most slots that are added for probes that call through the same circuit again from another task.
const MAX_EXTRA_SLOTS: u64 = 8;

#[derive(Debug)]
struct Probe {
    call: CallId,
    admitted: Tick,
    /// Whether the response's head was a success and its body is still arriving.
    streaming: bool,
}

#[derive(Debug, Default)]
pub(super) struct Probes {
    /// Oldest first.
    running: Vec<Probe>,
    passed: u64,
    failed: bool,
    /// Grows when this same circuit rejects a probe's nested call. Without another slot, no probe could ever succeed.
    extra_slots: u64,
    /// A longer lease, learnt from slow successes. Without it, every probe of a healthy service that is slower than the
    /// lease would be replaced before it finished.
    lease_needed: u64,
}

impl Probes {
    fn lease(&self, config: &BreakerConfig) -> u64 {
        config.probe_lease.max(self.lease_needed)
    }

    pub(super) fn have_failed(&self) -> bool {
        self.failed
    }

    pub(super) fn have_passed(&self, config: &BreakerConfig) -> bool {
        self.passed >= config.probes
    }

    /// Admits the call as a probe, or returns the nanoseconds until a slot is sure to be free.
    pub(super) fn admit(&mut self, now: Tick, call: CallId, config: &BreakerConfig) -> Result<(), u64> {
        if self.running.iter().any(|probe| probe.call == call) {
            return Ok(());
        }
        let lease = self.lease(config);
        let slots = config.probes.saturating_sub(self.passed).max(1) + self.extra_slots;
        while self.running.len() as u64 >= slots {
            // A probe whose lease has ended still counts until another call needs its slot.
            match (self.running[0].admitted + lease).since(now) {
                0 => drop(self.running.remove(0)),
                wait => return Err(wait),
            }
        }
        self.running.push(Probe { call, admitted: now, streaming: false });
        Ok(())
    }

    pub(super) fn record(&mut self, call: CallId, sample: &Sample, config: &BreakerConfig) {
        let before = self.running.len();
        self.running.retain(|probe| probe.call != call);
        match (self.running.len() < before, sample.outcome) {
            (true, Outcome::Success) if !sample.slow || config.slow_call == 0 => self.passed += 1,
            (true, Outcome::Success) => self.failed = true,
            (true, Outcome::Failure | Outcome::Timeout) if sample.error => self.failed = true,
            (true, Outcome::CircuitOpen) => self.extra_slots = (self.extra_slots + 1).min(MAX_EXTRA_SLOTS),
            (false, Outcome::Success) if sample.latency > self.lease(config) => {
                // Double the lease instead of matching the latency, so that one call that hung for hours cannot make
                // the lease hours long.
                self.lease_needed = self.lease(config).saturating_mul(2);
            }
            _ => {}
        }
    }

    pub(super) fn note_streaming(&mut self, call: CallId) {
        self.running.iter_mut().filter(|probe| probe.call == call).for_each(|probe| probe.streaming = true);
    }

    /// Ends a probe's lease early, so that the next call can take its slot. A streaming probe keeps its lease.
    pub(super) fn end_lease(&mut self, call: CallId) {
        if let Some(at) = self.running.iter().position(|probe| probe.call == call && !probe.streaming) {
            self.running[at].admitted = Tick(0);
            self.running[..=at].rotate_right(1);
        }
    }

    pub(super) fn rename(&mut self, from: CallId, to: CallId) {
        self.running.iter_mut().filter(|probe| probe.call == from).for_each(|probe| probe.call = to);
    }

    /// Counts each streaming probe that has lasted for its whole lease as a success.
    pub(super) fn pass_lasting_streams(&mut self, now: Tick, config: &BreakerConfig) {
        let (lease, before) = (self.lease(config), self.running.len());
        self.running.retain(|probe| !probe.streaming || now < probe.admitted + lease);
        self.passed += (before - self.running.len()) as u64;
    }
}
