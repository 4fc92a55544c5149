//! The short version, for this crate alone. Callers wait as long as it takes, so its counts hold on a busy machine.

use std::time::Duration;

use tokio::time::Instant;
use tower_hystrix::{Outcome, Registry};

use crate::contenders::{Contender, LIMIT};
use crate::cpu::Computing;
use crate::dependency::{Dependency, Fault};
use crate::incidents::{Cause, Incident};
use crate::load::{Call, Callers, Ending, arrivals};
use crate::net::Server;
use crate::replicas::SickReplica;
use crate::score::count;

const PATIENCE: Duration = Duration::from_mins(1);

pub async fn run() {
    let with = |fault| Cause::Dependency(Dependency::with(fault));
    tokio::join!(
        open_circuit_answers_with_fallbacks(with(Fault::Hangs)),
        open_circuit_answers_with_fallbacks(with(Fault::Stalls)),
        open_circuit_answers_with_fallbacks(Cause::Blocking),
    );
    healthy_circuit_stays_closed(Cause::Burst(3 * LIMIT), "dependency").await;
    let calls = healthy_circuit_stays_closed(Cause::SlowReaders, "route").await;
    assert_eq!(count(&calls, Call::is_answered), calls.len(), "slow readers take nothing from the other callers");
    for fault in [Fault::Fails, Fault::Hangs] {
        sick_replica_costs_few_calls(fault).await;
    }
    for is_http2 in [false, true] {
        computing_server_sheds(is_http2).await;
    }
    println!("all counts hold");
}

fn incident(cause: Cause, seconds: f64, sick_for: f64) -> Incident {
    Incident { cause, rate: 40.0, patience: PATIENCE, sick: 0.0..sick_for, seconds }
}

async fn open_circuit_answers_with_fallbacks(cause: Cause) {
    let (registry, incident) = (Registry::new(), incident(cause, 4.0, 3_600.0));
    let calls = incident.run(Contender::Hystrix, registry.clone()).await;
    assert_eq!(count(&calls, |call| call.ending == Ending::Fallback), calls.len());
    assert!(registry.http_client("dependency").circuit().state().is_open());
}

async fn healthy_circuit_stays_closed(cause: Cause, name: &str) -> Vec<Call> {
    let registry = Registry::new();
    let calls = incident(cause, 1.0, 1.0).run(Contender::Hystrix, registry.clone()).await;
    assert_eq!(count(&calls, |call| matches!(call.ending, Ending::Late | Ending::Failed)), 0);
    assert_eq!(registry.snapshot().command(name).expect("a command").lifetime[Outcome::CircuitOpen], 0);
    calls
}

async fn sick_replica_costs_few_calls(fault: Fault) {
    let incident = SickReplica { fault, patience: PATIENCE, sick: 0.0..3.0, seconds: 3.0 };
    let (once, retried) = tokio::join!(incident.run(Contender::Hystrix, false), incident.run(Contender::Hystrix, true));
    let [once, retried] = [once, retried].map(|calls| count(&calls, |call| !call.is_answered()));
    // With no ejection, a third of the 300 calls would fail. A stalled machine sends several before the first ends.
    assert!((1..50).contains(&once), "{once} calls failed");
    // Only a spent budget, of 10 retries and 15% of the calls, loses one.
    assert!(retried <= once.saturating_sub(10), "{retried} calls failed with a retry, and {once} without");
}

async fn computing_server_sheds(is_http2: bool) {
    let (registry, computing) = (Registry::new(), Computing { millis: 20, workers: 1, is_http2, awaits: false });
    let server = Server::start(1, || Contender::Hystrix.route(&registry, computing.route()));
    let callers = Callers { patience: PATIENCE, is_http2 };
    let calls = callers.run(server.address, Instant::now(), &arrivals(200.0, 3.0)).await;
    let (answered, route) = (count(&calls, Call::is_answered) as u64, registry.http_server("route").snapshot());
    let shed = route.lifetime[Outcome::SemaphoreFull];
    assert!(answered >= 20 && shed >= 200, "{answered} answered and {shed} shed, at four times the capacity");
    assert_eq!((route.lifetime[Outcome::Success], answered + shed), (answered, calls.len() as u64));
    assert!(route.poll_wait.is_some() && !route.circuit.is_open());
}
