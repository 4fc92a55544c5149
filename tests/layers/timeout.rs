use std::future::ready;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, poll};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::Outcome::{Cancelled, Success, Timeout};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts, assert_idle};
use tower_hystrix::{CircuitBreakerLayer, Command, ErrorKind, Registry, RequestContext, SemaphoreLayer, TimeoutLayer};

const MS: Duration = Duration::from_millis(1);

fn command() -> Command {
    Registry::new().command("users")
}

fn hung() -> Mock<u32, ()> {
    Mock::new(Reply::hang())
}

#[tokio::test(start_paused = true)]
async fn each_of_many_calls_expires_at_its_own_time() {
    let users = command();
    let service = TimeoutLayer::per_request(&users, |millis: &u32| *millis * MS).layer(hung());
    let mut random = fastrand::Rng::with_seed(1);
    let calls = (0..2_000).map(|_| {
        let (service, delay, millis) = (service.clone(), random.u32(..500), 1 << random.u32(..20) | random.u32(..9));
        tokio::spawn(async move {
            sleep(delay * MS).await;
            let start = Instant::now();
            assert_eq!(service.oneshot(millis).await.unwrap_err().kind(), ErrorKind::Timeout);
            assert_eq!(start.elapsed(), millis * MS);
        })
    });
    join_all(calls).await.into_iter().for_each(Result::unwrap);
    assert_counts(&users, &[(Timeout, 2_000)]);
}

#[tokio::test(start_paused = true)]
async fn timeout_starts_at_call_and_follows_its_future_to_another_task() {
    let mut service = TimeoutLayer::new(&command(), 100 * MS).layer(hung());
    let start = Instant::now();
    let mut call = Box::pin(service.call(1));
    sleep(60 * MS).await;
    assert!(poll!(&mut call).is_pending());
    tokio::spawn(call).await.unwrap().unwrap_err();
    assert_eq!(start.elapsed(), 100 * MS);
}

#[tokio::test(start_paused = true)]
async fn answer_that_was_ready_in_time_is_delivered_when_polled_late() {
    let users = command();
    let mut call = TimeoutLayer::new(&users, 100 * MS).layer(Mock::new(Reply::ok(()).after(MS))).oneshot(1);
    assert!(poll!(&mut call).is_pending());
    sleep(500 * MS).await;
    call.await.unwrap();
    assert_counts(&users, &[(Success, 1)]);
}

#[tokio::test]
async fn answer_is_delivered_when_it_was_the_caller_that_blocked() {
    let users = command();
    let call = TimeoutLayer::new(&users, 500 * MS).layer(Mock::new(Reply::ok(()))).call(1);
    std::thread::sleep(600 * MS);
    call.await.unwrap();
    assert_counts(&users, &[(Success, 1)]);
}

#[tokio::test]
async fn call_that_blocks_past_the_deadline_is_one_timeout_and_no_success() {
    let users = command();
    let block = |at: u32, here: u32| std::thread::sleep(if at == here { 60 * MS } else { Duration::ZERO });
    let blocking = service_fn(move |at: u32| {
        block(at, 0);
        async move {
            block(at, 1);
            tokio::task::yield_now().await;
            block(at, 2);
            Ok::<_, MockError>(())
        }
    });
    let service = (TimeoutLayer::new(&users, 20 * MS), SemaphoreLayer::new(&users, 1)).layer(blocking);
    for at in 0..3 {
        assert_eq!(service.clone().oneshot(at).await.unwrap_err().kind(), ErrorKind::Timeout, "{at}");
    }
    assert_counts(&users, &[(Timeout, 3)]);
    assert_idle(&users);
}

#[tokio::test(start_paused = true)]
async fn real_time_does_not_expire_a_timeout_on_a_paused_clock() {
    let slow = service_fn(|()| {
        std::thread::sleep(30 * MS);
        ready(Ok::<_, MockError>(()))
    });
    TimeoutLayer::new(&command(), MS).layer(slow).oneshot(()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn enclosing_timeout_blames_an_inner_command_that_has_never_answered_once_it_has_waited_100_ms() {
    for (head_start, outcome) in [(100, Timeout), (101, Cancelled)] {
        let (page, users) = (command(), command());
        let client = CircuitBreakerLayer::new(&users).layer(hung());
        let handler = service_fn(|id| {
            sleep(head_start * MS).then({
                let client = client.clone();
                move |()| client.oneshot(id)
            })
        });
        TimeoutLayer::new(&page, 200 * MS).layer(handler).oneshot(1).await.unwrap_err();
        assert_counts(&page, &[(Timeout, 1)]);
        assert_counts(&users, &[(outcome, 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn code_inside_sees_the_nearest_deadline_and_code_outside_none() {
    let remaining = service_fn(|()| async {
        sleep(10 * MS).await;
        Ok::<_, MockError>(RequestContext::time_remaining())
    });
    for (outer, inner) in [(100, 1_000), (1_000, 100)] {
        let layers = (TimeoutLayer::new(&command(), outer * MS), TimeoutLayer::new(&command(), inner * MS));
        assert_eq!(layers.layer(remaining).oneshot(()).await.unwrap(), Some(90 * MS));
        assert_eq!(RequestContext::time_remaining(), None);
    }
}

#[test]
fn timeouts_fire_on_each_of_two_live_runtimes_that_share_a_thread() {
    let service = TimeoutLayer::new(&command(), 20 * MS).layer(hung());
    let runtimes = [
        Builder::new_current_thread().enable_time().build().unwrap(),
        Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap(),
        Builder::new_current_thread().enable_time().start_paused(true).build().unwrap(),
    ];
    for (first, second) in [(0, 1), (1, 0), (1, 2), (2, 0), (0, 2), (2, 1)] {
        let mut left_waiting = service.clone().oneshot(1);
        let _ = runtimes[first].block_on(async { poll!(&mut left_waiting) });
        let call = async { tokio::time::timeout(60_000 * MS, service.clone().oneshot(2)).await };
        assert_eq!(runtimes[second].block_on(call).unwrap().unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(runtimes[first].block_on(left_waiting).unwrap_err().kind(), ErrorKind::Timeout);
    }
}
