//! The trial calls of a half-open circuit.

use super::{BreakerConfig, CallId};
use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

/// Bounds how deep one call may meet the same circuit again on other tasks.
const MAX_EXTRA_SLOTS: u64 = 8;

#[derive(Debug)]
struct Probe {
    call: CallId,
    admitted: Tick,
    /// Its head was good and its body is still flowing.
    streaming: bool,
}

#[derive(Debug, Default)]
pub(super) struct Probes {
    running: Vec<Probe>,
    passed: u64,
    failed: bool,
    /// A probe that this very circuit turned away further in needs a second slot to ever finish.
    extra_slots: u64,
    /// A healthy service slower than the lease would have every probe replaced before its verdict.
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

    /// Admits the call as a probe, or says how long until a slot is sure to be free.
    pub(super) fn admit(&mut self, now: Tick, call: CallId, config: &BreakerConfig) -> Result<(), u64> {
        if self.running.iter().any(|probe| probe.call == call) {
            return Ok(());
        }
        let lease = self.lease(config);
        let slots = config.probes.saturating_sub(self.passed).max(1) + self.extra_slots;
        while self.running.len() as u64 >= slots {
            // The oldest is first. It keeps its say until somebody needs its slot.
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
                // In steps, so that one call that had hung for hours cannot hold the circuit for as long.
                self.lease_needed = self.lease(config).saturating_mul(2);
            }
            _ => {}
        }
    }

    pub(super) fn note_streaming(&mut self, call: CallId) {
        self.running.iter_mut().filter(|probe| probe.call == call).for_each(|probe| probe.streaming = true);
    }

    /// Lets the next call that needs this one's slot have it.
    pub(super) fn end_lease(&mut self, call: CallId) {
        if let Some(at) = self.running.iter().position(|probe| probe.call == call && !probe.streaming) {
            self.running[at].admitted = Tick(0);
            self.running[..=at].rotate_right(1);
        }
    }

    pub(super) fn rename(&mut self, from: CallId, to: CallId) {
        self.running.iter_mut().filter(|probe| probe.call == from).for_each(|probe| probe.call = to);
    }

    /// A stream still healthy when its lease ends has passed.
    pub(super) fn pass_lasting_streams(&mut self, now: Tick, config: &BreakerConfig) {
        let (lease, before) = (self.lease(config), self.running.len());
        self.running.retain(|probe| !probe.streaming || now < probe.admitted + lease);
        self.passed += (before - self.running.len()) as u64;
    }
}
