//! The three experiments of the manual's page on overload.

use std::time::Duration;

use tower::ServiceBuilder;
use tower_hystrix::{AdaptiveLimitLayer, HedgeLayer, Registry, RetryLayer, SemaphoreLayer, TimeoutLayer};

use super::simulation::{Phase, Tally, Work, simulate};

const SEED: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    None,
    Fixed(usize),
    Adaptive,
}

/// A server that is offered three times its capacity, loses half of its workers, and gets them back.
#[derive(Clone, Copy, Debug)]
pub struct Overload {
    pub workers: usize,
    pub service_time: Duration,
    pub work: Work,
    /// The length of each of the three phases, in service times.
    pub length: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// Good answers, as a share of those that the server could have given.
    pub goodput: f64,
    /// The p99 of good answers, divided by the p99 of the unloaded server.
    pub p99: f64,
}

impl Overload {
    /// Returns the figures of each phase and then of the whole run. Callers give up after ten service times.
    pub fn run(self, limit: Limit) -> [Figures; 4] {
        let Self { workers, service_time, work, length } = self;
        let full = Phase { length, load: 3.0 * workers as f64, workers, work, failing: 0.0 };
        let phases = [full, Phase { workers: workers / 2, ..full }, full];

        let command = Registry::new().command("server");
        let timeout = ServiceBuilder::new().layer(TimeoutLayer::new(&command, service_time * 10));
        let mut tallies = match limit {
            Limit::None => simulate(service_time, &phases, SEED, |server| timeout.service(server)),
            Limit::Fixed(limit) => simulate(service_time, &phases, SEED, |server| {
                ServiceBuilder::new().layer(SemaphoreLayer::new(&command, limit)).service(timeout.service(server))
            }),
            Limit::Adaptive => simulate(service_time, &phases, SEED, |server| {
                ServiceBuilder::new().layer(AdaptiveLimitLayer::new(&command)).service(timeout.service(server))
            }),
        };
        tallies.push(Tally {
            answers: tallies.iter().flat_map(|tally| tally.answers.clone()).collect(),
            ..Tally::default()
        });

        let idle = Phase { length: 100, load: 100.0, workers: 1_000, ..full };
        let unloaded = simulate(service_time, &[idle], SEED, |server| server)[0].p99();
        let [first, second, third] = phases.map(|phase| phase.workers as f64 * f64::from(length));
        let capacities = [first, second, third, first + second + third];
        std::array::from_fn(|at| Figures {
            goodput: tallies[at].answers.len() as f64 / capacities[at],
            p99: tallies[at].p99() / unloaded,
        })
    }
}

/// Sends about 20,000 calls of 10 ms to a server with spare capacity, after 2,000 healthy calls.
fn roomy<S: tower::Service<(), Response = ()>>(
    work: Work,
    failing: f64,
    guard: impl FnOnce(super::simulation::Server) -> S,
) -> Tally {
    let phase = Phase { length: 2_000, load: 10.0, workers: 100, work, failing };
    let phases = [Phase { length: 200, failing: 0.0, ..phase }, phase];
    simulate(Duration::from_millis(10), &phases, SEED, guard).remove(1)
}

/// Retries against a server that fails this share of calls.
pub fn retries(failing: f64, layer: Option<RetryLayer>) -> Tally {
    match layer {
        Some(layer) => roomy(Work::Even, failing, |server| ServiceBuilder::new().layer(layer).service(server)),
        None => roomy(Work::Even, failing, |server| server),
    }
}

/// Hedging against a server on which 2% of calls take twenty times as long.
pub fn stragglers(layer: Option<HedgeLayer>) -> Tally {
    match layer {
        Some(layer) => roomy(Work::Stragglers, 0.0, |server| ServiceBuilder::new().layer(layer).service(server)),
        None => roomy(Work::Stragglers, 0.0, |server| server),
    }
}

impl Tally {
    pub fn answered(&self) -> f64 {
        self.answers.len() as f64 / self.offered as f64
    }

    /// Returns the extra load on the server, beyond one request for each call.
    pub fn added_load(&self) -> f64 {
        self.attempts as f64 / self.offered as f64 - 1.0
    }
}
