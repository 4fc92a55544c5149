//! Quotas on a real Redis, which `.ci/checks/redis` installs. Each test starts a server of its own on loopback.
//!
//! Except in the test of the fleet, a process is a registry with a connection of its own.

mod fleet;
mod outages;
mod server;
#[path = "../../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tower::util::BoxCloneService;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::redis_store::RedisStore;
use tower_hystrix::{Command, Error, ErrorKind, Priority, RateLimitLayer, Registry};

use self::server::{Server, connect};

const HOUR: Duration = Duration::from_hours(1);

type Process = BoxCloneService<&'static str, Instant, Error>;

/// It waits for as long as a busy machine may need.
async fn store(server: &Server) -> RedisStore {
    RedisStore::new(connect(&server.url).await).max_wait(Duration::from_secs(30))
}

fn mail() -> Command {
    Registry::new().command("mail")
}

/// The service answers with the time at which it was called.
fn process<L>(layer: L) -> Process
where
    L: Layer<BoxCloneService<&'static str, Instant, std::fmt::Error>>,
    L::Service: tower::Service<&'static str, Response = Instant, Error = Error, Future: Send> + Clone + Send + 'static,
{
    BoxCloneService::new(layer.layer(BoxCloneService::new(service_fn(|_| std::future::ready(Ok(Instant::now()))))))
}

/// Makes calls one after another, and says how many were admitted.
async fn admitted(process: &Process, key: &'static str, calls: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..calls {
        match process.clone().oneshot(key).await {
            Ok(_) => admitted += 1,
            Err(error) => assert_eq!((error.kind(), error.retry_after().is_some()), (ErrorKind::RateLimited, true)),
        }
    }
    admitted
}

async fn until(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    for _ in 0..3_000 {
        if is_done().await {
            return;
        }
        sleep(Duration::from_millis(20)).await;
    }
    panic!("gave up waiting until {what}");
}

/// The calls that the server counts in all of its keys.
fn stored_calls(server: &Server) -> u64 {
    let names: Vec<String> = server.query(&["KEYS", "*"]);
    let fields = names.iter().flat_map(|name| server.query::<BTreeMap<String, f64>>(&["HGETALL", name]));
    fields.filter(|(field, _)| field.parse::<u64>().is_ok()).map(|(_, calls)| calls as u64).sum()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn racing_processes_get_exactly_the_quota_between_them() {
    let server = Server::new();
    for burst in [false, true] {
        let mut calls = Vec::new();
        for _ in 0..4 {
            let limit = RateLimitLayer::new(&mail(), 30, 24 * HOUR).shared(store(&server).await);
            let process = process(if burst { limit.burst(30) } else { limit });
            calls.extend((0..25).map(|_| process.clone().oneshot("")));
        }
        let (made, refused): (Vec<_>, Vec<_>) = join_all(calls).await.into_iter().partition(Result::is_ok);
        assert_eq!(made.len(), 30);
        let turn = if burst { 24 * HOUR / 30 } else { 24 * HOUR };
        let mut waits = refused.into_iter().map(|answer| answer.unwrap_err().retry_after().unwrap());
        assert!(waits.all(|wait| (turn * 9 / 10..turn * 102 / 100).contains(&wait)));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_key_is_shared_and_stored_hashed_with_a_version_and_an_expiry() {
    let server = Server::new();
    let limit = async || {
        let limit = RateLimitLayer::new(&mail(), 3, HOUR).named("hourly").per_key(|key: &&str| Some(key.to_string()));
        process(limit.shared(store(&server).await))
    };
    let (a, b) = (limit().await, limit().await);
    assert_eq!(
        [admitted(&a, "secret", 2).await, admitted(&b, "secret", 5).await, admitted(&b, "other", 5).await],
        [2, 1, 3]
    );

    // The first half of `printf 'hourly/keyed\0tsecret' | sha256sum`.
    let names: Vec<String> = server.query(&["KEYS", "*"]);
    assert!(
        names.len() == 2 && names.contains(&"hystrix:quota:v1:mail:e42d85ad13588440d1487a71fec53227".into()),
        "{names:?}"
    );
    for name in &names {
        assert!((3_500..3_700).contains(&server.query::<u64>(&["TTL", name])));
    }
    assert_eq!(stored_calls(&server), 6);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn other_prefixes_commands_and_names_are_other_quotas() {
    let server = Server::new();
    for (prefix, command, name, room) in
        [("a", "a", "a", 1), ("b", "a", "a", 1), ("a", "b", "a", 1), ("a", "a", "b", 1), ("a", "a", "a", 0)]
    {
        let limit = RateLimitLayer::new(&Registry::new().command(command), 1, HOUR).named(name);
        assert_eq!(admitted(&process(limit.shared(store(&server).await.prefix(prefix))), "", 2).await, room);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn busy_process_leases_in_batches_and_gives_back_what_it_leaves() {
    let server = Server::new();
    let limit = async || process(RateLimitLayer::new(&mail(), 10_000, HOUR).shared(store(&server).await));
    assert_eq!(admitted(&limit().await, "", 5_000).await, 5_000);
    assert!(server.round_trips() <= 5_000 / 20, "{}", server.round_trips());
    until("the lease is given back", async || stored_calls(&server) == 5_000).await;
    assert_eq!(admitted(&limit().await, "", 6_000).await, 5_000);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn calls_of_two_processes_wait_their_turn_and_all_are_done() {
    let (server, period) = (Server::new(), Duration::from_millis(300));
    let mut calls = Vec::new();
    for _ in 0..2 {
        let process = process(RateLimitLayer::new(&mail(), 5, period).max_wait(HOUR).shared(store(&server).await));
        calls.extend((0..10).map(|_| process.clone().oneshot("")));
    }
    let began = Instant::now();
    let mut times: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    assert!(times[..10].is_sorted() && times[10..].is_sorted());
    times.sort();
    assert!(times.iter().zip(0..).all(|(&time, index)| time - began >= period * (index / 5)));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn call_that_an_inner_limit_refuses_is_given_back_to_the_fleet() {
    let (server, mail) = (Server::new(), mail());
    let shared = RateLimitLayer::new(&mail, 5, HOUR).shared(store(&server).await);
    assert_eq!(admitted(&process((shared, RateLimitLayer::new(&mail, 2, HOUR))), "", 20).await, 2);
    until("the refund is reported", async || stored_calls(&server) == 2).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn background_calls_are_shed_by_what_the_whole_fleet_has_used() {
    let server = Server::new();
    let rank = |from: &&str| if *from == "crawler" { Priority::Background } else { Priority::Normal };
    let limit = async || process(RateLimitLayer::new(&mail(), 20, HOUR).priority(rank).shared(store(&server).await));
    let (a, b) = (limit().await, limit().await);
    assert_eq!([admitted(&a, "", 6).await, admitted(&b, "crawler", 20).await, admitted(&b, "", 20).await], [6, 4, 10]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn busy_processes_get_what_a_bucket_earns_and_no_more() {
    let (server, began) = (Server::new(), Instant::now());
    let work = async || {
        let limit = RateLimitLayer::new(&mail(), 1_000, Duration::from_secs(1)).burst(500);
        let (process, mut made) = (process(limit.shared(store(&server).await)), 0);
        until("it has made 1,000 calls", async || {
            made += admitted(&process, "", 100).await;
            made >= 1_000
        })
        .await;
        made
    };
    let (a, b) = tokio::join!(work(), work());
    assert!(a + b <= 500 + began.elapsed().as_millis() as usize, "{a} and {b} in {:?}", began.elapsed());
}
