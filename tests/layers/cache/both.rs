//! What holds for both caches. Each test runs once with each, inside a request context.

use std::panic::AssertUnwindSafe;

use futures::future::{join, join_all};
use futures::{FutureExt, poll};
use tower::util::BoxCloneSyncService;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, CircuitState, Command, Error, ErrorKind, FallbackLayer, Outcome, Registry,
    RequestCacheLayer, RequestContext,
};

use super::{KEY, Key, SECOND, TTL, answer, numbering};

type Cached = BoxCloneSyncService<u32, u32, Error>;

#[derive(Clone)]
enum Cache {
    Request(RequestCacheLayer<Key, u32>),
    Shared(CacheLayer<Key, u32>),
}

impl Cache {
    fn around<S>(&self, inner: S) -> Cached
    where
        S: Service<u32, Response = u32, Error: Into<tower::BoxError> + Send, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        match self {
            Self::Request(layer) => Cached::new(layer.layer(inner)),
            Self::Shared(layer) => Cached::new(layer.layer(inner)),
        }
    }

    fn invalidate(&self, key: u32) {
        match self {
            Self::Request(layer) => layer.invalidate(&key),
            Self::Shared(layer) => layer.invalidate(&key),
        }
    }

    fn clear(&self) {
        match self {
            Self::Request(layer) => layer.clear(),
            Self::Shared(layer) => layer.clear(),
        }
    }
}

fn caches(command: &Command) -> [Cache; 2] {
    [Cache::Request(RequestCacheLayer::new(command, KEY)), Cache::Shared(CacheLayer::new(command, TTL, KEY))]
}

async fn with_each(test: impl AsyncFn(Cache, Command)) {
    for kind in 0..2 {
        let command = Registry::new().command(["request cache", "shared cache"][kind]);
        RequestContext::new().scope(test(caches(&command)[kind].clone(), command.clone())).await;
        assert_idle(&command);
    }
}

async fn in_turn(service: &mut Cached, requests: &[u32]) -> Vec<u32> {
    let mut answers = Vec::new();
    for &request in requests {
        answers.push(answer(service.call(request)).await.unwrap());
    }
    answers
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_kept_under_its_key_and_a_request_with_none_passes_through() {
    with_each(async |cache, command| {
        assert_eq!(in_turn(&mut cache.around(numbering()), &[7, 8, 7, 0, 0, 8]).await, [1, 2, 1, 3, 4, 2]);
        assert_counts(&command, &[(Outcome::Success, 4), (Outcome::CacheHit, 2)]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn entries_belong_to_the_layer_value_and_not_to_the_command() {
    with_each(async |cache, command| {
        let mock = numbering();
        assert_eq!(in_turn(&mut cache.around(mock.clone()), &[7]).await, [1]);
        assert_eq!(in_turn(&mut cache.clone().around(mock.clone()), &[7]).await, [1]);
        for (other, number) in caches(&command).iter().zip(2..) {
            assert_eq!(in_turn(&mut other.around(mock.clone()), &[7]).await, [number]);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_is_switched_off_passes_every_call_through() {
    let registry = Registry::new();
    for setting in [Setting::CacheEnabled, Setting::RequestCacheEnabled] {
        registry.source("test").set(Scope::Defaults, setting, false).unwrap();
    }
    for cache in caches(&registry.command("users")) {
        assert_eq!(RequestContext::new().scope(in_turn(&mut cache.around(numbering()), &[7, 7])).await, [1, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_duplicates_share_one_call() {
    with_each(async |cache, command| {
        let mut service = cache.around(numbering());
        assert_eq!(join_all([7; 5].map(|key| answer(service.call(key)))).await, [Ok(1); 5]);
        assert_counts(&command, &[(Outcome::Success, 1), (Outcome::CacheHit, 4)]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_shared_failure_reaches_every_caller_harms_health_once_and_is_not_kept() {
    with_each(async |cache, command| {
        let mut service = cache.around(numbering().script([Reply::fail().after(SECOND)]));
        assert_eq!(join_all([7; 3].map(|key| answer(service.call(key)))).await, [Err(ErrorKind::Failure); 3]);
        assert_eq!(command.snapshot().health.errors, 1);
        assert_eq!(in_turn(&mut service, &[7]).await, [1]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answer_is_not_kept_whichever_command_gave_it() {
    with_each(async |cache, command| {
        for (key, owner) in [(7, command), (8, Registry::new().command("other"))] {
            let mut service = cache.around(FallbackLayer::value(&owner, 99).layer(numbering().script([Reply::fail()])));
            assert_eq!(in_turn(&mut service, &[key; 3]).await, [99, 1, 1]);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_shared_call_survives_its_first_caller_polled_or_not() {
    for is_polled in [false, true] {
        with_each(async |cache, command| {
            let mut service = cache.around(numbering());
            let mut first = service.call(7);
            assert!(!is_polled || poll!(&mut first).is_pending());
            let others = [7; 4].map(|key| answer(service.call(key)));
            drop(first);
            assert_eq!(join_all(others).await, [Ok(1); 4]);
            assert_eq!(in_turn(&mut service, &[7]).await, [1]);
            assert_counts(&command, &[(Outcome::Cancelled, 1), (Outcome::Success, 1), (Outcome::CacheHit, 4)]);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_caller_that_is_no_longer_polled_holds_nobody_up() {
    with_each(async |cache, _| {
        let mut service = cache.around(numbering());
        let mut first = service.call(7);
        assert!(poll!(&mut first).is_pending());
        assert_eq!((answer(service.call(7)).await, answer(first).await), (Ok(1), Ok(1)));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_shared_call_is_dropped_with_its_last_caller() {
    with_each(async |cache, _| {
        let mock = numbering().script([Reply::hang()]);
        let mut service = cache.around(mock.clone());
        let mut calls = join_all([7; 3].map(|key| service.call(key)));
        assert!(poll!(&mut calls).is_pending());
        drop(calls);
        assert_eq!(mock.in_flight(), 0);
        assert_eq!(in_turn(&mut service, &[7]).await, [1]);
    })
    .await;
}

/// Which of the callers are answered, if one comes every 30 ms and waits 100 ms.
async fn impatient_callers(service: &Cached, callers: u32) -> Vec<bool> {
    let call = |()| tokio::time::timeout(SECOND / 10, service.clone().oneshot(7)).map(|answer| answer.is_ok());
    join_all((0..callers).map(|caller| tokio::time::sleep(caller * 30 * SECOND / 1_000).then(call))).await
}

#[tokio::test(start_paused = true)]
async fn one_load_fills_the_cache_though_it_is_slower_than_any_caller_waits() {
    with_each(async |cache, _| {
        let mock = Mock::new(Reply::ok(1).after(SECOND / 4));
        let answered = impatient_callers(&cache.around(mock.clone()), 300).await;
        assert!(answered[6..].iter().all(|is_answered| *is_answered));
        assert_eq!(mock.calls(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn loads_that_have_become_slow_still_fill_the_cache() {
    with_each(async |cache, _| {
        let mock = Mock::new(Reply::ok(1).after(SECOND / 4)).script([Reply::ok(0)]);
        let mut service = cache.around(mock.clone());
        in_turn(&mut service, &[8]).await;
        assert!(impatient_callers(&service, 30).await[10..].iter().all(|is_answered| *is_answered));
        assert_eq!(mock.calls(), 3);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn callers_that_keep_arriving_do_not_keep_a_hung_call_alive() {
    // Where loads are known to be quick, it is replaced as soon as its first caller has left.
    for (is_known, first_answered) in [(true, 4), (false, 14)] {
        with_each(async |cache, _| {
            let mock = Mock::new(Reply::ok(1));
            let mut service = cache.around(mock.clone());
            in_turn(&mut service, if is_known { &[8] } else { &[] }).await;
            mock.script([Reply::hang()]);
            let answered = impatient_callers(&service, 30).await;
            assert_eq!(answered, (0..30).map(|caller| caller >= first_answered).collect::<Vec<_>>());
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_goes_to_the_first_caller_alone_and_the_others_are_answered() {
    with_each(async |cache, command| {
        let mut service = cache.around(numbering().script([Reply::panic().after(SECOND)]));
        let (first, second) = (service.call(7), service.call(7));
        let (second, first) = join(answer(second), AssertUnwindSafe(first).catch_unwind()).await;
        assert_eq!((first.is_err(), second), (true, Ok(1)));
        assert_counts(&command, &[(Outcome::Failure, 1), (Outcome::Success, 1)]);
        assert!(answer(service.call(7)).await.is_ok());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn invalidating_forgets_one_key_and_clearing_forgets_all() {
    with_each(async |cache, _| {
        let mut service = cache.around(numbering());
        in_turn(&mut service, &[7, 8]).await;
        cache.invalidate(7);
        assert_eq!(in_turn(&mut service, &[7, 8]).await, [3, 2]);
        cache.clear();
        assert_eq!(in_turn(&mut service, &[7, 8]).await, [4, 5]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_invalidation_beats_a_call_in_flight() {
    for forget in [|cache: &Cache| cache.invalidate(7), Cache::clear] {
        with_each(async |cache, _| {
            let mut service = cache.around(numbering().script([Reply::ok(99).after(5 * SECOND)]));
            let mut outdated = service.call(7);
            assert!(poll!(&mut outdated).is_pending());
            forget(&cache);
            assert_eq!(join(answer(outdated), answer(service.call(7))).await, (Ok(99), Ok(1)));
            assert_eq!(in_turn(&mut service, &[7]).await, [1]);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_asks_the_cache_for_its_own_key_does_not_wait_for_itself() {
    with_each(async |cache, _| {
        let again = cache.around(numbering());
        let service = cache.around(service_fn(move |key| again.clone().oneshot(key)));
        assert_eq!(answer(service.oneshot(7)).await, Ok(1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_service_may_invalidate_its_own_key() {
    with_each(async |cache, _| {
        let own = cache.clone();
        let mock = Mock::from_fn(move |&key| {
            own.invalidate(key);
            Reply::ok(key)
        });
        in_turn(&mut cache.around(mock.clone()), &[7, 7]).await;
        assert_eq!(mock.calls(), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_probe_whose_first_caller_left_still_closes_the_circuit() {
    with_each(async |cache, command| {
        let mut service = ServiceBuilder::new()
            .layer_fn(|inner| cache.around(inner))
            .layer(CircuitBreakerLayer::new(&command))
            .service(numbering());
        command.circuit().trip();
        tokio::time::advance(TTL).await;
        let (first, second) = (service.call(7), service.call(7));
        drop(first);
        assert_eq!(answer(second).await, Ok(1));
        assert_eq!(command.circuit().state(), CircuitState::Closed);
    })
    .await;
}
