//! Which keys have a command of their own, and when they are evicted.

use std::time::Duration;

use tokio::time::advance;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::keyed::{ByClosure, Keyed};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, MockError, Reply, assert_counts};
use tower_hystrix::{Command, ErrorKind, KeyedLayer, Outcome, RateLimitLayer, Registry, StandardLayer, Verdict};

const MINUTE: Duration = Duration::from_mins(1);

type Key = ByClosure<fn(&String) -> Option<String>>;

fn layer(registry: &Registry) -> KeyedLayer<Key, StandardLayer> {
    let key: fn(&String) -> _ = |request| request.split(' ').next().filter(|key| !key.is_empty()).map(str::to_owned);
    KeyedLayer::new(registry, "api", key, |command: Command, _| {
        StandardLayer::new(&command.classify_answers(|verdict: &Verdict| *verdict), 1, MINUTE * 60)
    })
}

/// A request is a key, and then perhaps what is to become of it.
fn service(layer: &KeyedLayer<Key, StandardLayer>) -> Keyed<Mock<String, Verdict, MockError>, Key, StandardLayer> {
    layer.layer(Mock::from_fn(|request: &String| match request.split_once(' ') {
        Some((_, "hang")) => Reply::hang(),
        Some((_, "fail")) => Reply::fail(),
        Some((_, "unknown")) => Reply::ok(Verdict::BadRequest),
        _ => Reply::ok(Verdict::Success),
    }))
}

async fn call(layer: &KeyedLayer<Key, StandardLayer>, request: impl Into<String>) -> Option<ErrorKind> {
    service(layer).oneshot(request.into()).await.err().map(|error| error.kind())
}

fn names(registry: &Registry) -> Vec<String> {
    registry.snapshot().commands.iter().map(|command| command.name.to_string()).collect()
}

#[tokio::test]
async fn each_key_has_its_own_limit_and_circuit() {
    let registry = Registry::new();
    let layer = layer(&registry);
    let mut held = Box::pin(service(&layer).call("a hang".into()));
    assert!(futures::poll!(&mut held).is_pending());
    for _ in 0..20 {
        call(&layer, "b fail").await;
    }
    assert_eq!(call(&layer, "a").await, Some(ErrorKind::SemaphoreFull));
    assert_eq!(call(&layer, "b").await, Some(ErrorKind::CircuitOpen));
    assert_eq!(call(&layer, "c").await, None);
    assert_eq!(names(&registry), ["api", "api:a", "api:b", "api:c"]);
}

#[tokio::test]
async fn settings_for_the_layers_name_reach_every_key() {
    let registry = Registry::new();
    let layer = layer(&registry);
    call(&layer, "old").await;
    registry.source("operator").set(Scope::group("api"), Setting::BreakerForceOpen, true).unwrap();
    for request in ["old", "new", ""] {
        assert_eq!(call(&layer, request).await, Some(ErrorKind::CircuitOpen));
    }
}

#[tokio::test]
async fn requests_with_no_key_a_long_key_or_no_room_share_one_command() {
    let registry = Registry::new();
    let layer = layer(&registry).max_keys(2);
    for request in ["", &"x".repeat(257), "a", "b", "c", "a"] {
        assert_eq!(call(&layer, request).await, None);
    }
    assert_eq!(names(&registry), ["api", "api:a", "api:b"]);
    assert_counts(&registry.command("api"), &[(Outcome::Success, 3)]);
}

#[tokio::test]
async fn flood_of_made_up_keys_keeps_few_and_displaces_none_that_matter() {
    let registry = Registry::new();
    let layer = layer(&registry);
    call(&layer, "real").await;
    call(&layer, "down fail").await;
    for n in 0..3_000 {
        call(&layer, format!("{n} unknown")).await;
    }
    call(&layer, "late").await;

    assert!(names(&registry).len() <= 20, "{:?}", names(&registry));
    assert_counts(&registry.command("api:real"), &[(Outcome::Success, 1)]);
    assert_counts(&registry.command("api:down"), &[(Outcome::Failure, 1)]);
    assert_counts(&registry.command("api:late"), &[(Outcome::Success, 1)]);
}

#[tokio::test]
async fn flood_of_failing_keys_stays_under_the_cap_and_leaves_room_for_a_real_one() {
    let registry = Registry::new();
    let layer = layer(&registry).max_keys(30);
    for n in 0..500 {
        call(&layer, format!("{n} fail")).await;
        if n % 100 == 0 {
            call(&layer, format!("real{n}")).await;
        }
    }
    let names = names(&registry);
    assert_eq!(names.len(), 31);
    assert_eq!(names.iter().filter(|name| name.contains("real")).count(), 5);
}

#[tokio::test(start_paused = true)]
async fn idle_key_is_forgotten_unless_it_is_in_use_or_forced() {
    let registry = Registry::new();
    let layer = layer(&registry).idle(MINUTE);
    let _unpolled = service(&layer).call("busy".into());
    for key in ["idle", "forced", "steady"] {
        call(&layer, key).await;
    }
    registry.command("api:forced").circuit().force_open();
    for _ in 0..3 {
        advance(MINUTE / 2).await;
        call(&layer, "steady").await;
    }
    assert_eq!(names(&registry), ["api", "api:busy", "api:forced", "api:steady"]);

    call(&layer, "idle").await;
    assert_counts(&registry.command("api:idle"), &[(Outcome::Success, 1)]);
}

#[tokio::test(start_paused = true)]
async fn key_stays_listed_while_another_layer_of_that_name_has_it() {
    let registry = Registry::new();
    let (brief, lasting) = (layer(&registry).idle(MINUTE), layer(&registry));
    call(&brief, "a").await;
    call(&lasting, "a").await;
    advance(MINUTE * 2).await;
    call(&brief, "").await;
    assert_eq!(names(&registry), ["api", "api:a"]);

    advance(MINUTE * 20).await;
    call(&lasting, "").await;
    assert_eq!(names(&registry), ["api"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_callers_lose_no_call_of_a_real_key_and_keep_to_the_cap() {
    let registry = Registry::new();
    let layer = layer(&registry).max_keys(12);
    call(&layer, "real").await;
    let callers = (0..4).map(|_| {
        let layer = layer.clone();
        tokio::spawn(async move {
            for n in 0..300 {
                call(&layer, format!("{n} unknown")).await;
                call(&layer, "real").await;
            }
        })
    });
    futures::future::try_join_all(callers).await.unwrap();
    let counts = registry.command("api:real").snapshot().lifetime;
    assert_eq!(Outcome::ALL.iter().map(|&outcome| counts[outcome]).sum::<u64>(), 1_201);
    assert!(names(&registry).len() <= 13);
}

#[test]
#[should_panic(expected = "keyed.max_keys")]
fn cap_of_zero_is_refused_by_name() {
    let _ = layer(&Registry::new()).max_keys(0);
}

#[tokio::test]
async fn keys_with_no_room_share_a_limit_but_no_circuit() {
    let registry = Registry::new();
    let layer = layer(&registry);
    for n in 0..1_000 {
        call(&layer, format!("known{n}")).await;
    }
    for _ in 0..50 {
        assert_eq!(call(&layer, "down fail").await, Some(ErrorKind::Failure));
    }
    assert_eq!(call(&layer, "new").await, None);

    let mut held = Box::pin(service(&layer).call("slow hang".into()));
    assert!(futures::poll!(&mut held).is_pending());
    assert_eq!(call(&layer, "new").await, Some(ErrorKind::SemaphoreFull));
    registry.source("operator").set(Scope::group("api"), Setting::BreakerForceOpen, true).unwrap();
    assert_eq!(call(&layer, "new").await, Some(ErrorKind::CircuitOpen));
}

#[tokio::test(start_paused = true)]
async fn requests_with_no_key_have_a_circuit_again_once_every_key_finds_room() {
    let layer = layer(&Registry::new()).max_keys(1).idle(MINUTE);
    call(&layer, "a").await;
    call(&layer, "b").await;
    advance(MINUTE).await;
    for _ in 0..20 {
        call(&layer, " fail").await;
    }
    assert_eq!(call(&layer, "").await, Some(ErrorKind::CircuitOpen));
}

#[tokio::test(start_paused = true)]
async fn key_is_kept_while_its_quota_is_spent() {
    let registry = Registry::new();
    let daily = |command: Command, _: Option<&str>| RateLimitLayer::new(&command, 1, MINUTE * 24 * 60);
    let layer = KeyedLayer::new(&registry, "api", |id: &u32| Some(*id), daily).max_keys(20);
    let service = layer.layer(Mock::<u32, ()>::new(Reply::fail()));
    let kind = async |id| service.clone().oneshot(id).await.unwrap_err().kind();
    assert_eq!(kind(0).await, ErrorKind::Failure);
    advance(MINUTE * 11).await;
    for other in 1..100 {
        kind(other).await;
    }
    assert_eq!(kind(0).await, ErrorKind::RateLimited);

    advance(MINUTE * 24 * 60).await;
    assert_eq!(kind(100).await, ErrorKind::Failure);
    assert_eq!(names(&registry), ["api", "api:100"]);
}
