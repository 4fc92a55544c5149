use std::array;

use crate::metrics::{Counters, Distribution, Latency, PoolCounts};
use crate::runtime::clock::Tick;

const STARTED: usize = 0;
const COMPLETED: usize = 1;
const REJECTED: usize = 2;
const QUEUE_TIME: usize = 3;
const RUN_TIME: usize = 4;

/// A pool's figures over its lifetime, or over the rolling window.
pub(super) struct Reading {
    pub(super) counts: PoolCounts,
    pub(super) queue_time: Latency,
    pub(super) run_time: Latency,
}

/// The metrics of one pool.
pub(super) struct PoolMeter {
    counters: Counters<5>,
    queue_time: Distribution,
    run_time: Distribution,
}

impl PoolMeter {
    pub(super) fn new(span: u64) -> Self {
        Self { counters: Counters::new(span), queue_time: Distribution::new(span), run_time: Distribution::new(span) }
    }

    pub(super) fn set_span(&self, span: u64) {
        self.counters.set_span(span);
        self.queue_time.set_span(span);
        self.run_time.set_span(span);
    }

    pub(super) fn rejected(&self, now: Tick) {
        self.counters.advance(now);
        self.counters.local().add(REJECTED, 1);
    }

    pub(super) fn started(&self, now: Tick, submitted: Tick) {
        self.timed(now, submitted, [STARTED, QUEUE_TIME], &self.queue_time);
    }

    pub(super) fn completed(&self, now: Tick, started: Tick) {
        self.timed(now, started, [COMPLETED, RUN_TIME], &self.run_time);
    }

    fn timed(&self, now: Tick, since: Tick, [count, sum]: [usize; 2], times: &Distribution) {
        let units = Latency::units(now.since(since));
        self.counters.advance(now);
        let local = self.counters.local();
        local.add(count, 1);
        local.add(sum, units);
        times.record(now, units);
    }

    /// The lifetime and the rolling figures.
    pub(super) fn read(&self, now: Tick) -> (Reading, Reading) {
        let counts = self.counters.read::<5>(now, array::from_fn(|index| index));
        let (queued, ran) = (self.queue_time.read(now), self.run_time.read(now));
        let reading = |counts: [u64; 5], queued, ran| Reading {
            counts: PoolCounts { started: counts[STARTED], completed: counts[COMPLETED], rejected: counts[REJECTED] },
            queue_time: Latency::new(queued, counts[QUEUE_TIME]),
            run_time: Latency::new(ran, counts[RUN_TIME]),
        };
        (reading(counts.0, queued.0, ran.0), reading(counts.1, queued.1, ran.1))
    }
}
