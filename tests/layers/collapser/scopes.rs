//! Whose calls share a batch, and what of theirs the batch can see.

use std::io;

use futures::future::try_join_all;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::collapser::NoAnswer;
use tower_hystrix::testing::Reply;
use tower_hystrix::{Collapser, ErrorKind, FallbackLayer, Registry, RequestContext, TimeoutLayer};
use tracing::{Instrument, Span};

use super::{Backend, WINDOW, WORK, backend, global};
use crate::support::log::{Log, set_default};

fn per_request() -> (Backend, Collapser<u32, u32>) {
    let backend = backend();
    (backend.clone(), Collapser::new(&Registry::new().command("users"), backend))
}

#[tokio::test(start_paused = true)]
async fn requests_share_no_batch_by_default() {
    let (backend, mut collapser) = per_request();
    let [ada, bob] = [(); 2].map(|()| RequestContext::new());
    let calls = [(&ada, 1), (&bob, 2), (&ada, 3), (&bob, 1)].map(|(request, key)| request.scope(collapser.call(key)));

    assert_eq!(try_join_all(calls).await.unwrap(), [10, 20, 30, 10]);
    let mut batches = backend.requests();
    batches.sort();
    assert_eq!(batches, [[1, 3], [2, 1]]);
}

#[tokio::test(start_paused = true)]
async fn calls_with_no_context_go_alone_and_at_once_with_one_warning() {
    let log = Log::capture();
    let ((backend, mut collapser), start) = (per_request(), tokio::time::Instant::now());

    assert_eq!(try_join_all([1, 1].map(|key| collapser.call(key))).await.unwrap(), [10, 10]);
    assert_eq!((backend.requests(), start.elapsed()), (vec![vec![1], vec![1]], WORK));
    assert_eq!(log.text().matches("add a RequestContextLayer").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn two_collapsers_in_one_request_keep_apart() {
    let [(first, mut one), (second, mut other)] = [per_request(), per_request()];
    let calls = RequestContext::new().sync_scope(|| [one.call(1), other.call(2), one.clone().call(3)]);
    try_join_all(calls).await.unwrap();
    assert_eq!((first.requests(), second.requests()), (vec![vec![1, 3]], vec![vec![2]]));
}

#[tokio::test(start_paused = true)]
async fn ending_a_context_fails_only_the_calls_whose_batch_has_not_left() {
    let ((backend, mut collapser), request) = (per_request(), RequestContext::new());
    let left = request.sync_scope(|| collapser.call(1));
    backend.until_called(1).await;
    let waiting = request.sync_scope(|| collapser.call(2));
    request.end();

    assert_eq!(waiting.await.unwrap_err().downcast_ref(), Some(&NoAnswer::ContextEnded));
    assert_eq!(left.await.unwrap(), 10);
    assert_eq!(backend.requests(), [[1]]);
}

tokio::task_local!(static LOCALE: &'static str);

/// The context's value, the task-local, the span, and whether there is a deadline.
type Seen = (Option<&'static str>, Option<&'static str>, Option<&'static str>, bool);

async fn seen_by_batch(configure: fn(Collapser<u32, Seen>) -> Collapser<u32, Seen>) -> Seen {
    let _subscriber = set_default(tracing_subscriber::registry());
    let registry = Registry::new();
    let look = service_fn(|_: Vec<u32>| async {
        let value = RequestContext::current().and_then(|context| context.get());
        let span = Span::current().metadata().map(tracing::Metadata::name);
        io::Result::Ok([(1, (value, LOCALE.try_get().ok(), span, RequestContext::time_remaining().is_some()))])
    });
    let collapser = configure(Collapser::new(&registry.command("users"), look));
    let call = TimeoutLayer::new(&registry.command("page"), WORK).layer(collapser).oneshot(1);
    let request = RequestContext::new();
    request.insert("ada");
    LOCALE.scope("nl", request.scope(call)).instrument(tracing::info_span!("request")).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn request_batch_runs_in_its_context_and_span() {
    assert_eq!(seen_by_batch(|collapser| collapser).await, (Some("ada"), None, Some("request"), false));
}

#[tokio::test(start_paused = true)]
async fn global_batch_sees_nothing_of_any_caller() {
    assert_eq!(seen_by_batch(Collapser::global).await, (None, None, None, false));
    assert_eq!(seen_by_batch(|collapser| collapser.global().max_batch(1)).await, (None, None, None, false));
}

#[tokio::test(start_paused = true)]
async fn first_callers_timeout_does_not_cut_the_batch() {
    let (_, _, mut collapser) = global();
    let hasty = TimeoutLayer::new(&Registry::new().command("page"), WINDOW * 2).layer(collapser.clone()).call(1);
    let patient = collapser.call(2);
    assert_eq!(hasty.await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(patient.await.unwrap(), 20);
}

#[tokio::test(start_paused = true)]
async fn batch_is_in_the_log_of_each_request_once() {
    for configure in [|collapser| collapser, Collapser::global] {
        let users = Registry::new().command("users");
        let batch = ServiceBuilder::new()
            .layer(FallbackLayer::value(&users, vec![(1, 0), (2, 0)]))
            .service(Backend::new(Reply::fail().after(WORK)));
        let mut collapser = configure(Collapser::new(&users, batch));
        let [ada, bob] = [(); 2].map(|()| RequestContext::new());
        let calls = [(&ada, 1), (&bob, 1), (&ada, 2)].map(|(request, key)| request.scope(collapser.call(key)));
        try_join_all(calls).await.unwrap();

        for request in [ada, bob] {
            assert_eq!(request.log().to_string(), "users[failure, collapsed, fallback_success] 100ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn context_is_freed_once_its_batch_is_over() {
    for waits in [true, false] {
        let ((_, mut collapser), value) = (per_request(), std::sync::Arc::new(()));
        let request = RequestContext::new();
        request.insert(value.clone());
        let call = request.sync_scope(|| collapser.call(1));
        drop(request);
        if waits {
            assert_eq!(call.await.unwrap(), 10);
        } else {
            drop(call);
        }
        sleep(WORK).await;
        assert_eq!(std::sync::Arc::strong_count(&value), 1);
    }
}
