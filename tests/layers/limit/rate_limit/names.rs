use tower::Layer;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::Reply;
use tower_hystrix::{RateLimitLayer, Registry};

use super::{HOUR, drain};
use crate::support::log::Log;
use crate::support::users::{SECOND, mock, set};

pub fn logged(run: impl FnOnce()) -> String {
    let log = Log::capture();
    run();
    log.text()
}

#[tokio::test(start_paused = true)]
async fn override_reaches_none_of_several_limits_with_no_name_and_says_so() {
    let registry = Registry::new();
    let limit =
        |calls, period| RateLimitLayer::new(&registry.command("users"), calls, period).layer(mock(Reply::ok("ada")));
    let (brief, hourly) = (limit(10, SECOND), limit(1_000, HOUR));
    set(&registry, Setting::RateLimitCalls, 2_000);
    let log = logged(|| assert_eq!([drain(&brief).0, drain(&hourly).0], [10, 1_000]));
    assert_eq!(log.matches("setting not applied").count(), 2, "{log}");
    assert!(log.contains("rate_limit.calls") && log.contains("10 per 1s") && log.contains("named"), "{log}");
}

#[tokio::test(start_paused = true)]
async fn override_reaches_only_the_limit_that_it_names() {
    let registry = Registry::new();
    let (users, operator) = (registry.command("users").group("people"), registry.source("operator"));
    operator.set(Scope::command("users:early"), Setting::RateLimitCalls, 3).unwrap();
    let limit = || RateLimitLayer::new(&users, 1, HOUR);
    let services =
        [limit(), limit().named("early"), limit().named("late")].map(|limit| limit.layer(mock(Reply::ok("ada"))));
    let room = || services.each_ref().map(|service| drain(service).0);
    assert_eq!(room(), [1, 3, 1]);
    operator.set(Scope::group("people:late"), Setting::RateLimitCalls, 3).unwrap();
    assert_eq!(room(), [0, 0, 2]);
    operator.set(Scope::command("users:late"), Setting::RateLimitCalls, 4).unwrap();
    assert_eq!(room(), [0, 0, 1]);
    set(&registry, Setting::RateLimitCalls, 9);
    assert_eq!(room(), [8, 0, 0]);
    assert!(registry.settings_report().no_effect.is_empty());
}

#[tokio::test(start_paused = true)]
async fn named_limit_is_switched_off_alone_or_with_its_command() {
    for (scope, expected) in [("users:a", [true, false]), ("users", [true, true])] {
        let registry = Registry::new();
        let limit = |name| RateLimitLayer::new(&registry.command("users"), 1, HOUR).named(name);
        let services = ["a", "b"].map(|name| limit(name).layer(mock(Reply::ok("ada"))));
        assert_eq!(services.each_ref().map(|service| drain(service).0), [1, 1]);
        registry.source("operator").set(Scope::command(scope), Setting::RateLimitEnabled, false).unwrap();
        assert_eq!(
            [
                crate::support::users::ask(&services[0]).await.is_ok(),
                crate::support::users::ask(&services[1]).await.is_ok()
            ],
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn options_and_copies_of_one_limit_do_not_make_it_several() {
    let registry = Registry::new();
    let limit = || RateLimitLayer::new(&registry.command("users"), 1, HOUR).burst(1).per_key(|id: &u32| Some(*id));
    let services = [limit(), limit()].map(|limit| limit.layer(mock(Reply::ok("ada"))));
    set(&registry, Setting::RateLimitBurst, 4);
    assert_eq!(services.each_ref().map(|service| drain(service).0), [4, 0]);
}

#[test]
fn snapshot_lists_the_overrides_of_each_named_limit() {
    let registry = Registry::new();
    let (users, operator) = (registry.command("users").group("people"), registry.source("operator"));
    let _limits = ["brief", "hourly", "daily"].map(|name| RateLimitLayer::new(&users, 1, HOUR).named(name));
    operator.set(Scope::command("users:brief"), Setting::RateLimitCalls, 3).unwrap();
    operator.set(Scope::group("people:hourly"), Setting::RateLimitBurst, 4).unwrap();
    let snapshot = users.snapshot();
    let named = snapshot
        .settings
        .iter()
        .filter_map(|row| Some(format!("{}: {} = {}, {}", row.layer.as_ref()?, row.setting, row.value, row.origin)));
    assert_eq!(
        named.collect::<Vec<_>>(),
        ["brief: rate_limit.calls = 3, override in operator", "hourly: rate_limit.burst = 4, group in operator"],
    );
    assert_eq!(snapshot.setting(Setting::RateLimitCalls), Some(&1.into()));
}
