//! This crate, with all of its metrics on, beside tower, seatbelt and tower-resilience in one run.
//!
//! `cargo bench -p benches --bench peers [-- SECTION]`

#[path = "../harness/mod.rs"]
mod harness;
mod stacks;

use futures::FutureExt;
use harness::{Contender, Echo, Load, Timings, table};
use stacks::{FALLBACK, HOUR, LIMIT, TIMEOUT};
use tower::{Layer, Service, ServiceBuilder, service_fn};
use tower_hystrix::fallback::FromCause;
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, Command, Error, ErrorKind, FallbackError, FallbackLayer, Registry, SemaphoreLayer,
    StandardLayer, TimeoutLayer,
};

const OURS: &str = "tower-hystrix";
const OUR_STANDARD: &str = "tower-hystrix: StandardLayer with a fallback";
const OUR_FOUR: &str = "tower-hystrix: its four layers, stacked by hand";
const SEATBELT_THREE: &str = "seatbelt: fallback, breaker, timeout";
const RESILIENCE_FOUR: &str = "tower-resilience: fallback, breaker, bulkhead, timeout";

fn command() -> Command {
    Registry::new().command("bench")
}

type Answer = std::future::Ready<Result<u64, FallbackError>>;

fn fallback(command: &Command) -> FallbackLayer<FromCause<impl FnOnce(Error) -> Answer + Clone + use<>>> {
    FallbackLayer::new(command, |_| std::future::ready(Ok(FALLBACK)))
}

fn four_layers(load: Load) -> Contender {
    let command = command();
    let layers = (
        fallback(&command),
        CircuitBreakerLayer::new(&command),
        SemaphoreLayer::new(&command, LIMIT),
        TimeoutLayer::new(&command, TIMEOUT),
    );
    Contender::echoing(OUR_FOUR, load, layers.layer(Echo(load)))
}

fn whole_stacks(load: Load) -> Vec<Contender> {
    let standard = StandardLayer::new(&command(), LIMIT, TIMEOUT).fallback(|_| std::future::ready(Ok(FALLBACK)));
    let seatbelt = (stacks::seatbelt_fallback(), stacks::seatbelt_breaker(), stacks::seatbelt_timeout());
    let resilience = ServiceBuilder::new()
        .layer(stacks::resilience_fallback())
        .layer(stacks::resilience_breaker())
        .layer(stacks::resilience_bulkhead())
        .layer(stacks::resilience_timeout());
    vec![
        Contender::echoing("no layer", load, Echo(load)),
        Contender::echoing(OUR_STANDARD, load, standard.layer(Echo(load))),
        four_layers(load),
        Contender::echoing(SEATBELT_THREE, load, seatbelt.layer(Echo(load))),
        Contender::echoing(RESILIENCE_FOUR, load, resilience.service(Echo(load))),
    ]
}

fn single_layers(load: Load) -> Vec<Contender> {
    let parts = || {
        let command = command();
        let breaker = CircuitBreakerLayer::new(&command);
        (fallback(&command), breaker, SemaphoreLayer::new(&command, LIMIT), TimeoutLayer::new(&command, TIMEOUT))
    };
    let (a, b, c, d) = (parts(), parts(), parts(), parts());
    let echo = Echo(load);
    vec![
        Contender::echoing("no layer", load, echo),
        four_layers(load),
        Contender::echoing("the same less fallback", load, (a.1, a.2, a.3).layer(echo)),
        Contender::echoing("the same less breaker", load, (b.0, b.2, b.3).layer(echo)),
        Contender::echoing("the same less limit", load, (c.0, c.1, c.3).layer(echo)),
        Contender::echoing("the same less timeout", load, (d.0, d.1, d.2).layer(echo)),
        Contender::echoing("tower-hystrix: one layer alone (breaker)", load, parts().1.layer(echo)),
        Contender::echoing("fallback: seatbelt", load, stacks::seatbelt_fallback().layer(echo)),
        Contender::echoing("fallback: tower-resilience", load, stacks::resilience_fallback().layer(echo)),
        Contender::echoing("breaker: seatbelt", load, stacks::seatbelt_breaker().layer(echo)),
        Contender::echoing("breaker: tower-resilience", load, stacks::resilience_breaker().layer(echo)),
        Contender::echoing(
            "limit: tower",
            load,
            ServiceBuilder::new().load_shed().concurrency_limit(LIMIT).service(echo),
        ),
        Contender::echoing("limit: tower-resilience", load, stacks::resilience_bulkhead().layer(echo)),
        Contender::echoing("timeout: tower", load, ServiceBuilder::new().timeout(TIMEOUT).service(echo)),
        Contender::echoing("timeout: seatbelt", load, stacks::seatbelt_timeout().layer(echo)),
        Contender::echoing("timeout: tower-resilience", load, stacks::resilience_timeout().layer(echo)),
    ]
}

fn open_circuits(load: Load) -> Vec<Contender> {
    /// Fails calls until the circuit opens. After that the service answers, so an error is a rejection.
    fn opened<S: Service<u64>>(mut service: S) -> S {
        (0..100).for_each(|_| assert!(service.call(u64::MAX).now_or_never().expect("ready").is_err()));
        service
    }
    let sick = service_fn(|id: u64| std::future::ready(if id == u64::MAX { Err(std::fmt::Error) } else { Ok(id) }));
    let ours = opened(CircuitBreakerLayer::new(&command()).open_for(HOUR).layer(sick));
    vec![
        Contender::new(OURS, load, ours, |_, result| {
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::CircuitOpen)
        }),
        Contender::new("seatbelt", load, opened(stacks::seatbelt_breaker().layer(sick)), |_, result| result.is_err()),
    ]
}

fn cache_hits(load: Load) -> Vec<Contender> {
    const KEYS: u64 = 100;
    // Only a hit can answer a later request with an earlier one.
    fn is_hit<E>(request: u64, result: &Result<u64, E>) -> bool {
        result.as_ref().is_ok_and(|answer| *answer == request % KEYS)
    }
    let ours = CacheLayer::new(&command(), HOUR, |id: &u64| Some(id % KEYS));
    vec![
        Contender::new(OURS, load, ours.layer(Echo(load)), is_hit),
        Contender::new("tower-resilience", load, stacks::resilience_cache(KEYS).layer(Echo(load)), is_hit),
    ]
}

fn print_ratio(label: &str, timings: &[Timings; 2], ratio: impl Fn(&Timings) -> f64) {
    let [a, b] = timings.each_ref().map(ratio);
    println!("  {:<60} {a:>8.2}x {b:>8.2}x", format!("=> {label}"));
}

fn main() {
    if let Some(timings) = table("stacks", whole_stacks) {
        for (label, peer) in [("seatbelt", SEATBELT_THREE), ("tower-resilience", RESILIENCE_FOUR)] {
            print_ratio(&format!("StandardLayer's speed over {label}"), &timings, |row| {
                row.of(peer) / row.of(OUR_STANDARD)
            });
        }
    }
    if let Some(timings) = table("layers", single_layers) {
        for layer in ["fallback", "breaker", "limit", "timeout"] {
            print_ratio(&format!("cheapest peer's {layer} over what ours adds"), &timings, |row| {
                let peers = row.rows().iter().filter(|(name, _)| name.starts_with(layer));
                let cheapest = peers.map(|(_, nanos)| *nanos).fold(f64::MAX, f64::min) - row.of("no layer");
                cheapest / (row.of(OUR_FOUR) - row.of(&format!("the same less {layer}"))).max(1.0)
            });
        }
    }
    let pairs: [(_, fn(_) -> _, _); 2] =
        [("open circuit", open_circuits, "seatbelt"), ("cache hit", cache_hits, "tower-resilience")];
    for (section, contenders, peer) in pairs {
        if let Some(timings) = table(section, contenders) {
            print_ratio(&format!("speed over {peer}"), &timings, |row| row.of(peer) / row.of(OURS));
        }
    }
}
