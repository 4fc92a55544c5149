use std::sync::{Arc, Mutex};

use futures::future::join_all;
use futures::poll;
use tokio::time::{Instant, advance, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Priority, RateLimitLayer, Registry, RetryLayer, TimeoutLayer};

use super::HOUR;
use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set, timed};

#[tokio::test(start_paused = true)]
async fn batch_job_waits_its_turn_in_order_and_all_of_it_is_done() {
    let (command, began, started) = (command(), Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let log = started.clone();
    let inner = service_fn(move |id: u64| {
        log.lock().unwrap().push((id, began.elapsed().as_secs()));
        std::future::ready(std::io::Result::Ok(()))
    });
    let mut service =
        (RetryLayer::new(&command), RateLimitLayer::new(&command, 5, SECOND).max_wait(20 * SECOND)).layer(inner);
    let mut calls: Vec<_> = (0..100).map(|id| service.call(id)).collect();
    // The order is that of the calls, not that in which their futures are first polled.
    calls.reverse();
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    assert_eq!(*started.lock().unwrap(), (0..100).map(|id| (id, id / 5)).collect::<Vec<_>>());
    assert_counts(&command, &[(Outcome::Success, 100)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn call_whose_turn_is_past_the_bound_is_refused_at_once_and_told_its_turn() {
    for burst in [false, true] {
        let layer = RateLimitLayer::new(&command(), 1, SECOND).max_wait(2 * SECOND);
        let service = if burst { layer.burst(1) } else { layer }.layer(mock(Reply::ok("ada")));
        let calls = join_all((0..5).map(|_| timed(service.clone().oneshot(7)))).await;
        let seen: Vec<_> =
            calls.into_iter().map(|(answer, took)| (answer.err().and_then(|e| e.retry_after()), took)).collect();
        assert_eq!(seen, [(None, 0), (None, 1_000), (None, 2_000), (Some(3 * SECOND), 0), (Some(3 * SECOND), 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn call_never_waits_past_its_deadline() {
    let command = command();
    let layers = (TimeoutLayer::new(&command, 2 * SECOND), RateLimitLayer::new(&command, 1, SECOND).max_wait(HOUR));
    let service = layers.layer(mock(Reply::ok("ada")));
    let calls = join_all((0..3).map(|_| timed(ask(&service)))).await;
    assert_eq!(calls, [(Ok("ada"), 0), (Ok("ada"), 1_000), (Err(ErrorKind::RateLimited), 0)]);
}

#[tokio::test(start_paused = true)]
async fn caller_who_leaves_gives_its_place_back() {
    for leaver in [0, 1] {
        let command = command();
        let mut service = RateLimitLayer::new(&command, 1, SECOND).max_wait(3 * SECOND).layer(mock(Reply::ok("ada")));
        ask(&service).await.unwrap();
        let mut calls: Vec<_> = (0..3).map(|_| Box::pin(timed(service.call(7)))).collect();
        for call in &mut calls {
            assert!(poll!(call).is_pending());
        }
        drop(calls.remove(leaver));
        calls.push(Box::pin(timed(service.call(7))));
        let took: Vec<_> = join_all(calls).await.into_iter().map(|(answer, took)| (answer.is_ok(), took)).collect();
        assert_eq!(took, [(true, 1_000), (true, 2_000), (true, 3_000)]);
        assert_counts(&command, &[(Outcome::Success, 4), (Outcome::Cancelled, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn future_that_is_kept_but_not_polled_holds_up_only_its_own_turn() {
    let mut service = RateLimitLayer::new(&command(), 2, SECOND).max_wait(HOUR).layer(mock(Reply::ok("ada")));
    let _kept = [service.call(7), service.call(7), service.call(7)];
    assert_eq!(timed(ask(&service)).await, (Ok("ada"), 1_100));
}

#[tokio::test(start_paused = true)]
async fn calls_that_wake_late_do_not_crowd_a_period() {
    let mut service = RateLimitLayer::new(&command(), 1, SECOND).max_wait(HOUR).layer(mock(Reply::ok("ada")));
    let calls = [service.call(7), service.call(7), service.call(7)];
    advance(10 * SECOND).await;
    assert_eq!(join_all(calls.map(timed)).await.iter().map(|(_, took)| *took).collect::<Vec<_>>(), [0, 0, 1_000]);
}

#[tokio::test(start_paused = true)]
async fn raising_the_quota_reaches_the_calls_that_wait() {
    let registry = Registry::new();
    let service = RateLimitLayer::new(&registry.command("users"), 1, HOUR).max_wait(9 * HOUR);
    let service = service.layer(mock(Reply::ok("ada")));
    let raise = async {
        sleep(500 * MILLISECOND).await;
        set(&registry, Setting::RateLimitCalls, 10);
    };
    let ((_, took), ()) = tokio::join!(timed(join_all((0..5).map(|_| ask(&service)))), raise);
    assert_eq!((took, service.get_ref().calls()), (1_000, 5));
}

#[tokio::test(start_paused = true)]
async fn only_normal_calls_wait_and_each_key_has_its_own_queue() {
    let rank = |id: &u32| if *id >= 10 { Priority::Low } else { Priority::Normal };
    let layer =
        RateLimitLayer::new(&command(), 1, SECOND).max_wait(HOUR).priority(rank).per_key(|id: &u32| Some(id % 10));
    let service = layer.layer(mock(Reply::ok("ada")));
    let calls = join_all([1, 1, 1, 11, 2, 2].map(|id| timed(service.clone().oneshot(id)))).await;
    let seen: Vec<_> = calls.iter().map(|(answer, took)| answer.is_ok().then_some(*took)).collect();
    assert_eq!(seen, [Some(0), Some(1_000), Some(2_000), None, Some(0), Some(1_000)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_callers_on_the_real_clock_all_get_their_turn_and_none_early() {
    let service = RateLimitLayer::new(&command(), 50, 20 * MILLISECOND).max_wait(HOUR).layer(mock(Reply::ok("ada")));
    let (calls, took) =
        timed(async { join_all((0..500).map(|_| tokio::spawn(service.clone().oneshot(7)))).await }).await;
    assert!(calls.into_iter().all(|call| call.unwrap().is_ok()));
    assert!(took >= 9 * 20, "{took}");
}

#[tokio::test(start_paused = true)]
async fn callers_who_give_up_in_the_queue_are_not_held_against_the_service() {
    let command = command();
    let layers = (TimeoutLayer::new(&command, 9 * SECOND), RateLimitLayer::new(&command, 1, 8 * SECOND).max_wait(HOUR));
    let service = layers.layer(mock(Reply::ok("ada")));
    ask(&service).await.unwrap();
    assert!(tokio::time::timeout(7 * SECOND, ask(&service)).await.is_err());
    assert_counts(&command, &[(Outcome::Success, 1), (Outcome::Cancelled, 1)]);
}
