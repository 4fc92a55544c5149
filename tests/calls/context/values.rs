//! Typed values, and the context's way into tasks.

use std::io;

use futures::future::{join_all, ready};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{ErrorKind, Registry, RequestCacheLayer, RequestContext, RequestContextLayer, TimeoutLayer};

use super::{SECOND, Tenant, request_of, tenant};

#[test]
fn each_type_has_one_value_that_all_handles_share() {
    let context = request_of(1);
    context.clone().insert(Tenant(2));
    context.insert(7_u32);
    assert_eq!((context.get(), context.get(), context.get::<u64>()), (Some(Tenant(2)), Some(7_u32), None));

    assert_eq!([context.remove::<Tenant>(), context.remove::<Tenant>()], [true, false]);
    assert_eq!((context.get::<Tenant>(), context.get()), (None, Some(7_u32)));
}

#[test]
fn value_may_use_its_context_when_cloned_or_dropped() {
    struct Nosy;
    impl Clone for Nosy {
        fn clone(&self) -> Self {
            assert_eq!(tenant(), Some(Tenant(1)));
            Self
        }
    }
    impl Drop for Nosy {
        fn drop(&mut self) {
            assert_eq!(tenant(), Some(Tenant(1)));
        }
    }
    let context = request_of(1);
    context.sync_scope(|| {
        context.insert(Nosy);
        context.insert(Nosy);
        assert!(context.get::<Nosy>().is_some() && context.remove::<Nosy>());
    });
}

#[test]
fn inner_scope_hides_the_outer_one_until_it_ends_or_panics() {
    request_of(1).sync_scope(|| {
        assert_eq!(request_of(2).sync_scope(tenant), Some(Tenant(2)));
        std::panic::catch_unwind(|| request_of(3).sync_scope(|| std::panic::resume_unwind(Box::new(())))).unwrap_err();
        assert_eq!(tenant(), Some(Tenant(1)));
    });
    assert!(RequestContext::current().is_none());
}

#[tokio::test(start_paused = true)]
async fn layer_gives_each_call_a_fresh_context_from_its_call_to_its_end() {
    let service = RequestContextLayer::new().layer(service_fn(|id| {
        let before = tenant();
        RequestContext::current().unwrap().insert(Tenant(id));
        async move {
            sleep(SECOND).await;
            io::Result::Ok((before, tenant()))
        }
    }));
    let answers = request_of(9).scope(join_all([1, 2].map(|id| service.clone().oneshot(id)))).await;
    let answers: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
    assert_eq!(answers, [(None, Some(Tenant(1))), (None, Some(Tenant(2)))]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spawned_task_shares_the_cache_and_the_log_only_if_carried() {
    let (users, mock) = (Registry::new().command("users"), Mock::new(Reply::ok(())));
    let service = RequestCacheLayer::new(&users, |id: &u32| Some(*id)).layer(mock.clone());
    let look_up = || {
        let service = service.clone();
        async { service.oneshot(7).await.map(|()| tenant()).unwrap() }
    };
    let request = request_of(1);
    let seen = request.scope(async {
        let own = look_up().await;
        let carried = tokio::spawn(RequestContext::carry(look_up())).await.unwrap();
        [own, carried, tokio::spawn(look_up()).await.unwrap()]
    });

    assert_eq!(seen.await, [Some(Tenant(1)), Some(Tenant(1)), None]);
    assert_eq!((mock.calls(), request.log().entries.len()), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn carried_task_keeps_the_deadline_unless_it_is_to_outlive_its_caller() {
    for (with_deadline, lasts) in [(true, SECOND), (false, SECOND * 5)] {
        let (registry, start) = (Registry::new(), Instant::now());
        let audit = TimeoutLayer::new(&registry.command("audit"), SECOND * 5).layer(Mock::<(), ()>::new(Reply::hang()));
        let page = TimeoutLayer::new(&registry.command("page"), SECOND).layer(service_fn(|()| {
            assert_eq!(RequestContext::time_remaining(), Some(SECOND));
            let carry = if with_deadline { RequestContext::carry } else { RequestContext::carry_without_deadline };
            ready(io::Result::Ok(tokio::spawn(carry(audit.clone().oneshot(())))))
        }));
        let request = RequestContext::new();
        let task = request.scope(page.oneshot(())).await.unwrap();

        assert_eq!(task.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!((start.elapsed(), request.log().entries.len()), (lasts, 2));
    }
}

#[tokio::test]
async fn ending_a_context_empties_its_cache_and_keeps_its_log_and_values() {
    let (users, mock) = (Registry::new().command("users"), Mock::new(Reply::ok(())));
    let service = RequestCacheLayer::new(&users, |id: &u32| Some(*id)).layer(mock.clone());
    let request = request_of(1);
    request.scope(service.clone().oneshot(7)).await.unwrap();
    request.end();
    request.scope(service.oneshot(7)).await.unwrap();
    assert_eq!((mock.calls(), request.log().entries.len(), request.get()), (2, 2, Some(Tenant(1))));
}
