//! Which value wins, and that the registry can say why.

use std::time::Duration;

use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_hystrix::settings::{InForce, Origin, Scope, Setting, Value};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Registry, SemaphoreLayer, ThreadPoolLayer, TimeoutLayer};

const TIMEOUT: Setting = Setting::TimeoutDuration;

fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

fn parts(in_force: InForce) -> (Value, Origin) {
    (in_force.value, in_force.origin)
}

/// How long the layer really lets a call run.
async fn allowed(layer: &TimeoutLayer) -> Duration {
    let start = Instant::now();
    layer.layer(Mock::new(Reply::<()>::hang())).oneshot(()).await.unwrap_err();
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn removing_each_level_uncovers_the_next() {
    let registry = Registry::new();
    let source = registry.source("file");
    let [coded, bare] = ["coded", "bare"].map(|name| registry.command(name).group("shop"));
    let layers = [TimeoutLayer::new(&coded, secs(3)), TimeoutLayer::from_settings(&bare)];
    for (scope, value) in [(Scope::command("coded"), 5), (Scope::group("shop"), 4), (Scope::Defaults, 2)] {
        source.set(scope, TIMEOUT, secs(value)).unwrap();
    }

    let file = || "file".into();
    for (expected, removed_next) in [
        ([(5, Origin::Override(file())), (4, Origin::Group(file()))], Scope::command("coded")),
        ([(4, Origin::Group(file())), (4, Origin::Group(file()))], Scope::group("shop")),
        ([(3, Origin::Code), (2, Origin::Defaults(file()))], Scope::Defaults),
        ([(3, Origin::Code), (1, Origin::BuiltIn)], Scope::Defaults),
    ] {
        for ((command, layer), (value, origin)) in [&coded, &bare].into_iter().zip(&layers).zip(expected) {
            assert_eq!(allowed(layer).await, secs(value));
            assert_eq!(parts(command.setting(TIMEOUT)), (secs(value).into(), origin));
            assert!(command.snapshot().settings.contains(&command.setting(TIMEOUT)));
        }
        source.unset(removed_next, TIMEOUT).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn override_beats_a_timeout_picked_for_each_request() {
    let registry = Registry::new();
    let layer = TimeoutLayer::per_request(&registry.command("a"), |(): &()| secs(9));
    registry.source("file").set(Scope::command("a"), TIMEOUT, secs(2)).unwrap();
    let start = Instant::now();
    layer.layer(Mock::new(Reply::<()>::hang())).oneshot(()).await.unwrap_err();
    assert_eq!(start.elapsed(), secs(2));
}

#[test]
fn overrides_reach_commands_pools_and_members_that_come_later() {
    let registry = Registry::new();
    let source = registry.source("file");
    source.set(Scope::command("a"), TIMEOUT, secs(5)).unwrap();
    source.set(Scope::group("shop"), TIMEOUT, secs(4)).unwrap();
    source.set(Scope::pool("a"), Setting::PoolThreads, 3).unwrap();

    assert_eq!(registry.command("a").setting(TIMEOUT).value, secs(5).into());
    assert_eq!(registry.command("b").setting(TIMEOUT).origin, Origin::BuiltIn);
    assert_eq!(registry.command("b").group("shop").setting(TIMEOUT).value, secs(4).into());
    assert_eq!(registry.command("c").group("other").setting(TIMEOUT).origin, Origin::BuiltIn);
    assert_eq!(registry.thread_pool("a").threads(8).build().unwrap().snapshot().max_threads, 3);
    assert_eq!(Registry::new().command("a").setting(TIMEOUT).origin, Origin::BuiltIn);
}

#[test]
fn later_source_wins_within_a_level_whichever_was_updated_last() {
    let registry = Registry::new();
    let (shared, own, a) = (registry.source("shared"), registry.source("own"), registry.command("a"));
    own.set(Scope::Defaults, TIMEOUT, secs(2)).unwrap();
    shared.set(Scope::Defaults, TIMEOUT, secs(3)).unwrap();
    assert_eq!(parts(a.setting(TIMEOUT)), (secs(2).into(), Origin::Defaults("own".into())));

    registry.source("shared").set(Scope::command("a"), TIMEOUT, secs(4)).unwrap();
    assert_eq!(parts(a.setting(TIMEOUT)), (secs(4).into(), Origin::Override("shared".into())));
    assert_eq!(shared.settings().iter().count(), 2, "one name is one source");
}

#[test]
fn off_in_an_override_lifts_an_optional_setting_from_code() {
    let registry = Registry::new();
    let a = registry.command("a").abandoned_after(secs(1));
    registry.source("file").set(Scope::command("a"), Setting::HealthAbandonedAfter, Value::Off).unwrap();
    assert_eq!(a.setting(Setting::HealthAbandonedAfter).value, Value::Off);
}

#[test]
fn choice_of_isolation_never_takes_a_commands_only_bound() {
    for use_pool in [true, false] {
        let registry = Registry::new();
        let source = registry.source("file");
        source.set(Scope::Defaults, Setting::IsolationUsePool, use_pool).unwrap();
        let [semaphore, pool, both] = ["semaphore", "pool", "both"].map(|name| registry.command(name));
        let _layers = (
            [&semaphore, &both].map(SemaphoreLayer::from_settings),
            [&pool, &both].map(ThreadPoolLayer::from_settings),
        );

        assert_eq!(semaphore.snapshot().limit, Some(10));
        assert_eq!(pool.setting(Setting::ThreadPoolEnabled).value, true.into());
        assert_eq!(both.snapshot().limit, (!use_pool).then_some(10));
        assert_eq!(both.setting(Setting::ThreadPoolEnabled).value, use_pool.into());

        let [chosen, other] = if use_pool {
            [Setting::ThreadPoolEnabled, Setting::SemaphoreEnabled]
        } else {
            [Setting::SemaphoreEnabled, Setting::ThreadPoolEnabled]
        };
        assert_eq!(both.setting(other).origin, Origin::Defaults("file".into()));
        source.set(Scope::command("both"), chosen, false).unwrap();
        assert_eq!(both.setting(other).value, true.into());
    }
}
