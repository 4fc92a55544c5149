//! One sick replica of three. Every contender balances with tower's `Balance`, by calls in flight.

use std::ops::Range;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;
use tower::balance::p2c::Balance;
use tower::buffer::Buffer;
use tower::discover::ServiceList;
use tower::load::{CompleteOnResponse, PendingRequests};
use tower::{Layer, ServiceExt};
use tower_hystrix::{Registry, Replicas, RetryLayer, StandardLayer};
use tower_resilience::outlier::{OutlierDetectionLayer, OutlierDetector};

use crate::contenders::{ALL, Contender, LIMIT, TIMEOUT, boxed, fallback_of, resilience_limits, with_fallback};
use crate::dependency::{Dependency, Fault};
use crate::incidents::PATIENT;
use crate::load::{Call, Callers, Ending, arrivals};
use crate::net::{Http, Server, calling, client_of};
use crate::score::{cell, count, during, recovery, row};

/// The last one gets sick.
const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone)]
pub struct SickReplica {
    pub fault: Fault,
    pub patience: Duration,
    pub sick: Range<f64>,
    pub seconds: f64,
}

pub async fn table(is_wanted: impl Fn(&str) -> bool) {
    for (name, fault) in [("One replica of three fails", Fault::Fails), ("One replica of three hangs", Fault::Hangs)] {
        if !is_wanted(name) {
            continue;
        }
        let incident = SickReplica { fault, patience: PATIENT, sick: 1.0..10.0, seconds: 20.0 };
        let entries = ALL.map(|contender| (contender, false)).into_iter().chain([(Contender::Hystrix, true)]);
        let runs = join_all(entries.map(|(contender, retries)| incident.run(contender, retries))).await;
        let has_share = |calls: &[Call]| count(calls, |call| call.ending == Ending::Answered(b'c')) * 8 >= calls.len();
        let describe = |calls: &Vec<Call>| {
            let recovery = recovery(calls, &(incident.sick.end..incident.seconds), has_share);
            format!("{}, {recovery}", cell(&during(calls, &incident.sick)))
        };
        let cells: Vec<_> = runs.iter().map(describe).collect();
        row(name, &cells[..ALL.len()]);
        let sick: Vec<_> = runs.iter().map(|calls| during(calls, &incident.sick)).collect();
        let failed: Vec<_> = sick.iter().map(|calls| count(calls, |call| !call.is_answered())).collect();
        eprintln!("  with a retry: {}; of {} calls, unanswered: {failed:?}", cells[ALL.len()], sick[0].len());
    }
}

impl SickReplica {
    pub async fn run(&self, contender: Contender, retries: bool) -> Vec<Call> {
        let start = Instant::now() + Duration::from_millis(200);
        let replicas = NAMES.map(|name| {
            let fault = if name == "c" { self.fault } else { Fault::None };
            Dependency { name, ..Dependency::with(fault) }.serve(start, &self.sick)
        });
        let endpoints = NAMES.into_iter().zip(&replicas).map(|(name, replica)| (name, client_of(replica.address)));
        let server = Server::start(1, || calling(balanced(contender, retries, endpoints.collect())));
        // Each phase has its own arrivals, so that the sick one has just 100 a second.
        let phases = [0.0..self.sick.start, self.sick.clone(), self.sick.end..self.seconds];
        let due = phases
            .iter()
            .flat_map(|phase| arrivals(100.0, phase.end - phase.start).into_iter().map(|due| due + phase.start));
        Callers::waiting(self.patience).run(server.address, start, &due.collect::<Vec<_>>()).await
    }
}

fn balanced(contender: Contender, retries: bool, endpoints: Vec<(&'static str, Http)>) -> Http {
    if contender == Contender::Hystrix {
        let registry = Registry::new();
        let command = registry.http_client("dependency");
        let stack = |replica| StandardLayer::new(&replica, LIMIT, TIMEOUT);
        let (replicas, fallback) = (Replicas::fixed(&registry, &command, endpoints, stack), fallback_of(&command));
        return if retries {
            boxed((fallback, RetryLayer::new(&command)).layer(replicas))
        } else {
            boxed(fallback.layer(replicas))
        };
    }
    // tower-resilience advises its outlier detection for replicas, in place of a breaker.
    let detector = OutlierDetector::new().max_ejection_percent(50);
    let guard = |(name, endpoint): (&str, Http)| {
        let guarded = if contender == Contender::Resilience {
            detector.register(name, 5);
            let layer = OutlierDetectionLayer::builder().detector(detector.clone()).instance_name(name).build();
            Http::new(
                layer.expect("valid").layer(resilience_limits(endpoint)).map_err(|error| error.to_string().into()),
            )
        } else {
            contender.limited(endpoint)
        };
        PendingRequests::new(guarded, CompleteOnResponse::default())
    };
    let list = ServiceList::new::<axum::extract::Request>(endpoints.into_iter().map(guard).collect::<Vec<_>>());
    let balanced = Http::new(Buffer::new(Balance::new(list), 1_024));
    if contender == Contender::NoGuard { balanced } else { with_fallback(balanced) }
}
