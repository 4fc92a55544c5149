//! What is refused or has no effect, in the report, the timeline and the log.

use std::time::Duration;

use futures::stream;
use tower_hystrix::metrics::ChangeKind;
use tower_hystrix::settings::{Scope, Setting, Settings, SettingsError};
use tower_hystrix::{CircuitBreakerLayer, Registry, SemaphoreLayer, TimeoutLayer};

use crate::support::log::Log;

const SECOND: Duration = Duration::from_secs(1);

fn no_effect(registry: &Registry) -> Vec<String> {
    registry.settings_report().no_effect.iter().map(ToString::to_string).collect()
}

#[test]
fn kill_switch_with_a_typo_is_not_logged_as_a_change() {
    let log = Log::capture();
    let registry = Registry::new();
    let _layers = ["users", "orders"].map(|name| CircuitBreakerLayer::new(&registry.command(name)));
    registry.source("typo").set(Scope::command("usres"), Setting::BreakerForceOpen, true).unwrap();

    let reason = r#"nothing has this name yet; did you mean "users"?"#;
    assert_eq!(
        no_effect(&registry),
        [format!(r#"typo: command "usres": `breaker.force_open` = true has no effect: {reason}"#)]
    );
    let ChangeKind::Setting(change) = registry.timeline()[0].kind.clone() else { panic!() };
    assert_eq!(change.no_effect.unwrap().to_string(), reason);
    let lines = log.lines_with(r#"source="typo""#);
    let is_warning = |line: &str| ["WARN", "setting has no effect", reason].iter().all(|part| line.contains(part));
    assert!(matches!(&lines[..], [line] if is_warning(line)), "{lines:?}");
}

#[test]
fn settings_loaded_before_the_layers_are_logged_once_those_are_built() {
    let log = Log::capture();
    let registry = Registry::new();
    registry.source("early").set(Scope::Defaults, Setting::TimeoutDuration, 2 * SECOND).unwrap();
    registry.settings_report();
    let warnings = || log.lines_with(r#"setting has no effect source="early""#);
    assert_eq!(warnings(), [""; 0]);

    let _layer = TimeoutLayer::new(&registry.command("users"), SECOND);
    registry.settings_report();
    registry.settings_report();
    assert!(matches!(&warnings()[..], [line] if line.contains(r#"in code wins for "users""#)), "{:?}", warnings());
}

#[test]
fn value_is_listed_until_its_command_and_its_layer_exist() {
    let registry = Registry::new();
    let _other = registry.command("orders");
    registry.source("file").set(Scope::command("users"), Setting::BreakerForceOpen, true).unwrap();
    assert!(no_effect(&registry)[0].ends_with("nothing has this name yet"));
    let users = registry.command("users");
    assert!(no_effect(&registry)[0].ends_with("no `breaker` layer is in use there"));
    let _layer = CircuitBreakerLayer::new(&users);
    assert_eq!(no_effect(&registry), [""; 0]);
}

#[test]
fn default_names_the_commands_whose_code_wins() {
    let registry = Registry::new();
    let _layers = ["a", "b", "c", "d"].map(|name| TimeoutLayer::new(&registry.command(name), SECOND));
    registry.source("file").set(Scope::Defaults, Setting::TimeoutDuration, 2 * SECOND).unwrap();
    let reason = r#"an argument in code wins for "a", "b", "c" and 1 more; to override it, set the value by name"#;
    assert_eq!(no_effect(&registry), [format!("file: defaults: `timeout.duration` = 2s has no effect: {reason}")]);

    let _follower = TimeoutLayer::from_settings(&registry.command("e"));
    assert_eq!(
        no_effect(&registry),
        [format!("file: defaults: `timeout.duration` = 2s applies only in part: {reason}")]
    );
}

#[test]
fn groups_and_pools_are_judged_by_their_own_names() {
    let registry = Registry::new();
    let _layer = SemaphoreLayer::new(&registry.command("users").group("storage"), 4);
    let _bare = registry.command("files").group("storage");
    let _pool = registry.thread_pool("database").threads(2).build().unwrap();
    let source = registry.source("file");
    for (scope, setting) in [
        (Scope::Defaults, Setting::PoolQueue),
        (Scope::Defaults, Setting::PoolThreads),
        (Scope::group("storage"), Setting::SemaphoreLimit),
        (Scope::group("Storage"), Setting::SemaphoreLimit),
        (Scope::pool("database"), Setting::PoolThreads),
        (Scope::pool("users"), Setting::PoolThreads),
    ] {
        source.set(scope, setting, 3).unwrap();
    }
    let reasons: Vec<_> =
        registry.settings_report().no_effect.iter().map(|value| format!("{}: {}", value.scope, value.reason)).collect();
    let expected = [
        r#"defaults: an argument in code wins for "database"; to override it, set the value by name"#,
        r#"group "Storage": nothing has this name yet; did you mean "storage"?"#,
        r#"pool "users": nothing has this name yet"#,
    ];
    assert_eq!(reasons, expected);
}

#[tokio::test]
async fn source_is_listed_for_as_long_as_it_is_refused() {
    let registry = Registry::new();
    let offer = |update| registry.source("file").follow(stream::iter([update]));
    offer(Err(SettingsError::new("first"))).await;
    let since = registry.settings_report().refused[0].since;
    offer(Err(SettingsError::new("second"))).await;
    // Enough to push the refusals out of the timeline.
    (1..300).for_each(|limit| registry.source("other").set(Scope::Defaults, Setting::SemaphoreLimit, limit).unwrap());

    let refused = registry.settings_report().refused;
    let refused: Vec<_> =
        refused.iter().map(|refusal| (&*refusal.source, refusal.error.to_string(), refusal.since)).collect();
    assert_eq!(refused, [("file", "file: second".into(), since)]);
    offer(Ok(Settings::new())).await;
    assert_eq!(registry.settings_report().refused, []);
}
