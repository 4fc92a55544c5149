//! What holds while Redis is frozen, stopped, restarted or flushed.

use std::time::Duration;

use futures::FutureExt;
use tower::ServiceExt;
use tower_hystrix::RateLimitLayer;
use tower_hystrix::redis_store::RedisStore;

use crate::fleet::{self, Fleet, SECOND, busiest_second};
use crate::server::{Server, connect};
use crate::support::log::Log;
use crate::{HOUR, Process, admitted, mail, process, store, stored_calls, until};

/// Two processes that have made 9 and 3 of 40 calls, and whose last replies said so.
async fn uneven_pair(server: &Server) -> [(Process, RedisStore); 2] {
    let stores = [store(server).await, store(server).await];
    let pair = stores.map(|store| (process(RateLimitLayer::new(&mail(), 40, HOUR).shared(store.clone())), store));
    for (index, calls) in [(0, 8), (1, 2), (0, 1), (1, 1)] {
        assert_eq!(admitted(&pair[index].0, "", calls).await, calls);
    }
    pair
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_process_keeps_its_share_says_so_once_and_reports_its_calls_when_redis_is_back() {
    let log = Log::capture();
    let mut server = Server::new();
    let [(a, a_store), (b, b_store)] = uneven_pair(&server).await;
    server.kill();
    // The first had 9 of 11 at its last reply, which makes 32 of 40. The second had 3 of 12, which makes 10.
    assert_eq!([admitted(&a, "", 50).await, admitted(&b, "", 50).await], [32 - 9, 10 - 3]);
    assert!(a_store.is_away() && b_store.is_away());

    server.start();
    until("both have reported", async || {
        assert_eq!(admitted(&a, "", 1).await + admitted(&b, "", 1).await, 0);
        !a_store.is_away() && !b_store.is_away() && stored_calls(&server) == 42
    })
    .await;
    let newcomer = process(RateLimitLayer::new(&mail(), 40, HOUR).shared(store(&server).await));
    assert_eq!(admitted(&newcomer, "", 1).await, 0);
    let log = log.text();
    assert_eq!([log.matches("Redis is away").count(), log.matches("Redis is back").count()], [2, 2], "{log}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn flush_gives_no_fresh_quota() {
    let server = Server::new();
    let [(a, _), (b, _)] = uneven_pair(&server).await;
    server.query::<()>(&["FLUSHALL"]);
    server.query::<()>(&["SCRIPT", "FLUSH"]);
    assert_eq!(admitted(&b, "", 1).await, 1);
    assert_eq!(admitted(&a, "", 50).await + admitted(&b, "", 50).await, 40 - 13);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn frozen_redis_holds_no_call_up_on_default_settings() {
    let server = Server::new();
    let store = RedisStore::new(connect(&server.url).await);
    let registry = tower_hystrix::Registry::new();
    let limit = RateLimitLayer::new(&registry.command("mail"), 5, HOUR).per_key(|key: &&str| Some(key.len()));
    let process = process(limit.shared(store.clone()));
    server.signal("STOP");

    // Paused time runs on while the server is silent, so this is the wait that the layer itself allows.
    tokio::time::pause();
    let began = tokio::time::Instant::now();
    assert!(process.clone().oneshot("a").await.unwrap() - began <= Duration::from_millis(6));
    tokio::time::resume();

    until("it counts as away", async || store.is_away()).await;
    let at_once = (0..9).map(|_| process.clone().oneshot("a").now_or_never().expect("no wait"));
    assert_eq!(at_once.flatten().count(), 4);

    server.signal("CONT");
    until("it has recovered", async || admitted(&process, "a", 1).await == 0 && !store.is_away()).await;
    let changes = registry.timeline();
    let is_away = changes.iter().map(|change| match &change.kind {
        tower_hystrix::metrics::ChangeKind::SharedQuota { error, .. } => error.is_some(),
        other => panic!("{other:?}"),
    });
    assert_eq!(is_away.take(2).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn server_that_refuses_the_script_counts_as_away() {
    let server = Server::new();
    let store = store(&server).await;
    server.query::<()>(&["ACL", "SETUSER", "default", "-@scripting"]);
    let process = process(RateLimitLayer::new(&mail(), 5, HOUR).shared(store.clone()));
    assert_eq!((admitted(&process, "", 9).await, store.is_away()), (5, true));
}

#[test]
#[ignore = "needs Redis"]
fn four_processes_keep_the_quota_through_a_stop_a_restart_and_a_flush() {
    if fleet::work() {
        return;
    }
    let fleet = Fleet { quota: 1_000, demands: [1_600, 300, 80, 20], seconds: 20, max_wait: Some(30_000) };
    let this = ["--ignored", "--exact", "outages::four_processes_keep_the_quota_through_a_stop_a_restart_and_a_flush"];
    let mut server = Server::new();
    let calls = fleet.run(&mut server, &this, |server, second| match second {
        4 => server.kill(),
        7 => server.start(),
        16 => server.query(&["FLUSHALL"]),
        _ => {}
    });
    let quietest = calls[3].iter().filter(|call| (SECOND..4 * SECOND).contains(&call.arrived)).count();
    assert!(quietest >= 3 * 20 / 3, "the busiest process left the quietest {quietest} calls");
    let calls = calls.concat();
    let between =
        |from, to| calls.iter().copied().filter(move |call| (from * SECOND..to * SECOND).contains(&call.arrived));
    let busiest = [busiest_second(between(0, 4)), busiest_second(between(0, 20))];
    let made: Vec<_> = (0..10).map(|pair| between(2 * pair, 2 * pair + 2).count()).collect();
    println!("busiest second with Redis, and at all: {busiest:?}; calls in each two seconds: {made:?}");
    assert!(busiest[0] <= 1_000);
    // The shares come from replies at slightly different times, so they need not add up exactly.
    assert!(busiest[1] <= 1_050);
    assert!(made.iter().all(|&calls| calls >= 1_000));
    assert!(stored_calls(&server) > 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn bucket_keeps_to_its_share_of_the_burst_while_redis_is_away() {
    let mut server = Server::new();
    let limit = async || process(RateLimitLayer::new(&mail(), 1, HOUR).burst(40).shared(store(&server).await));
    let (a, b) = (limit().await, limit().await);
    assert_eq!([admitted(&a, "", 9).await, admitted(&b, "", 3).await], [9, 3]);
    server.kill();
    assert_eq!(admitted(&b, "", 50).await, 10);
}
