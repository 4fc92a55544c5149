//! Variables, as settings of their own and behind placeholders.

use tower_hystrix::Registry;
use tower_hystrix::config::Format::Properties;
use tower_hystrix::settings::{Origin, Scope, Setting, Value};

use super::{assert_refused, millis, parse};
use crate::support::process::with_variables;

const TIMEOUT: &str = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds";

#[test]
fn variables_reach_names_however_those_are_spelt() {
    let variables = [
        ("SHOP_DEFAULTS_TIMEOUT_DURATION", "2s"),
        ("SHOP_COMMAND_USER_SERVICE_BREAKER_FORCE_OPEN", "true"),
        ("SHOP_COMMAND_USER_SERVICE_REQUEST_CACHE_ENABLED", "0"),
        ("SHOP_GROUP_STORAGE_SEMAPHORE_LIMIT", " 8 "),
        ("SHOP_POOL_DB_THREADS", "16"),
        ("SHOP_POOL_DB_QUEUE", ""),
        ("SHOP_COMMAND_DEFAULT_CIRCUITBREAKER_REQUESTVOLUMETHRESHOLD", "7"),
        ("SHOP_COMMAND_USER_SERVICE_EXECUTION_TIMEOUT_ENABLED", "false"),
        ("SHOP_THREADPOOL_DB_KEEPALIVETIMEMINUTES", "2"),
        ("SHOPPING_DEFAULTS_RETRY_ENABLED", "false"),
    ];
    with_variables(&variables, || {
        let registry = Registry::new();
        let pool = registry.thread_pool("db").threads(2).build().unwrap();
        registry.load_env("SHOP").unwrap();
        let users = registry.command("user-service").group("Storage");
        for (setting, expected) in [
            (Setting::TimeoutDuration, millis(2_000)),
            (Setting::BreakerForceOpen, true.into()),
            (Setting::RequestCacheEnabled, false.into()),
            (Setting::CacheEnabled, true.into()),
            (Setting::SemaphoreLimit, 8.into()),
            (Setting::BreakerMinCalls, 7.into()),
            (Setting::TimeoutEnabled, false.into()),
            (Setting::RetryEnabled, true.into()),
        ] {
            assert_eq!(users.setting(setting).value, expected, "{setting}");
        }
        assert_eq!(pool.setting(Setting::PoolThreads).value, 16.into());
        assert_eq!(pool.setting(Setting::PoolKeepAlive).value, millis(120_000));
        assert_eq!(pool.setting(Setting::PoolThreads).origin, Origin::Override("env:SHOP".into()));
        assert_eq!(registry.settings_report().ignored, []);
    });
}

#[test]
fn variables_take_their_place_among_the_sources() {
    with_variables(&[("SHOP_COMMAND_A_SEMAPHORE_LIMIT", "2")], || {
        let registry = Registry::new();
        let limit = || registry.command("a").setting(Setting::SemaphoreLimit).value;
        registry.source("earlier").set(Scope::command("a"), Setting::SemaphoreLimit, 1).unwrap();
        registry.load_env("SHOP").unwrap();
        assert_eq!(limit(), Value::Count(2));
        registry.source("later").set(Scope::command("a"), Setting::SemaphoreLimit, 3).unwrap();
        assert_eq!(limit(), Value::Count(3));
    });
}

#[test]
fn misspelt_variable_is_reported_and_a_bad_value_is_refused() {
    let variables = [
        ("SHOP_COMMAND_USERS_BREAKER_FORCE_OPN", "true"),
        ("SHOP_COMMAND_USERS_METRICS_WINDOW", "5s"),
        ("SHOP_COMMAND_USRES_METRICS_WINDOW", "5s"),
        ("BAD_DEFAULTS_METRICS_WINDOW", "1s"),
        ("BAD_DEFAULTS_TIMEOUT_DURATION", "250"),
    ];
    with_variables(&variables, || {
        let registry = Registry::new();
        let _users = registry.command("users");
        registry.load_env("SHOP").unwrap();
        let error = registry.load_env("BAD").unwrap_err().to_string();
        assert!(error.starts_with("env:BAD: `BAD_DEFAULTS_TIMEOUT_DURATION`: `timeout.duration` expects"), "{error}");
        assert!(registry.source("env:BAD").settings().is_empty());

        let report = registry.settings_report();
        assert_eq!(report.ignored[0].1.likely.as_deref(), Some("SHOP_COMMAND_USERS_BREAKER_FORCE_OPEN"));
        let reasons: Vec<_> = report.no_effect.iter().map(|value| value.reason.to_string()).collect();
        assert_eq!(reasons, [r#"nothing has this name yet; did you mean "users"?"#]);
    });
}

#[test]
fn placeholder_takes_a_variable_then_a_key_then_its_default() {
    with_variables(&[("SHOP_WAIT", "700"), ("SHOP_READ_TIMEOUT", "800")], || {
        for (value, expected) in [
            ("${base}", 500),
            ("${base:1}0", 5_000),
            ("${indirect}", 500),
            ("${SHOP_TIMEOUT:3000}", 3_000),
            ("${SHOP_TIMEOUT:${base}}", 500),
            ("${SHOP_WAIT:3000}", 700),
            ("${env:SHOP_WAIT}", 700),
            ("${shop.read-timeout}", 800),
        ] {
            let text =
                format!("indirect=${{base}}\n{TIMEOUT}={value}\nbase=500\nshop.read-timeout=1\nother=${{missing}}");
            let read = parse(Properties, text);
            assert_eq!(read.get(Scope::Defaults, Setting::TimeoutDuration), Some(&millis(expected)), "{value}");
        }
    });
}

#[test]
fn placeholder_that_leads_nowhere_is_refused_and_shows_no_secret() {
    assert_refused(Properties, format!("{TIMEOUT}=${{missing}}"), &["line 1", "`missing`", "environment variable"]);
    assert_refused(Properties, format!("{TIMEOUT}=${{a}}\na=${{b}}${{b}}\nb=${{a}}"), &["refer to themselves"]);
    let error = Properties.parse(format!("{TIMEOUT}=${{password}}\npassword=sesame")).unwrap_err().to_string();
    assert!(error.contains("`${password}`") && !error.contains("sesame"), "{error}");
}

#[test]
fn placeholder_that_leads_nowhere_still_loads_where_any_text_does() {
    let text = "hystrix.command.a.threadPoolKeyOverride=${missing}\nhystrix.command.a.metrics.rollingStats.numBuckets=${missing}";
    assert_eq!(parse(Properties, text).get(Scope::command("a"), Setting::ThreadPoolName), Some(&"${missing}".into()));
}
