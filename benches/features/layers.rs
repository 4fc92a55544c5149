//! Each layer alone over a service that does nothing.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::{Either, try_join_all};
use futures::{FutureExt, StreamExt};
use tower::util::MapRequestLayer;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::{
    AdaptiveLimitLayer, CacheLayer, CircuitBreakerLayer, Collapser, Command, Error, FallbackLayer, Guard, HedgeLayer,
    KeyedLayer, RateLimitLayer, Registry, RequestCacheLayer, RequestContextLayer, RetryLayer, SpanLayer, StandardLayer,
    Verdict,
};

use crate::harness::{Contender, Echo, Load};

const HOUR: Duration = Duration::from_hours(1);

fn command() -> Command {
    Registry::new().command("bench")
}

fn standard(command: &Command) -> StandardLayer {
    StandardLayer::new(command, 1_000, HOUR)
}

/// Calls through a shared reference, as a handler does with the application's state.
fn shared<S, F, E>(
    name: &'static str,
    load: Load,
    state: S,
    call: impl Fn(&S, u64) -> F + Copy + Send + 'static,
) -> Contender
where
    S: Sync + 'static,
    F: Future<Output = Result<u64, E>> + Send,
    E: fmt::Debug + Send,
{
    let state = &*Box::leak(Box::new(state));
    Contender::echoing(name, load, service_fn(move |id| call(state, id)))
}

fn watched(load: Load) -> Contender {
    let registry = Registry::new();
    tokio::spawn(registry.events().for_each(|_| ready(())));
    Contender::echoing(
        "standard stack, with a subscriber to every event",
        load,
        standard(&registry.command("bench")).layer(Echo(load)),
    )
}

fn keyed(name: &'static str, keys: u64, load: Load) -> Contender {
    let layer =
        KeyedLayer::new(&Registry::new(), "bench", move |id: &u64| Some(id % keys), |command, _| standard(&command));
    Contender::echoing(name, load, layer.layer(Echo(load)))
}

fn cache_misses(load: Load) -> Contender {
    let next = Arc::new(AtomicU64::new(0));
    let layer = CacheLayer::new(&command(), HOUR, move |_: &u64| Some(next.fetch_add(1, Relaxed)));
    Contender::echoing("cache: a miss that evicts", load, layer.layer(Echo(load)))
}

/// One incoming request that makes `calls` calls at once, for keys from `key`.
fn fanning_out<S>(name: &'static str, calls: u64, key: fn(u64) -> u64, load: Load, service: S) -> Contender
where
    S: Service<u64, Response = u64, Error = Error, Future: Send + 'static> + Clone + Send + 'static,
{
    let handler = service_fn(move |id: u64| {
        try_join_all((0..calls).map(|call| service.clone().oneshot(key(call)))).map(move |answers| {
            answers.map(|answers| if answers.into_iter().eq((0..calls).map(key)) { id } else { !id })
        })
    });
    Contender::echoing(name, load, RequestContextLayer::new().layer(handler)).each_of(calls)
}

fn collapsed(name: &'static str, keys: u64, load: Load) -> Contender {
    let command = command();
    let batch = service_fn(|ids: Vec<u64>| {
        ready(Ok::<_, fmt::Error>(ids.into_iter().map(|id| (id, id)).collect::<HashMap<_, _>>()))
    });
    fanning_out(name, keys, |call| call, load, Collapser::new(&command, batch).max_batch(keys as usize))
}

fn retried(load: Load) -> Contender {
    let registry = Registry::new();
    let source = registry.source("bench");
    source.set(Scope::command("bench"), Setting::BudgetEnabled, false).expect("valid");
    source.set(Scope::command("bench"), Setting::RetryBackoff, Duration::ZERO).expect("valid");
    let flaky = service_fn(move |(id, attempts): (u64, Arc<AtomicU64>)| match attempts.fetch_add(1, Relaxed) {
        0 => Either::Left(ready(Err(fmt::Error))),
        _ => Either::Right(Echo(load).call(id)),
    });
    let layers = (MapRequestLayer::new(|id| (id, Arc::default())), RetryLayer::new(&registry.command("bench")));
    Contender::echoing("retry: a failure, then a success", load, layers.layer(flaky))
}

pub fn contenders(load: Load) -> Vec<Contender> {
    let echo = Echo(load);
    let request_cache = || RequestCacheLayer::new(&command(), |id: &u64| Some(*id)).layer(echo);
    let (apart, judged, sick) = (command(), command().classify_answers(|_: &u64| Verdict::Success), command());
    let split = (CircuitBreakerLayer::new(&apart), MapRequestLayer::new(|id: u64| id), standard(&apart));
    let failing = (FallbackLayer::value(&sick, 0), CircuitBreakerLayer::new(&sick).min_calls(u32::MAX as usize));
    let failing = failing.layer(service_fn(|_: u64| ready(Err::<u64, _>(fmt::Error))));
    vec![
        Contender::echoing("standard stack", load, standard(&command()).layer(echo)),
        Contender::echoing("standard stack, and a breaker with other middleware between", load, split.layer(echo)),
        Contender::echoing("standard stack, with a classifier of answers", load, standard(&judged).layer(echo)),
        Contender::echoing(
            "standard stack, in a fresh request context",
            load,
            (RequestContextLayer::new(), standard(&command())).layer(echo),
        ),
        shared("standard stack, cloned for each call", load, standard(&command()).layer(echo), |stack, id| {
            stack.clone().oneshot(id)
        }),
        shared("standard stack, as a guard", load, Guard::new(standard(&command())), move |guard, id| {
            guard.run(Echo(load).call(id))
        }),
        watched(load),
        keyed("standard stack for each of 10 keys", 10, load),
        keyed("standard stack for each of 1,000 keys", 1_000, load),
        Contender::new("breaker and fallback: a failure", load, failing, |_, result| {
            result.as_ref().is_ok_and(|answer| *answer == 0)
        }),
        Contender::echoing("adaptive limit", load, adaptive(load)),
        Contender::echoing(
            "rate limit",
            load,
            RateLimitLayer::new(&command(), u32::MAX as usize, Duration::from_secs(1)).layer(echo),
        ),
        Contender::echoing("span, with nobody listening", load, SpanLayer::new(&command()).layer(echo)),
        Contender::echoing("retry: a success", load, RetryLayer::new(&command()).layer(echo)),
        retried(load),
        Contender::echoing("hedge: a first answer in time", load, HedgeLayer::new(&command()).delay(HOUR).layer(echo)),
        cache_misses(load),
        fanning_out("request cache: each of 2 calls for one key", 2, |_| 0, load, request_cache()),
        fanning_out("request cache: each of 500 calls for 50 keys", 500, |call| call % 50, load, request_cache()),
        collapsed("collapser: each key of a batch of 4", 4, load),
        collapsed("collapser: each key of a batch of 500", 500, load),
    ]
}

fn adaptive(load: Load) -> tower_hystrix::adaptive::AdaptiveLimit<Echo> {
    let registry = Registry::new();
    registry.source("bench").set(Scope::command("bench"), Setting::AdaptiveMinLimit, 1_000_usize).expect("valid");
    AdaptiveLimitLayer::new(&registry.command("bench")).layer(Echo(load))
}
