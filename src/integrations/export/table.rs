//! Every exported metric.

use super::MetricKind::{Counter, Gauge, Histogram};
use super::{Metric, Observations, SECONDS, per_command, per_command_and, per_pool};
use crate::metrics::{self, CircuitState, Latency, Received};
use crate::outcome::{Action, Outcome};

/// Bucket bounds in seconds. They are densest around common timeouts, because a percentile is only as precise as its
/// bucket.
const TIMES: &[f64] = &[
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0, 1.5, 2.5,
    5.0, 10.0, 30.0, 60.0,
];
const SIZES: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1_000.0];

pub(crate) const METRICS: &[Metric] = &[
    Metric {
        name: "hystrix.calls",
        unit: "{call}",
        help: "Calls that have ended, by outcome.",
        kind: Counter(|all| {
            per_command_and(all, "outcome", Outcome::ALL, |command, of| (of.name(), command.lifetime[of]))
        }),
    },
    Metric {
        name: "hystrix.actions",
        unit: "{action}",
        help: "Fallbacks, retries, hedges and other things that layers did about calls.",
        kind: Counter(|all| {
            per_command_and(all, "action", Action::ALL, |command, of| (of.name(), command.lifetime[of]))
        }),
    },
    Metric {
        name: "hystrix.callers",
        unit: "{caller}",
        help: "Callers, by what they received after any retries, hedges and fallbacks.",
        kind: Counter(|all| {
            per_command_and(all, "received", Received::ALL, |command, of| (of.name(), command.lifetime_callers[of]))
        }),
    },
    Metric {
        name: "hystrix.call.duration",
        unit: SECONDS,
        help: "Time to the head of the response, of calls that reached the service and were not cancelled.",
        kind: Histogram(TIMES, |all| per_command(all, |command| Some(times(&command.lifetime_latency)))),
    },
    Metric {
        name: "hystrix.circuit.state",
        unit: "{state}",
        help: "0 closed, 1 forced closed, 2 half open, 3 open, 4 forced open.",
        kind: Gauge(|all| per_command(all, |command| Some(severity(command.circuit)))),
    },
    Metric {
        name: "hystrix.active_calls",
        unit: "{call}",
        help: "Calls that have begun and not ended.",
        kind: Gauge(|all| per_command(all, |command| Some(command.in_flight))),
    },
    Metric {
        name: "hystrix.peak_active_calls",
        unit: "{call}",
        help: "The most calls that were active at once in the last minute.",
        kind: Gauge(|all| per_command(all, |command| Some(command.minute_peak_in_flight))),
    },
    Metric {
        name: "hystrix.open_streams",
        unit: "{stream}",
        help: "Responses whose body has not ended.",
        kind: Gauge(|all| per_command(all, |command| Some(command.streams))),
    },
    Metric {
        name: "hystrix.waiting_calls",
        unit: "{call}",
        help: "Calls that wait for a permit.",
        kind: Gauge(|all| per_command(all, |command| command.limit.map(|_| command.waiting))),
    },
    Metric {
        name: "hystrix.permits.taken",
        unit: "{permit}",
        help: "Calls that count against the concurrency limit.",
        kind: Gauge(|all| per_command(all, |command| command.limit.map(|_| command.permits))),
    },
    Metric {
        name: "hystrix.permits.limit",
        unit: "{permit}",
        help: "The concurrency limit in force, fixed or adaptive.",
        kind: Gauge(|all| per_command(all, |command| command.limit)),
    },
    Metric {
        name: "hystrix.batch.size",
        unit: "{key}",
        help: "Keys in each batch of a collapser.",
        kind: Histogram(SIZES, |all| {
            per_command(all, |command| command.is_collapser().then(|| sizes(&command.lifetime_batch_sizes)))
        }),
    },
    Metric {
        name: "hystrix.pool.threads",
        unit: "{thread}",
        help: "Threads that exist.",
        kind: Gauge(|all| per_pool(all, |pool| pool.threads)),
    },
    Metric {
        name: "hystrix.pool.max_threads",
        unit: "{thread}",
        help: "The most threads allowed.",
        kind: Gauge(|all| per_pool(all, |pool| pool.max_threads)),
    },
    Metric {
        name: "hystrix.pool.active_jobs",
        unit: "{job}",
        help: "Jobs that hold a thread.",
        kind: Gauge(|all| per_pool(all, |pool| pool.active)),
    },
    Metric {
        name: "hystrix.pool.abandoned_jobs",
        unit: "{job}",
        help: "Active jobs whose caller has left.",
        kind: Gauge(|all| per_pool(all, |pool| pool.abandoned)),
    },
    Metric {
        name: "hystrix.pool.queued_jobs",
        unit: "{job}",
        help: "Jobs that wait for a thread.",
        kind: Gauge(|all| per_pool(all, |pool| pool.queued)),
    },
    Metric {
        name: "hystrix.pool.max_queued_jobs",
        unit: "{job}",
        help: "The most jobs allowed to wait.",
        kind: Gauge(|all| per_pool(all, |pool| pool.max_queued)),
    },
    Metric {
        name: "hystrix.pool.rejected_jobs",
        unit: "{job}",
        help: "Jobs turned away because the pool was full.",
        kind: Counter(|all| per_pool(all, |pool| pool.lifetime.rejected)),
    },
    Metric {
        name: "hystrix.pool.queue.duration",
        unit: SECONDS,
        help: "How long jobs waited for a thread.",
        kind: Histogram(TIMES, |all| per_pool(all, |pool| times(&pool.lifetime_queue_time))),
    },
    Metric {
        name: "hystrix.pool.run.duration",
        unit: SECONDS,
        help: "How long jobs held their thread.",
        kind: Histogram(TIMES, |all| per_pool(all, |pool| times(&pool.lifetime_run_time))),
    },
];

/// Numbers the states so that `max` finds a fleet's worst circuit, and `>= 2` finds the circuits that reject calls.
fn severity(state: CircuitState) -> u64 {
    match state {
        CircuitState::Closed => 0,
        CircuitState::ForcedClosed => 1,
        CircuitState::HalfOpen => 2,
        CircuitState::Open => 3,
        CircuitState::ForcedOpen => 4,
    }
}

fn times(latency: &Latency) -> Observations {
    let values = latency.iter().map(|(time, count)| (time.as_secs_f64(), count)).collect();
    Observations { values, sum: latency.sum().as_secs_f64() }
}

fn sizes(sizes: &metrics::Histogram) -> Observations {
    let values: Vec<_> = sizes.iter().map(|(size, count)| (size as f64, count)).collect();
    Observations { sum: values.iter().fold(0.0, |sum, &(size, count)| sum + size * count as f64), values }
}
