//! What a caller has is there on a pool's thread and in the fallback, and gone for the next job.

use std::cell::Cell;
use std::time::Duration;
use std::{io, thread};

use futures::FutureExt;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::testing::{Gate, Mock, Reply};
use tower_hystrix::{
    Command, Error, ErrorKind, Panicked, Registry, RequestCacheLayer, StandardLayer, ThreadPool, ThreadPoolLayer,
    blocking_fn,
};
use tracing::{Instrument, Span};

use super::{Tenant, request_of, tenant};
use crate::support::log::set_default;

thread_local!(static TRACE: Cell<Option<u32>> = const { Cell::new(None) });
tokio::task_local!(static LOCALE: &'static str);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Seen {
    tenant: Option<Tenant>,
    span: Option<&'static str>,
    trace: Option<u32>,
    locale: Option<&'static str>,
}

const ALL: Seen = Seen { tenant: Some(Tenant(1)), span: Some("request"), trace: Some(7), locale: Some("nl") };

fn look() -> Seen {
    let span = Span::current().metadata().map(tracing::Metadata::name);
    Seen { tenant: tenant(), span, trace: TRACE.get(), locale: LOCALE.try_get().ok() }
}

struct Trace(Option<u32>);

impl Trace {
    fn set(trace: Option<u32>) -> Self {
        Self(TRACE.replace(trace))
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        TRACE.set(self.0);
    }
}

/// Runs on a runtime of one thread, as a caller that has all of [`ALL`].
async fn as_caller<F: Future>(call: F) -> F::Output {
    let (_trace, _subscriber) = (Trace::set(Some(7)), set_default(tracing_subscriber::registry()));
    LOCALE.scope("nl", request_of(1).scope(call)).instrument(tracing::info_span!("request")).await
}

fn carrying(command: &Command, pool: &ThreadPool) -> ThreadPoolLayer {
    let with_trace = |trace: &Option<u32>, job: &mut dyn FnMut()| {
        let _trace = Trace::set(*trace);
        job();
    };
    let with_locale = |locale: &&'static str, job: &mut dyn FnMut()| LOCALE.sync_scope(locale, job);
    ThreadPoolLayer::new(command, pool).carry(|| TRACE.get(), with_trace).carry(|| LOCALE.get(), with_locale)
}

fn one_thread() -> (Command, ThreadPool) {
    let registry = Registry::new();
    (registry.command("users"), registry.thread_pool("db").threads(1).queue(1).build().unwrap())
}

/// What the next job finds, with no hook of its own to cover up what an earlier one left.
async fn next_job(command: &Command, pool: &ThreadPool) -> (Seen, thread::ThreadId) {
    let service = blocking_fn(|()| io::Result::Ok((look(), thread::current().id())));
    ThreadPoolLayer::new(command, pool).layer(service).oneshot(()).await.unwrap()
}

#[tokio::test]
async fn job_sees_all_of_its_caller_in_call_and_after_awaits_and_the_next_job_nothing() {
    let (users, pool) = one_thread();
    let service = carrying(&users, &pool).layer(service_fn(|()| {
        let in_call = look();
        tokio::time::sleep(Duration::from_millis(1)).map(|()| io::Result::Ok((in_call, look(), thread::current().id())))
    }));
    let (in_call, after_await, thread) = as_caller(service.oneshot(())).await.unwrap();

    assert_eq!([in_call, after_await], [ALL, ALL]);
    assert_ne!(thread, thread::current().id());
    assert_eq!(next_job(&users, &pool).await, (Seen::default(), thread));
}

#[tokio::test]
async fn job_that_panics_or_is_interrupted_leaves_nothing_behind() {
    let (users, pool) = one_thread();
    let mock = Mock::<(), ()>::new(Reply::hang()).script([Reply::panic()]);
    let mut service = carrying(&users, &pool).layer(mock.clone());

    as_caller(service.clone().oneshot(())).await.unwrap_err();
    assert_eq!(next_job(&users, &pool).await.0, Seen::default());

    let interrupted = as_caller(async {
        let _call = service.call(());
        mock.until_called(2).await;
    });
    interrupted.await;
    assert_eq!(next_job(&users, &pool).await.0, Seen::default());
}

#[tokio::test]
async fn fallback_sees_all_of_its_caller_whatever_the_cause() {
    let ((users, pool), gate) = (one_thread(), Gate::new());
    let mock = Mock::new(Reply::hang()).script([Reply::fail()]);
    let with_timeout = |millis| {
        let layers = StandardLayer::new(&users, 8, Duration::from_millis(millis));
        let layers = layers.fallback(|cause: Error| async move { Ok((cause.kind(), look())) });
        ServiceBuilder::new().layer(layers).layer(carrying(&users, &pool)).service(mock.clone())
    };
    let (patient, hasty) = (with_timeout(60_000), with_timeout(10));
    assert_eq!(as_caller(patient.clone().oneshot(())).await.unwrap(), (ErrorKind::Failure, ALL));
    assert_eq!(as_caller(hasty.oneshot(())).await.unwrap(), (ErrorKind::Timeout, ALL));

    let mut filler = ThreadPoolLayer::new(&users, &pool).layer(Mock::new(Reply::ok(()).behind(&gate)));
    next_job(&users, &pool).await;
    let _full = [filler.call(()), filler.call(())];
    assert_eq!(as_caller(patient.clone().oneshot(())).await.unwrap(), (ErrorKind::PoolFull, ALL));

    users.circuit().force_open();
    assert_eq!(as_caller(patient.oneshot(())).await.unwrap(), (ErrorKind::CircuitOpen, ALL));
}

#[tokio::test]
async fn request_cache_reaches_the_pool_and_no_other_request() {
    let (page, pool) = one_thread();
    let (users, mock) = (Registry::new().command("users"), Mock::new(Reply::ok(())));
    let cached = RequestCacheLayer::new(&users, |id: &u32| Some(*id)).layer(mock.clone());
    let offloaded = ThreadPoolLayer::new(&page, &pool).layer(cached.clone());

    let request = request_of(1);
    request.scope(cached.oneshot(7)).await.unwrap();
    request.scope(offloaded.clone().oneshot(7)).await.unwrap();
    assert_eq!(mock.calls(), 1);

    request_of(1).scope(offloaded.clone().oneshot(7)).await.unwrap();
    offloaded.clone().oneshot(7).await.unwrap();
    offloaded.oneshot(7).await.unwrap();
    assert_eq!(mock.calls(), 4);
}

#[tokio::test]
async fn hook_that_does_not_run_the_job_fails_the_call_and_says_so() {
    let (users, pool) = one_thread();
    let service = ThreadPoolLayer::new(&users, &pool).carry(|| (), |(), _job| ()).layer(Mock::new(Reply::ok(())));
    let error = service.oneshot(()).await.unwrap_err();
    assert!(error.downcast_ref::<Panicked>().unwrap().message().contains("must run its second argument"));
    assert_eq!(next_job(&users, &pool).await.0, Seen::default());
}
