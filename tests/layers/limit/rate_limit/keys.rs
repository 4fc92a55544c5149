use std::net::IpAddr;

use futures::FutureExt;
use tokio::time::advance;
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::rate_limit::Key;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Error, RateLimitLayer, Registry};

use super::{HOUR, names::logged};
use crate::support::users::{SECOND, command, mock};

fn is_admitted<S: Service<R, Error = Error> + Clone, R>(service: &S, request: R) -> bool {
    service.clone().oneshot(request).now_or_never().unwrap().is_ok()
}

#[tokio::test(start_paused = true)]
async fn every_customer_has_a_quota_and_no_key_shows_anywhere() {
    let registry = Registry::new();
    let layer = RateLimitLayer::new(&registry.command("api"), 1, 24 * HOUR);
    let layer = layer.per_key(|key: &String| Some(Key::from(key))).max_keys(1_200);
    let service = layer.layer(Mock::<String, ()>::new(Reply::ok(())));
    let admitted = |customers| (0..customers).filter(|n| is_admitted(&service, format!("secret-{n}"))).count();
    assert_eq!(admitted(1_200), 1_200);
    advance(23 * HOUR).await;
    let log = logged(|| assert_eq!(admitted(1_210), 0));
    assert_eq!(log.matches("`rate_limit.max_keys` is reached").count(), 1, "{log}");

    let error = service.clone().oneshot("secret-1".into()).await.unwrap_err();
    assert_eq!((error.retry_after(), registry.snapshot().commands.len()), (Some(HOUR), 1));
    let shown = format!("{log} {error:?} {layer:?} {:?} {:?}", registry.snapshot(), Key::from("secret"));
    assert!(!shown.contains("secret"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn flood_of_keys_frees_no_spent_one_and_locks_nobody_out_below_the_bound() {
    for burst in [false, true] {
        let layer = RateLimitLayer::new(&command(), 1, HOUR).per_key(|id: &u32| Some(*id)).max_keys(1_000);
        let service = if burst { layer.burst(1) } else { layer }.layer(mock(Reply::ok("ada")));
        assert!((1..1_000).all(|id| is_admitted(&service, id)));
        advance(HOUR / 2).await;
        assert!(is_admitted(&service, 0));
        assert!(!(1_000..5_000).any(|id| is_admitted(&service, id)));

        // Keys whose calls no longer count make way, in whichever part of the table they are.
        advance(HOUR / 2).await;
        assert_eq!((5_000..9_000).take_while(|&id| is_admitted(&service, id)).count(), 999);
        assert!(!is_admitted(&service, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_with_no_key_share_one_quota() {
    let layer = RateLimitLayer::new(&command(), 2, SECOND).per_key(|id: &u32| id.checked_sub(10));
    let service = layer.layer(mock(Reply::ok("ada")));
    assert_eq!([1, 2, 3, 10].map(|id| is_admitted(&service, id)), [true, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn keys_are_equal_when_they_mean_the_same_and_text_is_never_an_address() {
    let layer = RateLimitLayer::new(&command(), 1, SECOND).per_key(|key: &Key| Some(key.clone()));
    let service = layer.layer(Mock::<Key, ()>::new(Reply::ok(())));
    let address = |text: &str| Key::from(text.parse::<IpAddr>().unwrap());
    let long = "x".repeat(100_000);
    for (key, same) in [
        (Key::from("abcd"), Key::from(b"abcd".to_vec())),
        (address("97.98.99.100"), address("::ffff:97.98.99.100")),
        (Key::from(7_u8), Key::from(7_i64)),
        (Key::from(""), Key::from(String::new())),
        (Key::from(&long), Key::from(long.clone())),
        (Key::from(long.clone() + "y"), Key::from(long.clone() + "y")),
    ] {
        assert_eq!([key, same].map(|key| is_admitted(&service, key)), [true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn key_is_refunded_when_the_limit_for_everybody_refuses_its_call() {
    let command = command();
    let each = RateLimitLayer::new(&command, 1, HOUR).per_key(|id: &u32| Some(*id));
    let service = (each, RateLimitLayer::new(&command, 1, SECOND)).layer(mock(Reply::ok("ada")));
    assert_eq!([1, 2].map(|id| is_admitted(&service, id)), [true, false]);
    advance(SECOND).await;
    assert_eq!([1, 2].map(|id| is_admitted(&service, id)), [false, true]);
}
