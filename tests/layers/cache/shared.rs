use std::hash::{Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join, join_all};
use tokio::time::advance;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_actions, assert_counts, assert_idle};
use tower_hystrix::{
    Action, CacheLayer, CircuitBreakerLayer, ErrorKind, FallbackLayer, Outcome, Registry, RequestContext,
    ThreadPoolLayer, TimeoutLayer, Verdict,
};

use super::{KEY, SECOND, TTL, answer, numbering};

const INSTANT: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn an_entry_lasts_its_time_to_live_from_the_answer_and_a_new_one_applies_at_once() {
    let registry = Registry::new();
    let mut service = CacheLayer::new(&registry.command("users"), TTL, KEY).layer(numbering());
    for (wait, number) in [(Duration::ZERO, 1), (TTL.saturating_sub(INSTANT), 1), (INSTANT, 2), (SECOND, 2)] {
        advance(wait).await;
        assert_eq!(answer(service.call(7)).await, Ok(number));
    }
    registry.source("test").set(Scope::command("users"), Setting::CacheTtl, SECOND).unwrap();
    assert_eq!(answer(service.call(7)).await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn no_more_than_the_capacity_is_kept_also_after_it_shrinks() {
    let (registry, value) = (Registry::new(), Arc::new(()));
    let weak = Arc::downgrade(&value);
    let cache = CacheLayer::new(&registry.command("users"), TTL, KEY).capacity(20);
    let mut service = cache.layer(Mock::from_fn(move |_| Reply::ok(weak.upgrade())));
    for key in 1..1_000 {
        service.call(key).await.unwrap();
    }
    assert_eq!(Arc::strong_count(&value) - 1, 20);
    registry.source("test").set(Scope::command("users"), Setting::CacheCapacity, 3).unwrap();
    service.call(1_000).await.unwrap();
    assert_eq!(Arc::strong_count(&value) - 1, 3);
}

#[tokio::test(start_paused = true)]
async fn a_stale_entry_answers_failures_timeouts_and_an_open_circuit_until_its_grace_ends() {
    let users = Registry::new().command("users");
    let mut service = ServiceBuilder::new()
        .layer(CacheLayer::new(&users, TTL, KEY).stale_on_error(TTL))
        .layer(CircuitBreakerLayer::new(&users))
        .layer(TimeoutLayer::new(&users, SECOND))
        .service(Mock::new(Reply::fail()).script([Reply::ok(1), Reply::hang()]));
    service.call(7).await.unwrap();
    advance(TTL).await;
    assert_eq!((answer(service.call(7)).await, answer(service.call(7)).await), (Ok(1), Ok(1)));
    users.circuit().force_open();
    assert_eq!(answer(service.call(7)).await, Ok(1));
    advance(TTL.saturating_sub(SECOND)).await;
    assert_eq!(answer(service.call(7)).await, Err(ErrorKind::CircuitOpen));

    let counts = [(Outcome::Success, 1), (Outcome::Timeout, 1), (Outcome::Failure, 1), (Outcome::CircuitOpen, 2)];
    assert_counts(&users, &counts);
    assert_actions(&users, &[(Action::StaleServed, 3)]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_entry_is_not_served_by_default_for_a_bad_request_or_once_invalidated() {
    for case in ["default", "bad request", "invalidated"] {
        let verdict = if case == "bad request" { Verdict::BadRequest } else { Verdict::Failure };
        let users = Registry::new().command("users").classify_errors(move |_: &MockError| verdict);
        let cache = CacheLayer::new(&users, TTL, KEY);
        let cache = if case == "default" { cache } else { cache.stale_on_error(TTL) };
        let mut service = cache.layer(Mock::new(Reply::fail()).script([Reply::ok(1)]));
        service.call(7).await.unwrap();
        advance(TTL).await;
        let call = service.call(7);
        if case == "invalidated" {
            cache.invalidate(&7);
        }
        assert!(call.await.is_err(), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_is_not_made_fresh_by_a_cache_further_out() {
    let users = Registry::new().command("users");
    let mut service = ServiceBuilder::new()
        .layer(CacheLayer::new(&users, TTL, KEY))
        .layer(CacheLayer::new(&users, TTL, KEY).stale_on_error(TTL))
        .service(numbering().script([Reply::ok(99), Reply::fail()]));
    service.call(7).await.unwrap();
    advance(TTL).await;
    assert_eq!((answer(service.call(7)).await, answer(service.call(7)).await), (Ok(99), Ok(1)));
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_judged_a_failure_is_not_kept() {
    let judge = |number: &u32| if *number == 1 { Verdict::Failure } else { Verdict::Success };
    let mut service =
        CacheLayer::new(&Registry::new().command("users").classify_answers(judge), TTL, KEY).layer(numbering());
    for number in [1, 2, 2] {
        assert_eq!(answer(service.call(7)).await, Ok(number));
    }
}

#[tokio::test(start_paused = true)]
async fn the_shared_call_runs_with_no_callers_context_or_deadline() {
    let users = Registry::new().command("users");
    let look = |_: &u32| Reply::ok((RequestContext::current().is_some(), RequestContext::time_remaining()));
    let service = TimeoutLayer::new(&users, SECOND).layer(CacheLayer::new(&users, TTL, KEY).layer(Mock::from_fn(look)));
    assert_eq!(RequestContext::new().scope(answer(service.oneshot(7))).await, Ok((false, None)));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answer_is_never_handed_to_another_caller_even_across_a_pool() {
    let registry = Registry::new();
    let (users, pool) = (registry.command("users"), registry.thread_pool("db").inline().build().unwrap());
    // The key is the tens, and the units stand for who is asking.
    let mut service = ServiceBuilder::new()
        .layer(CacheLayer::new(&users, TTL, |request: &u32| Some(request / 10)))
        .layer(ThreadPoolLayer::new(&users, &pool))
        .layer(FallbackLayer::with_request(&users, |request: &u32| *request, async |_, request| Ok(request)))
        .service(Mock::<_, u32>::new(Reply::fail().after(SECOND)));
    assert_eq!(join(answer(service.call(71)), answer(service.call(72))).await, (Ok(71), Ok(72)));
    assert_eq!(answer(service.call(73)).await, Ok(73));
}

/// Invalidates a key of the cache that holds it, when it is dropped.
struct Meddler(CacheLayer<super::Key, u32>);

impl Drop for Meddler {
    fn drop(&mut self) {
        self.0.invalidate(&0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_dropped_under_no_lock_however_it_leaves() {
    let registry = Registry::new();
    let cache = CacheLayer::new(&registry.command("users"), TTL, KEY).capacity(8);
    let own = cache.clone();
    let mock = Mock::from_fn(move |_| Reply::ok(Arc::new(Meddler(own.clone()))));
    let mut service = cache.layer(mock.clone());
    for key in 1..=20 {
        service.call(key).await.unwrap();
    }
    registry.source("test").set(Scope::command("users"), Setting::CacheCapacity, 1).unwrap();
    for _ in 0..2 {
        service.call(21).await.unwrap();
        advance(TTL).await;
    }
    cache.invalidate(&21);
    service.call(22).await.unwrap();
    cache.clear();
    assert_eq!(mock.calls(), 23);
}

/// A key and an answer whose `Hash`, `Eq` or `Clone` panics once, when its fuse has burnt down.
struct Fused(Arc<AtomicU32>);

impl Fused {
    fn burn(&self) -> &Self {
        if self.0.fetch_sub(1, Relaxed) == 0 {
            std::panic::resume_unwind(Box::new("the fuse has burnt down"));
        }
        self
    }
}

impl Clone for Fused {
    fn clone(&self) -> Self {
        Self(self.burn().0.clone())
    }
}

impl Hash for Fused {
    fn hash<H: Hasher>(&self, _: &mut H) {
        self.burn();
    }
}

impl PartialEq for Fused {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.burn().0, &other.0)
    }
}

impl Eq for Fused {}

#[tokio::test(start_paused = true)]
async fn a_key_or_an_answer_that_panics_at_any_step_costs_one_caller_and_leaves_the_cache_usable() {
    for steps in 0.. {
        let (users, fuse) = (Registry::new().command("users"), Arc::new(AtomicU32::new(steps)));
        let fuses = (fuse.clone(), fuse.clone());
        let mock = Mock::from_fn(move |_| Reply::ok(Fused(fuses.0.clone())).after(SECOND));
        let service = CacheLayer::new(&users, TTL, move |_: &u32| Some(Fused(fuses.1.clone()))).layer(mock);
        let mut panics = 0;
        for _ in 0..2 {
            let calls = [7; 3].map(|key| AssertUnwindSafe(answer(service.clone().oneshot(key))).catch_unwind());
            panics += join_all(calls).await.iter().filter(|result| result.is_err()).count();
            advance(TTL).await;
        }
        let has_burnt_down = fuse.swap(u32::MAX, Relaxed) > steps;
        assert_eq!(panics, usize::from(has_burnt_down), "after {steps} steps");
        assert_eq!(users.snapshot().lifetime.calls(), 6, "after {steps} steps");
        assert!(answer(service.oneshot(7)).await.is_ok());
        assert_idle(&users);
        if !has_burnt_down {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_gone_does_not_come_back_when_the_service_fails() {
    let judge = |number: &u32| if *number == 404 { Verdict::BadRequest } else { Verdict::Success };
    let cache = CacheLayer::new(&Registry::new().command("users").classify_answers(judge), TTL, KEY);
    let mut service =
        cache.stale_on_error(TTL).layer(Mock::new(Reply::fail()).script([Reply::ok(1_u32), Reply::ok(404)]));
    service.call(7).await.unwrap();
    advance(TTL).await;
    assert_eq!((answer(service.call(7)).await, answer(service.call(7)).await), (Ok(404), Err(ErrorKind::Failure)));
}

#[tokio::test(start_paused = true)]
async fn answers_are_bounded_by_their_weight_and_freed_once_expired_while_only_another_key_is_used() {
    let value = Arc::new(());
    let weak = Arc::downgrade(&value);
    let cache = CacheLayer::new(&Registry::new().command("users"), TTL, KEY).max_bytes(10_500);
    let mut service = cache.weigh(|_: &Option<Arc<()>>| 1_000).layer(Mock::from_fn(move |_| Reply::ok(weak.upgrade())));
    for key in 1..100 {
        service.call(key).await.unwrap();
    }
    assert_eq!(Arc::strong_count(&value) - 1, 10);
    advance(2 * TTL).await;
    service.call(100).await.unwrap();
    assert_eq!(Arc::strong_count(&value) - 1, 1);
}
