use futures::future::join;
use std::sync::Arc;
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_hystrix::testing::{Mock, Reply, assert_counts};
use tower_hystrix::{
    ErrorKind, FallbackLayer, Outcome, Registry, RequestCacheLayer, RequestContext, RequestContextLayer,
    ThreadPoolLayer,
};

use super::{KEY, answer, numbering};
use crate::support::log::Log;

#[tokio::test(start_paused = true)]
async fn two_contexts_share_neither_calls_nor_answers() {
    let service = RequestCacheLayer::new(&Registry::new().command("users"), KEY).layer(numbering());
    let ask = |context: &RequestContext| context.scope(answer(service.clone().oneshot(7)));
    let (first, second) = (RequestContext::new(), RequestContext::new());
    for _ in 0..2 {
        assert_eq!(join(ask(&first), ask(&second)).await, (Ok(1), Ok(2)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_context_layer_makes_a_fresh_context_for_each_call() {
    let users = RequestCacheLayer::new(&Registry::new().command("users"), KEY).layer(numbering());
    let handler = ServiceBuilder::new().layer(RequestContextLayer::new()).service_fn(async |()| {
        Ok::<_, ErrorKind>((answer(users.clone().oneshot(7)).await?, answer(users.clone().oneshot(7)).await?))
    });
    assert_eq!(handler.clone().oneshot(()).await, Ok((1, 1)));
    assert_eq!(handler.oneshot(()).await, Ok((2, 2)));
}

#[tokio::test(start_paused = true)]
async fn a_call_made_outside_a_scope_uses_the_scope_that_it_is_polled_in() {
    let mut service = RequestCacheLayer::new(&Registry::new().command("users"), KEY).layer(numbering());
    let context = RequestContext::new();
    for _ in 0..2 {
        assert_eq!(context.scope(answer(service.call(7))).await, Ok(1));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_context_calls_pass_through_with_one_warning() {
    let log = Log::capture();
    let mut service = RequestCacheLayer::new(&Registry::new().command("users"), KEY).layer(numbering());
    assert_eq!((answer(service.call(7)).await, answer(service.call(7)).await), (Ok(1), Ok(2)));
    assert_eq!(log.text().matches("RequestContextLayer").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn failures_and_fallback_answers_are_kept_when_asked() {
    let users = Registry::new().command("users");
    let cache = RequestCacheLayer::new(&users, KEY).keep_failures(true);
    let mock = numbering().script([Reply::fail(), Reply::fail()]);
    let (bare, covered) = (cache.layer(mock.clone()), cache.layer(FallbackLayer::value(&users, 99).layer(mock)));
    let context = RequestContext::new();
    for _ in 0..2 {
        assert_eq!(context.scope(answer(bare.clone().oneshot(7))).await, Err(ErrorKind::Failure));
        assert_eq!(context.scope(answer(covered.clone().oneshot(8))).await, Ok(99));
    }
    assert_counts(&users, &[(Outcome::Failure, 2), (Outcome::CacheHit, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_full_request_keeps_what_it_has_and_nothing_new() {
    let service = RequestCacheLayer::new(&Registry::new().command("users"), KEY).capacity(2).layer(numbering());
    let context = RequestContext::new();
    for (key, number) in [(1, 1), (2, 2), (3, 3), (3, 4), (1, 1), (2, 2)] {
        assert_eq!(context.scope(answer(service.clone().oneshot(key))).await, Ok(number));
    }
}

#[tokio::test]
async fn entries_follow_the_request_onto_a_pool_and_go_with_it() {
    let users = Registry::new().command("users");
    let value = Arc::new(());
    let weak = Arc::downgrade(&value);
    let cached = RequestCacheLayer::new(&users, KEY).layer(Mock::from_fn(move |_| Reply::ok(weak.upgrade())));
    let offloaded = ThreadPoolLayer::from_settings(&users).layer(cached.clone());
    let context = RequestContext::new();
    context.scope(offloaded.oneshot(7)).await.unwrap();
    context.scope(cached.clone().oneshot(7)).await.unwrap();
    assert_counts(&users, &[(Outcome::Success, 1), (Outcome::CacheHit, 1)]);
    assert_eq!(Arc::strong_count(&value), 2);
    drop(context);
    assert_eq!(Arc::strong_count(&value), 1);
}
