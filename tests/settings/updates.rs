//! Updates are validated whole, applied whole and reported.

use std::time::Duration;

use futures::{StreamExt, stream};
use tower_hystrix::metrics::ChangeKind;
use tower_hystrix::settings::{Origin, Scope, Setting, Settings, SettingsError, Value};
use tower_hystrix::{Event, Registry, SemaphoreLayer};

use crate::support::log::Log;

const LIMIT: Setting = Setting::SemaphoreLimit;

fn settings<const N: usize>(values: [(Setting, usize); N]) -> Settings {
    let mut settings = Settings::new();
    for (setting, value) in values {
        settings.set(Scope::command("a"), setting, value).unwrap();
    }
    settings
}

fn describe(kind: &ChangeKind) -> String {
    match kind {
        ChangeKind::Setting(change) => {
            let [old, new] =
                [&change.old, &change.new].map(|value| value.as_ref().map_or("-".into(), Value::to_string));
            format!("{}: {}: {} {old} {new}", change.source, change.scope, change.setting)
        }
        ChangeKind::SettingsRefused(error) => error.to_string(),
        other => panic!("{other:?}"),
    }
}

fn history(registry: &Registry) -> Vec<String> {
    registry.timeline().iter().map(|change| describe(&change.kind)).collect()
}

#[tokio::test]
async fn each_change_is_an_event_with_the_old_and_new_value() {
    let registry = Registry::new();
    let (source, changes) = (registry.source("file"), registry.changes());
    source.apply(settings([(LIMIT, 1), (Setting::FallbackLimit, 7)])).unwrap();
    source.apply(settings([(LIMIT, 1), (Setting::FallbackLimit, 7)])).unwrap();
    source.apply(settings([(LIMIT, 2)])).unwrap();

    let expected = [
        "file: command \"a\": semaphore.limit - 1",
        "file: command \"a\": fallback.limit - 7",
        "file: command \"a\": semaphore.limit 1 2",
        "file: command \"a\": fallback.limit 7 -",
    ];
    assert_eq!(history(&registry), expected);
    let delivered = changes.take(4).map(|event| match event {
        Event::Change(change) => describe(&change.kind),
        other => panic!("{other:?}"),
    });
    assert_eq!(delivered.collect::<Vec<_>>().await, expected);
}

#[test]
fn change_under_a_later_source_is_no_event_until_it_is_uncovered() {
    let registry = Registry::new();
    let (shared, own) = (registry.source("shared"), registry.source("own"));
    own.apply(settings([(LIMIT, 1)])).unwrap();
    shared.apply(settings([(LIMIT, 2)])).unwrap();
    own.apply(Settings::new()).unwrap();
    assert_eq!(
        history(&registry),
        ["own: command \"a\": semaphore.limit - 1", "own: command \"a\": semaphore.limit 1 2"]
    );
}

#[test]
fn bad_value_is_refused_with_the_source_the_key_and_what_was_expected() {
    let registry = Registry::new();
    let a = || Scope::command("a");
    for (scope, setting, value, expected) in [
        (a(), LIMIT, 0.into(), "`semaphore.limit` expects a whole number from 1 to 4294967295, but got 0"),
        (a(), LIMIT, Value::Count(1 << 63), "`semaphore.limit` expects a whole number"),
        (a(), LIMIT, true.into(), "but got true"),
        (a(), LIMIT, Value::Off, "but got off"),
        (a(), Setting::TimeoutDuration, Duration::ZERO.into(), "expects a duration above zero"),
        (a(), Setting::PoolThreads, 1.into(), "`pool.threads` is a setting of a pool"),
        (Scope::pool("a"), LIMIT, 1.into(), "`semaphore.limit` is a setting of a command or a group"),
    ] {
        let message = registry.source("admin").set(scope.clone(), setting, value).unwrap_err().to_string();
        assert!(message.starts_with(&format!("admin: {scope}: ")) && message.contains(expected), "{message}");
    }
    assert!(history(&registry).is_empty());
}

#[test]
fn update_that_contradicts_itself_changes_nothing() {
    let registry = Registry::new();
    let update = settings([(LIMIT, 3), (Setting::BreakerMinCalls, 20), (Setting::BreakerCountWindow, 10)]);
    assert!(registry.source("file").apply(update).unwrap_err().to_string().contains("could never open"));
    assert_eq!(registry.command("a").setting(LIMIT).origin, Origin::BuiltIn);
}

#[test]
fn one_source_cannot_make_another_invalid() {
    let registry = Registry::new();
    registry.source("shared").apply(settings([(Setting::BreakerMinCalls, 20)])).unwrap();
    assert_eq!(registry.source("own").apply(settings([(Setting::BreakerCountWindow, 10)])), Ok(()));
}

#[tokio::test]
async fn stream_is_followed_past_a_bad_item_and_its_last_settings_stay() {
    let registry = Registry::new();
    let updates = [Ok(settings([(LIMIT, 1)])), Err(SettingsError::new("garbled")), Ok(settings([(LIMIT, 2)]))];
    tokio::spawn(registry.source("feed").follow(stream::iter(updates))).await.unwrap();
    assert_eq!(history(&registry)[1..], ["feed: garbled", "feed: command \"a\": semaphore.limit 1 2"]);

    registry.source("feed").follow(stream::iter([settings([(LIMIT, 3)])])).await;
    assert_eq!(registry.command("a").setting(LIMIT).value, Value::Count(3));
}

#[test]
fn racing_updates_lose_nothing_and_miss_no_new_command() {
    let registry = Registry::new();
    let names = |thread| (0..50).map(move |index| format!("{thread}-{index}"));
    std::thread::scope(|scope| {
        for thread in 0..2 {
            let registry = &registry;
            scope.spawn(move || names(thread).for_each(|name| drop(registry.command(&name))));
            scope.spawn(move || {
                names(thread).for_each(|name| registry.source("admin").set(Scope::command(&name), LIMIT, 3).unwrap());
            });
        }
    });
    for name in names(0).chain(names(1)) {
        assert_eq!(registry.command(&name).setting(LIMIT).value, Value::Count(3), "{name}");
    }
}

#[test]
fn every_setting_is_found_by_its_name_and_takes_its_own_default() {
    for &setting in Setting::ALL {
        assert_eq!(setting.name().parse(), Ok(setting));
        assert_eq!(Settings::new().set(Scope::Defaults, setting, setting.default_value()), Ok(()));
    }
}

#[test]
fn log_gives_the_value_that_an_override_replaces_or_uncovers() {
    let (registry, log) = (Registry::new(), Log::capture());
    let _layer = SemaphoreLayer::new(&registry.command("a").group("all"), 5);
    let source = registry.source("file");
    source.apply(settings([(LIMIT, 1)])).unwrap();
    source.apply(settings([])).unwrap();
    source.apply(settings([(LIMIT, 2)])).unwrap();
    // One update removes the command's override and adds the group's.
    let mut group = Settings::new();
    group.set(Scope::group("all"), LIMIT, 3).unwrap();
    source.apply(group).unwrap();

    let lines = log.lines_with(r#"scope=command "a""#);
    let values: Vec<_> = lines.iter().map(|line| line.split_once("old=").unwrap().1).collect();
    assert_eq!(values, ["5 (code) new=1", "1 new=5 (code)", "5 (code) new=2", "2 new=3 (group in file)"]);
}
