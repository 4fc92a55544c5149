use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use tower_hystrix::testing::{Gate, Mock, Reply};
use tower_hystrix::{ErrorKind, Panicked, RequestContext, TimeoutLayer, blocking_fn};

use super::{Db, answer, blocked_by, call_each};

const MOMENT: Duration = Duration::from_millis(1);

#[tokio::test]
async fn one_blocked_job_holds_up_neither_other_jobs_nor_their_timers() {
    let (db, gate) = (Db::new(4, 0), Gate::new());
    let blocked = db.offload(blocked_by(&gate)).call(0);
    let others = call_each(&mut db.offload(Mock::new(Reply::ok(()).after(MOMENT))), 0..3);
    assert_eq!(join_all(others.into_iter().map(answer)).await, [Ok(()); 3]);
    gate.open();
    assert_eq!(answer(blocked).await, Ok(0));
}

#[tokio::test]
async fn a_wholly_blocked_pool_leaves_other_pools_and_its_callers_timeouts_alone() {
    let (db, other, gate) = (Db::new(4, 0), Db::new(1, 0), Gate::new());
    let calls = call_each(&mut TimeoutLayer::new(&db.command, MOMENT).layer(db.offload(blocked_by(&gate))), 0..4);
    db.until(|pool| pool.lifetime.started == 4).await;
    assert_eq!(answer(other.offload(Mock::new(Reply::ok(7).after(MOMENT))).oneshot(())).await, Ok(7));
    assert_eq!(join_all(calls.into_iter().map(answer)).await, [Err(ErrorKind::Timeout); 4]);
    gate.open();
}

#[tokio::test]
async fn a_service_that_is_never_ready_waits_on_the_pool_under_the_timeout() {
    let (db, mock) = (Db::new(1, 1), Mock::new(Reply::ok(7)));
    mock.set_ready(false);
    let timed = TimeoutLayer::new(&db.command, MOMENT).layer(db.offload(mock.clone()));
    assert_eq!(answer(timed.oneshot(())).await, Err(ErrorKind::Timeout));
    db.until(|pool| pool.active == 0).await;

    let call = db.offload(mock.clone()).call(());
    mock.set_ready(true);
    assert_eq!((answer(call).await, mock.calls()), (Ok(7), 1));
}

#[tokio::test]
async fn a_job_may_block_on_other_executors_and_need_not_be_send() {
    let db = Db::new(1, 0);
    let service = db.offload(service_fn(|()| async {
        let not_send = Rc::new(1);
        tokio::time::sleep(MOMENT).await;
        let two = futures::executor::block_on(async { tokio::spawn(async { 2 }).await })?;
        let four = tokio::runtime::Handle::current().block_on(async { 4 });
        Ok::<_, BoxError>(*not_send + two + four)
    }));
    assert_eq!(answer(service.oneshot(())).await, Ok(7));
}

#[test]
fn a_pool_works_with_no_runtime_at_all() {
    let call = Db::new(1, 0).offload(blocking_fn(io::Result::Ok)).oneshot(7);
    assert_eq!(futures::executor::block_on(call).unwrap(), 7);
}

#[tokio::test]
async fn a_blocking_http_client_works_on_the_pool() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async || "hello")).into_future());
    let fetch =
        blocking_fn(|url: String| reqwest::blocking::Client::builder().no_proxy().build()?.get(url).send()?.text());
    assert_eq!(Db::new(1, 0).offload(fetch).oneshot(url).await?, "hello");
    Ok(())
}

#[tokio::test]
async fn a_connection_opened_on_the_pool_outlives_the_job_and_the_pool() -> Result<(), BoxError> {
    async fn echo(mut stream: TcpStream) -> io::Result<TcpStream> {
        stream.write_u8(7).await?;
        assert_eq!(stream.read_u8().await?, 7);
        Ok(stream)
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        let (mut reader, mut writer) = listener.accept().await?.0.into_split();
        tokio::io::copy(&mut reader, &mut writer).await
    });

    let db = Db::new(1, 0);
    let stream = db.offload(service_fn(TcpStream::connect)).oneshot(address).await?;
    let stream = echo(db.offload(service_fn(echo)).oneshot(stream).await?).await?;
    drop(db);
    echo(stream).await?;
    Ok(())
}

#[tokio::test]
async fn the_request_context_is_there_for_its_job_and_gone_for_the_next() {
    let service = Db::new(1, 0)
        .offload(blocking_fn(|()| io::Result::Ok(RequestContext::current().map(|context| context.get::<u32>()))));
    let context = RequestContext::new();
    context.insert(7_u32);
    assert_eq!(answer(context.scope(service.clone().oneshot(()))).await, Ok(Some(Some(7))));
    assert_eq!(answer(service.oneshot(())).await, Ok(None));
}

#[tokio::test]
async fn what_a_hook_carried_is_dropped_before_the_caller_has_its_answer() {
    let (db, carried) = (Db::new(1, 0), Arc::new(()));
    let weak = Arc::downgrade(&carried);
    let mut service = db.layer().carry(move || weak.upgrade(), |_, job| job()).layer(Mock::new(Reply::ok(())));
    for _ in 0..100 {
        service.call(()).await.unwrap();
        assert_eq!(Arc::strong_count(&carried), 1);
    }
}

#[tokio::test]
async fn a_hook_that_panics_fails_the_call() {
    let layer = Db::new(1, 0).layer().carry(|| (), |(), _| std::panic::resume_unwind(Box::new("in the hook")));
    let error = layer.layer(Mock::new(Reply::ok(()))).oneshot(()).await.unwrap_err();
    assert_eq!(error.downcast_ref().map(Panicked::message), Some("in the hook"));
}
