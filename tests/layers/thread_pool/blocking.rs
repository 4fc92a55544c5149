//! Calls from code that has no runtime. Gates order the threads, so nothing here depends on their speed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use tokio::io::AsyncReadExt;
use tower::{Layer, Service, ServiceBuilder, service_fn};
use tower_hystrix::testing::{Gate, Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{
    Blocking, CacheLayer, Collapser, Error, ErrorKind, FallbackLayer, Outcome, Registry, RequestContext,
    SemaphoreLayer, StandardLayer, ThreadPoolLayer, TimeoutLayer, blocking_fn,
};

const SHORT: Duration = Duration::from_millis(20);
const AMPLE: Duration = Duration::from_mins(1);

/// Polls for something that another thread is bound to do.
#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let mut tries = (0..60_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
    assert!(tries.any(|_| holds()), "it never came about");
}

#[test]
fn blocked_caller_gets_its_fallback_while_the_pool_thread_is_still_stuck() {
    let (registry, blocking, gate) = (Registry::new(), Blocking::new().unwrap(), Gate::new());
    let (users, pool) = (registry.command("users"), registry.thread_pool("db").threads(2).build().unwrap());
    let layers = StandardLayer::new(&users, 8, SHORT).fallback(|cause: Error| async move { Ok(Err(cause.kind())) });
    let service = ServiceBuilder::new().layer(layers.thread_pool(&pool)).service(blocking_fn(|gate: Gate| {
        gate.pass_blocking();
        io::Result::Ok(Ok(()))
    }));

    assert_eq!(blocking.execute(&service, gate.clone()).unwrap(), Err(ErrorKind::Timeout));
    assert_eq!(blocking.queue(&service, gate.clone()).wait().unwrap(), Err(ErrorKind::Timeout));
    assert_counts(&users, &[(Outcome::Timeout, 2)]);
    gate.open();
}

#[test]
fn execute_runs_on_the_callers_thread_and_needs_nothing_to_be_send() {
    let service = SemaphoreLayer::new(&Registry::new().command("users"), 1).layer(service_fn(|id: Rc<u32>| async {
        tokio::time::sleep(SHORT).await;
        io::Result::Ok((id, thread::current().id()))
    }));
    assert_eq!(Blocking::new().unwrap().execute(&service, Rc::new(7)).unwrap(), (Rc::new(7), thread::current().id()));
}

#[test]
fn sockets_work() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let service = service_fn(|address| async move { tokio::net::TcpStream::connect(address).await?.read_u8().await });
    let queued = Blocking::new().unwrap().queue(&service, listener.local_addr().unwrap());
    io::Write::write_all(&mut listener.accept().unwrap().0, &[7]).unwrap();
    assert_eq!(queued.wait().unwrap(), 7);
}

#[test]
fn queued_calls_are_admitted_in_order_and_run_side_by_side() {
    let (users, blocking, gate) = (Registry::new().command("users"), Blocking::new().unwrap(), Gate::new());
    let mock = Mock::from_fn({
        let gate = gate.clone();
        move |id: &u32| Reply::ok(*id).behind(&gate)
    });
    let service = SemaphoreLayer::new(&users, 2).layer(mock.clone());

    let [first, second, third] = [1, 2, 3].map(|id| blocking.queue(&service, id));
    assert_eq!(mock.in_flight(), 2);
    assert_eq!(third.wait().unwrap_err().kind(), ErrorKind::SemaphoreFull);
    let first = first.wait_timeout(SHORT).unwrap_err();
    assert!(!first.is_done());

    gate.open();
    assert_eq!((first.wait_timeout(Duration::MAX).unwrap().unwrap(), second.wait().unwrap()), (1, 2));
}

#[test]
fn queued_call_times_out_while_nobody_waits_and_outlives_its_starter() {
    let users = Registry::new().command("users");
    let service = TimeoutLayer::new(&users, SHORT).layer(Mock::<(), ()>::new(Reply::hang()));
    let queued = thread::spawn(move || Blocking::new().unwrap().queue(&service, ())).join().unwrap();

    eventually(|| queued.is_done());
    assert_counts(&users, &[(Outcome::Timeout, 1)]);
    assert_eq!(queued.wait().unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn dropped_call_is_cancelled_and_detached_call_runs_to_its_end() {
    let (users, blocking, gate) = (Registry::new().command("users"), Blocking::new().unwrap(), Gate::new());
    let service = SemaphoreLayer::new(&users, 2).layer(Mock::new(Reply::ok(()).behind(&gate)));
    drop(blocking.queue(&service, ()));
    blocking.queue(&service, ()).detach();
    drop(blocking);

    eventually(|| users.snapshot().lifetime[Outcome::Cancelled] == 1);
    gate.open();
    eventually(|| users.snapshot().in_flight == 0);
    assert_counts(&users, &[(Outcome::Cancelled, 1), (Outcome::Success, 1)]);
}

#[test]
fn fallback_that_blocks_holds_up_no_other_call() {
    let (registry, blocking, gate) = (Registry::new(), Blocking::new().unwrap(), Gate::new());
    let (slow, other) = (registry.command("slow"), registry.command("other"));
    let (entered, in_fallback) = mpsc::channel();
    let stuck = FallbackLayer::new(&slow, {
        let gate = gate.clone();
        |_| async move {
            entered.send(()).unwrap();
            gate.pass_blocking();
            Ok(())
        }
    });
    let fails = Gate::new();
    let queued = blocking.queue(&stuck.layer(Mock::new(Reply::<()>::fail().behind(&fails))), ());
    fails.open();
    in_fallback.recv_timeout(AMPLE).unwrap();

    let service = TimeoutLayer::new(&other, SHORT).layer(Mock::<(), ()>::new(Reply::hang()));
    let answer = blocking.queue(&service, ()).wait_timeout(AMPLE).unwrap();
    assert_eq!(answer.unwrap_err().kind(), ErrorKind::Timeout);
    gate.open();
    queued.wait().unwrap();
}

#[test]
fn fallbacks_and_pool_jobs_can_make_blocking_calls_of_their_own() {
    let (users, blocking) = (Registry::new().command("users"), Blocking::new().unwrap());
    let ask_replica = {
        let (blocking, replica) = (blocking.clone(), Mock::new(Reply::ok(20).after(SHORT)));
        move || blocking.execute(&replica, ()).unwrap() + blocking.queue(&replica, ()).wait().unwrap()
    };
    let ask_again = ask_replica.clone();
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(&users, |_| async move { Ok(ask_again() + 2) }))
        .layer(ThreadPoolLayer::from_settings(&users))
        .service(blocking_fn(move |fails: bool| Some(ask_replica()).filter(|_| !fails).ok_or("down")));

    for (fails, answer) in [(false, 40), (true, 42)] {
        assert_eq!(blocking.execute(&service, fails).unwrap(), answer);
        assert_eq!(blocking.queue(&service, fails).wait().unwrap(), answer);
    }
}

#[test]
fn blocking_call_in_a_job_ends_at_the_jobs_deadline() {
    let (registry, blocking) = (Registry::new(), Blocking::new().unwrap());
    let (page, users) = (registry.command("page"), registry.command("users"));
    let hung = TimeoutLayer::new(&users, AMPLE * 60).layer(Mock::<(), ()>::new(Reply::hang()));
    let (ended, endings) = mpsc::channel();
    let mut service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(&page, SHORT))
        .layer(ThreadPoolLayer::from_settings(&page))
        .service(blocking_fn(move |()| ended.send([blocking.execute(&hung, ()), blocking.queue(&hung, ()).wait()])));

    // Held and never polled, so that the job starts however late its thread is.
    let _call = service.call(());
    assert_eq!(endings.recv_timeout(AMPLE).unwrap().map(|end| end.unwrap_err().kind()), [ErrorKind::Timeout; 2]);
}

#[test]
fn cache_keeps_no_answer_made_from_a_queued_calls_fallback() {
    let (registry, blocking) = (Registry::new(), Blocking::new().unwrap());
    let mock = Mock::new(Reply::ok("ada")).script([Reply::fail().after(SHORT)]);
    let users = FallbackLayer::value(&registry.command("users"), "guest").layer(mock);
    let page = CacheLayer::new(&registry.command("page"), AMPLE, |(): &()| Some(())).layer(blocking_fn({
        let blocking = blocking.clone();
        move |()| blocking.queue(&users, ()).wait()
    }));
    assert_eq!([(); 2].map(|()| blocking.execute(&page, ()).unwrap()), ["guest", "ada"]);
}

#[test]
fn queued_calls_keep_their_context_and_so_collapse() {
    let (users, blocking) = (Registry::new().command("users"), Blocking::new().unwrap());
    let backend = Mock::from_fn(|keys: &Vec<u32>| Reply::ok(keys.iter().map(|&key| (key, key)).collect::<Vec<_>>()));
    let collapser = Collapser::new(&users, backend.clone()).window(AMPLE).max_batch(3);
    let request = RequestContext::new();

    let queued = request.sync_scope(|| [1, 2, 3].map(|key| blocking.queue(&collapser, key)));
    assert_eq!(queued.map(|call| call.wait().unwrap()), [1, 2, 3]);
    assert_eq!(backend.requests(), [[1, 2, 3]]);

    let late = SemaphoreLayer::new(&users, 1).layer(Mock::new(Reply::ok(()).after(SHORT)));
    request.sync_scope(|| blocking.queue(&late, ())).wait().unwrap();
    assert_eq!(request.log().entries.len(), 2);
}

#[test]
fn panic_reaches_the_caller_and_counts_as_a_failure() {
    let (users, blocking, gate) = (Registry::new().command("users"), Blocking::new().unwrap(), Gate::new());
    let service = SemaphoreLayer::new(&users, 1).layer(Mock::<(), ()>::new(Reply::panic().behind(&gate)));
    let queued = blocking.queue(&service, ());
    gate.open();

    let waited = catch_unwind(AssertUnwindSafe(|| queued.wait()));
    let executed = catch_unwind(AssertUnwindSafe(|| blocking.execute(&service, ())));
    for panic in [waited, executed] {
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"the mock was told to panic"));
    }
    assert_counts(&users, &[(Outcome::Failure, 2)]);
    assert_idle(&users);
}

#[test]
fn runtime_stops_with_the_last_handle() {
    let (blocking, (alive, gone)) = (Blocking::new().unwrap(), mpsc::channel::<()>());
    blocking.runtime().spawn(async move {
        let _alive = alive;
        std::future::pending::<()>().await;
    });
    drop(blocking);
    assert_eq!(gone.recv_timeout(AMPLE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[tokio::test]
#[should_panic(expected = "attempted to block the current thread")]
async fn blocking_in_async_code_is_refused() {
    Blocking::new().unwrap().execute(&Mock::new(Reply::ok(())), ()).unwrap();
}

#[test]
fn future_that_blocks_times_out_and_the_next_fallback_hears_that_the_pool_is_full() {
    let (registry, blocking, gate) = (Registry::new(), Blocking::new().unwrap(), Gate::new());
    let (users, pool) = (registry.command("users"), registry.thread_pool("db").threads(1).queue(0).build().unwrap());
    let (entered, inside) = mpsc::channel();
    let stuck = service_fn(move |gate: Gate| {
        let entered = entered.clone();
        async move {
            entered.send(()).unwrap();
            gate.pass_blocking();
            io::Result::Ok(None)
        }
    });
    let layers =
        StandardLayer::new(&users, 8, SHORT * 50).fallback(|cause: Error| async move { Ok(Some(cause.kind())) });
    let service = layers.thread_pool(&pool).layer(stuck);

    let first = blocking.queue(&service, gate.clone());
    inside.recv_timeout(AMPLE).unwrap();
    assert_eq!(first.wait().unwrap(), Some(ErrorKind::Timeout));
    assert_eq!(blocking.execute(&service, gate.clone()).unwrap(), Some(ErrorKind::PoolFull));
    gate.open();
}
