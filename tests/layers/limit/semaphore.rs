use std::panic::AssertUnwindSafe;
use std::sync::Barrier;

use futures::future::join_all;
use futures::{FutureExt, poll};
use tokio_test::task;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::Setting;
use tower_hystrix::testing::{Mock, Reply, assert_counts, assert_idle};
use tower_hystrix::{ErrorKind, Outcome, Registry, RequestContext, SemaphoreLayer, TimeoutLayer};

use crate::support::users::{MILLISECOND, SECOND, ask, command, mock, set, timed};

const FULL: Result<&str, ErrorKind> = Err(ErrorKind::SemaphoreFull);

#[test]
fn sixty_four_racing_clones_get_exactly_four_permits() {
    let command = command();
    let service = SemaphoreLayer::new(&command, 4).layer(mock(Reply::hang()));
    let together = Barrier::new(64);
    std::thread::scope(|scope| {
        for _ in 0..64 {
            scope.spawn(|| {
                for _ in 0..10 {
                    together.wait();
                    let _held = service.clone().call(7);
                    together.wait();
                }
            });
        }
    });
    assert_eq!((service.get_ref().peak(), service.get_ref().calls()), (4, 40));
    assert_idle(&command);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_waiters_are_all_served_and_never_pass_the_limit() {
    let command = command();
    let mock = Mock::new(Reply::ok(()));
    let yielding = mock.clone().map_future(|call| tokio::task::yield_now().then(|()| call));
    let yielding = tower::util::BoxCloneSyncService::new(yielding);
    let service = SemaphoreLayer::new(&command, 4).queue(64, 600 * SECOND).layer(yielding);
    let callers = (0..64).map(|_| {
        let service = service.clone();
        tokio::spawn(async move {
            for _ in 0..100 {
                assert_eq!(ask(&service).await, Ok(()));
            }
        })
    });
    assert!(join_all(callers).await.iter().all(Result::is_ok));
    assert!(mock.peak() <= 4, "{mock:?}");
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn shrunk_limit_admits_nobody_until_fewer_are_running() {
    let registry = Registry::new();
    let mut service = SemaphoreLayer::new(&registry.command("users"), 4).layer(mock(Reply::ok("ada")));
    let mut held: Vec<_> = (0..4).map(|id| service.call(id)).collect();
    set(&registry, Setting::SemaphoreLimit, 2);
    for expected in [FULL, FULL, Ok("ada")] {
        held.pop().unwrap().await.unwrap();
        assert_eq!(ask(&service).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn waiter_is_not_woken_until_a_permit_is_its_own() {
    let command = command();
    let mut service = SemaphoreLayer::new(&command, 1).queue(2, SECOND).layer(mock(Reply::hang()));
    let held = service.call(0);
    let [mut first, mut second] = [1, 2].map(|id| task::spawn(service.call(id)));
    assert!(first.poll().is_pending() && second.poll().is_pending());
    assert_eq!(ask(&service).await, FULL, "the queue is full");
    assert_eq!((first.is_woken(), command.snapshot().waiting), (false, 2));

    drop(held);
    assert_eq!([first.is_woken(), second.is_woken()], [true, false]);
    assert!(first.poll().is_pending());
    assert_eq!(service.get_ref().requests(), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_the_order_of_their_calls_and_newcomers_queue_behind() {
    let mock = mock(Reply::ok("ada").after(MILLISECOND));
    let mut service = SemaphoreLayer::new(&command(), 1).queue(9, SECOND).layer(mock.clone());
    let mut calls: Vec<_> = (0..5).map(|id| service.call(id)).collect();
    calls.remove(0).await.unwrap();
    calls.push(service.call(5));
    assert!(join_all(calls.into_iter().rev()).await.iter().all(Result::is_ok));
    assert_eq!((mock.requests(), mock.peak()), (vec![0, 1, 2, 3, 4, 5], 1));
}

#[tokio::test(start_paused = true)]
async fn wait_ends_in_a_rejection_when_its_time_is_up() {
    let command = command();
    let mut service = SemaphoreLayer::new(&command, 1).queue(1, 250 * MILLISECOND).layer(mock(Reply::hang()));
    let held = service.call(0);
    assert_eq!(timed(ask(&service)).await, (FULL, 250));
    drop(held);
    assert_counts(&command, &[(Outcome::SemaphoreFull, 1), (Outcome::Cancelled, 1)]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn timeout_outside_covers_the_wait_and_one_inside_starts_after_it() {
    let command = command();
    let (semaphore, timeout) = (SemaphoreLayer::new(&command, 1), TimeoutLayer::new(&command, SECOND));
    let semaphore = semaphore.queue(1, 9 * SECOND);
    let inside = (semaphore.clone(), timeout.clone()).layer(mock(Reply::hang()));
    assert_eq!(timed(join_all([ask(&inside), ask(&inside)])).await.1, 2_000);
    let outside = (timeout, semaphore).layer(mock(Reply::hang()));
    assert_eq!(timed(join_all([ask(&outside), ask(&outside)])).await.1, 1_000);
    assert_counts(&command, &[(Outcome::Timeout, 4)]);
}

#[tokio::test(start_paused = true)]
async fn wait_ends_at_a_deadline_that_was_carried_to_another_task() {
    let mut service = SemaphoreLayer::new(&command(), 1).queue(1, 9 * SECOND).layer(mock(Reply::hang()));
    let _held = service.call(0);
    let spawner = tower::service_fn(|id| {
        let task = tokio::spawn(RequestContext::carry(service.clone().oneshot(id)));
        std::future::ready(std::io::Result::Ok(task))
    });
    let task = TimeoutLayer::new(&command(), SECOND).layer(spawner).call(1).await.unwrap();
    assert_eq!(timed(task.map(|answer| answer.unwrap().map_err(|error| error.kind()))).await, (FULL, 1_000));
}

#[tokio::test(start_paused = true)]
async fn dropped_waiter_passes_on_its_place_or_its_permit() {
    let command = command();
    let mut service = SemaphoreLayer::new(&command, 1).queue(3, SECOND).layer(mock(Reply::ok("ada")));
    let [held, served, waiting, last] = [0, 1, 2, 3].map(|id| service.call(id));
    drop((held, waiting, served));
    assert_eq!(timed(last.map(Result::unwrap)).await, ("ada", 0));
    assert_eq!(service.get_ref().requests(), [0, 3]);
    assert_idle(&command);
}

#[tokio::test(start_paused = true)]
async fn raised_or_lifted_limit_admits_waiters_at_once() {
    let registry = Registry::new();
    let command = registry.command("users");
    let mut service = SemaphoreLayer::new(&command, 1).queue(9, SECOND).layer(mock(Reply::hang()));
    let _calls: Vec<_> = (0..5).map(|id| service.call(id)).collect();
    set(&registry, Setting::SemaphoreLimit, 3);
    assert_eq!((command.snapshot().permits, command.snapshot().waiting), (3, 2));
    set(&registry, Setting::SemaphoreEnabled, false);
    assert_eq!((command.snapshot().permits, command.snapshot().waiting), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn waiters_under_a_low_limit_do_not_hold_up_a_higher_one() {
    let (command, mock) = (command(), mock(Reply::hang()));
    let layer = |limit| SemaphoreLayer::new(&command, limit).queue(9, SECOND).layer(mock.clone());
    let (mut low, mut high) = (layer(1), layer(2));
    let (_first, mut low_waiter) = (low.call(0), Box::pin(low.call(1)));
    let (second, mut high_waiter) = (high.call(2), Box::pin(high.call(3)));
    drop(second);
    assert!(poll!(&mut low_waiter).is_pending() && poll!(&mut high_waiter).is_pending());
    assert_eq!(mock.requests(), [0, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn no_permit_is_lost_however_calls_end() {
    let (command, mut rng) = (command(), fastrand::Rng::with_seed(1));
    let replies = [Reply::ok("ada"), Reply::fail(), Reply::panic(), Reply::hang(), Reply::ok("ada").after(MILLISECOND)];
    let mock = Mock::from_fn(move |id: &u32| replies[*id as usize].clone());
    let mut service = SemaphoreLayer::new(&command, 4).queue(4, 3 * MILLISECOND).layer(mock.clone());
    let mut calls = Vec::new();
    for _ in 0..10_000 {
        calls.push(Box::pin(AssertUnwindSafe(service.call(rng.u32(0..5))).catch_unwind()));
        for _ in 0..rng.usize(0..4).min(calls.len()) {
            let at = rng.usize(..calls.len());
            if rng.u8(..4) == 0 || poll!(&mut calls[at]).is_ready() {
                drop(calls.swap_remove(at));
            }
        }
        if rng.u8(..8) == 0 {
            tokio::time::advance(MILLISECOND).await;
        }
    }
    drop(calls);
    assert_idle(&command);
    assert_eq!((command.snapshot().lifetime.calls(), mock.peak()), (10_000, 4));
    let _held: Vec<_> = (0..4).map(|_| service.call(3)).collect();
    assert_eq!(mock.in_flight(), 4);
}

#[tokio::test]
async fn two_layers_on_one_name_share_the_count_and_each_applies_its_own_limit() {
    for one_is_first in [true, false] {
        let registry = Registry::new();
        let limited = |limit| SemaphoreLayer::new(&registry.command("db"), limit).layer(mock(Reply::hang()));
        let (mut one, mut two) = if one_is_first {
            (limited(1), limited(2))
        } else {
            let two = limited(2);
            (limited(1), two)
        };
        let _first = two.call(7);
        assert_eq!(one.call(7).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
        let _second = two.call(7);
        assert_eq!(two.call(7).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
        assert_eq!(registry.command("db").snapshot().permits, 2);
    }
}
