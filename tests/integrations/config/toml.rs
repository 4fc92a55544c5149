use tower_hystrix::config::Format::Toml;
use tower_hystrix::config::MAX_SIZE;
use tower_hystrix::settings::{Scope, Setting, Settings, Value};

use super::{APP_TOML, assert_refused, millis, parse, settings};

#[test]
fn tables_name_the_scope_and_keys_the_setting() {
    let (users, pool) = (Scope::command("GET /users/v1.2"), Scope::pool("café"));
    let expected = settings([
        (Scope::Defaults, Setting::TimeoutDuration, millis(2_000)),
        (Scope::Defaults, Setting::BreakerErrorPercent, 40.into()),
        (Scope::group("storage"), Setting::SemaphoreLimit, 2_500.into()),
        (users.clone(), Setting::BreakerForceOpen, true.into()),
        (users.clone(), Setting::TimeoutDuration, millis(250)),
        (users, Setting::ThreadPoolName, "café".into()),
        (pool.clone(), Setting::PoolThreads, 16.into()),
        (pool, Setting::PoolQueue, 100.into()),
    ]);
    assert_eq!(parse(Toml, APP_TOML), expected);
}

/// Users have these lines in their files, so lines may be added to it but never changed or removed.
#[test]
fn every_setting_that_was_ever_stored_is_still_read() {
    let stored = include_str!("data/stored.toml");
    let read = parse(Toml, stored);
    let read: Vec<_> = read.iter().map(|(_, setting, value)| format!("{setting} = {value}").replace('"', "")).collect();
    for line in stored.lines().filter(|line| line.contains(" = ")) {
        assert!(read.contains(&line.replace('"', "")), "{line}");
    }
    for setting in Setting::ALL {
        assert!(stored.contains(&format!("\n{setting} = ")), "add `{setting}` to data/stored.toml");
    }
}

#[test]
fn each_way_to_nest_a_key_means_the_same() {
    let expected = settings([(Scope::command("a"), Setting::SemaphoreLimit, 3.into())]);
    for text in [
        "command.a.semaphore.limit = 3",
        "[command.a.semaphore]\nlimit = 3",
        "[command.a]\nsemaphore = { limit = 3 }",
        "[command.a]\n'semaphore.limit' = 3",
    ] {
        assert_eq!(parse(Toml, text), expected, "{text}");
    }
    assert_eq!(parse(Toml, "pool.db.pool.threads = 2"), parse(Toml, "pool.db.threads = 2"));
}

#[test]
fn durations_take_any_unit() {
    for (text, expected) in
        [("250ms", 250), ("1.5s", 1_500), (" 2 s ", 2_000), ("1m 30s", 90_000), ("1h", 3_600_000), ("2000µs", 2)]
    {
        let read = parse(Toml, format!("defaults.timeout.duration = {text:?}"));
        assert_eq!(read.get(Scope::Defaults, Setting::TimeoutDuration), Some(&millis(expected)), "{text}");
    }
}

#[test]
fn months_are_refused_because_minutes_were_meant() {
    for text in ["5M", "1h 5M"] {
        assert_refused(Toml, format!("defaults.breaker.open_for = {text:?}"), &["`breaker.open_for`", "\"5s\""]);
    }
}

#[test]
fn only_an_optional_setting_can_be_off() {
    let read = parse(Toml, "defaults.fallback.limit = 'off'");
    assert_eq!(read.get(Scope::Defaults, Setting::FallbackLimit), Some(&Value::Off));
    assert_refused(Toml, "defaults.semaphore.limit = 'off'", &["`semaphore.limit` expects a whole number", "got off"]);
}

#[test]
fn file_with_no_values_says_nothing() {
    for text in ["", "\n", "# later\n", "[defaults]\n[command.a]\n"] {
        assert!(parse(Toml, text).is_empty(), "{text}");
    }
}

#[test]
fn mistake_is_refused_with_its_line_its_key_and_what_was_expected() {
    for (line, parts) in [
        ("timeout.duraton = '1s'", &["command \"a\"", "timeout.duraton", "timeout.duration"][..]),
        ("timout.duration = '1s'", &["\"timout\"", "timeout"]),
        ("timeout.duration = 250", &["`timeout.duration` expects a duration", "like \"250ms\""]),
        ("timeout.duration = 0.25", &["timeout.duration", "a duration"]),
        ("timeout.duration = '250'", &["`timeout.duration` expects a duration", "like \"250ms\""]),
        ("timeout.duration = '0s'", &["a duration above zero"]),
        ("timeout = '1s'", &["a table of `timeout.*` settings"]),
        ("semaphore.limit = 0", &["`semaphore.limit` expects a whole number from 1 to 4294967295, but got 0"]),
        ("semaphore.limit = -1", &["from 1 to 4294967295, but got -1"]),
        ("semaphore.limit = [1]", &["semaphore.limit", "a whole number"]),
        ("semaphore.limit = 'five'", &["a whole number", "`five`"]),
        ("breaker.error_percent = 101", &["from 1 to 100, but got 101"]),
        ("breaker.force_open = 1", &["`breaker.force_open` expects true or false"]),
        ("breaker.force_open = TRUE", &["breaker.force_open", "true"]),
        ("thread_pool.name = ''", &["`thread_pool.name` expects a name"]),
        ("pool.threads = 2", &["`pool.threads` is a setting of a pool"]),
        ("[command.users.get]", &["put the name in quotes"]),
        ("[commands.b]", &["`commands`", "command.NAME"]),
        ("[command.a]", &["duplicate"]),
        ("[hystrix.command]", &["Hystrix's properties"]),
    ] {
        assert_refused(Toml, format!("[command.a]\n{line}\n"), &[parts, &["line 2"]].concat());
    }
}

#[test]
fn value_given_twice_in_different_ways_is_refused() {
    assert_refused(Toml, "[pool.db]\nthreads = 1\npool.threads = 2", &["line ", "`pool.threads` is given twice"]);
}

#[test]
fn breaker_that_could_never_open_is_refused() {
    let text = "[command.a.breaker]\nmin_calls = 20\ncount_window = 10";
    let error = Toml.parse(text).unwrap_err().to_string();
    assert!(error.starts_with("command \"a\": the circuit could never open"), "{error}");
}

#[test]
fn size_limit_is_exact() {
    assert!(parse(Toml, "#".repeat(MAX_SIZE)).is_empty());
    assert_refused(Toml, "#".repeat(MAX_SIZE + 1), &["at most 1048576 bytes"]);
}

#[test]
fn message_stays_one_short_line_whatever_the_file_holds() {
    let long = "x".repeat(10_000);
    for text in [
        format!("defaults.{long} = 1"),
        format!("command.{long}.semaphore.limit = 0"),
        format!("defaults = '{long}'"),
        format!("defaults.timeout.duration = '{long}'"),
        "defaults.\"a\\nb\\u001b\" = 1".to_owned(),
    ] {
        let message = Toml.parse(text).unwrap_err().to_string();
        assert!(message.len() < 1_500 && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn settings_can_be_a_field_of_an_applications_own_configuration() {
    #[derive(serde::Deserialize)]
    struct Application {
        resilience: Settings,
    }
    let json = r#"{ "resilience": { "command": { "a": { "timeout": { "duration": "250ms" } } } } }"#;
    let expected = settings([(Scope::command("a"), Setting::TimeoutDuration, millis(250))]);
    assert_eq!(serde_json::from_str::<Application>(json).unwrap().resilience, expected);
}

#[test]
fn any_value_may_be_a_string() {
    let json = r#"{ "defaults": {
        "semaphore.limit": "8", "breaker.force_open": "true", "timeout.duration": "250ms", "retry.enabled": "off",
        "fallback.limit": false, "cache": null
    } }"#;
    let expected = [
        (Setting::SemaphoreLimit, 8.into()),
        (Setting::BreakerForceOpen, true.into()),
        (Setting::TimeoutDuration, millis(250)),
        (Setting::RetryEnabled, false.into()),
        (Setting::FallbackLimit, Value::Off),
    ];
    let expected = settings(expected.map(|(setting, value)| (Scope::Defaults, setting, value)));
    assert_eq!(serde_json::from_str::<Settings>(json).unwrap(), expected);
}

#[test]
fn deep_nesting_is_refused_and_overflows_no_stack() {
    let key = ["a"; 70].join(".");
    let nested = |depth| format!("[{key}]\n{key} = {}1{}", format!("{{ {key} = ").repeat(depth), " }".repeat(depth));
    assert_refused(Toml, nested(70), &["line 2", "nested too deeply"]);
    assert_refused(Toml, format!("a = {}", "[".repeat(500_000)), &["nested too deeply"]);
    assert_refused(Toml, nested(6), &["unknown table"]);
    assert!(!parse(Toml, "command = { a = { timeout = { duration = '1s' } } }").is_empty());
}
