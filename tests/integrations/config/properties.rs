use tower_hystrix::config::Format::Properties;
use tower_hystrix::settings::{Scope, Setting, Value};

use super::{EVERY_PROPERTY, assert_refused, every_property, millis, parse, settings};

#[test]
fn every_property_of_hystrix_sets_its_setting() {
    let users = [
        (Setting::IsolationUsePool, true.into()),
        (Setting::TimeoutDuration, millis(1_000)),
        (Setting::TimeoutEnabled, true.into()),
        (Setting::ThreadPoolInterrupt, true.into()),
        (Setting::ThreadPoolInterruptOnCancel, false.into()),
        (Setting::SemaphoreLimit, 10.into()),
        (Setting::FallbackEnabled, true.into()),
        (Setting::FallbackLimit, 10.into()),
        (Setting::BreakerEnabled, true.into()),
        (Setting::BreakerMinCalls, 20.into()),
        (Setting::BreakerErrorPercent, 50.into()),
        (Setting::BreakerOpenFor, millis(5_000)),
        (Setting::BreakerForceOpen, false.into()),
        (Setting::BreakerForceClosed, false.into()),
        (Setting::MetricsWindow, millis(10_000)),
        (Setting::RequestCacheEnabled, true.into()),
        (Setting::RequestLogEnabled, true.into()),
        (Setting::ThreadPoolName, "db".into()),
    ];
    let others = [
        (Scope::pool("db"), Setting::PoolThreads, 10.into()),
        (Scope::pool("db"), Setting::PoolQueue, 0.into()),
        (Scope::pool("db"), Setting::PoolKeepAlive, millis(60_000)),
        (Scope::pool("db"), Setting::MetricsWindow, millis(10_000)),
        (Scope::command("prices"), Setting::CollapserMaxBatch, 2_147_483_647.into()),
        (Scope::command("prices"), Setting::CollapserWindow, millis(10)),
    ];
    let users = users.map(|(setting, value)| (Scope::command("users"), setting, value));
    assert_eq!(parse(Properties, EVERY_PROPERTY), settings(users.into_iter().chain(others)));
}

#[test]
fn each_property_alone_either_sets_something_or_is_reported() {
    for (key, value) in every_property() {
        let for_all = key.replace(".users.", ".default.").replace(".db.", ".default.").replace(".prices.", ".default.");
        for key in [key, &for_all] {
            let document = Properties.parse(format!("{key}={value}")).unwrap();
            let reported: Vec<_> = document.ignored.iter().map(|ignored| ignored.key.as_str()).collect();
            assert_eq!(reported, if document.settings.is_empty() { vec![key] } else { vec![] }, "{key}");
        }
    }
}

#[test]
fn key_with_no_effect_comes_with_its_reason_once() {
    let key = "hystrix.command.a.metrics.rollingStats.numBuckets";
    let ignored = Properties.parse(format!("{key}=10\n{key}=20\n")).unwrap().ignored;
    let messages: Vec<_> = ignored.iter().map(ToString::to_string).collect();
    assert_eq!(messages, [format!("{key:?} has no effect: the number of buckets is fixed")]);
}

#[test]
fn keys_of_other_programs_are_passed_over_in_silence() {
    let text = "server.port=80\nfeign.hystrix.enabled=true\npath=C:\\users\\me\nhistory.command.size=5\ncache.ttl=5\n\
                hystrix-ui.pool.coreSize=1\nbare\n=\n";
    let document = Properties.parse(text).unwrap();
    assert!(document.settings.is_empty() && document.ignored.is_empty(), "{document:?}");
}

#[test]
fn keys_of_hystrix_plugins_are_reported_and_do_not_spoil_the_file() {
    let text = "hystrix.shareSecurityContext=true\nhystrix.stream.maxConcurrentConnections=5\n\
                hystrix.config.stream.maxConcurrentConnections=5\nhystrix.metrics.enabled=true\n\
                hystrix.plugin.HystrixEventNotifier.implementation=a.B\nhystrix.dashboard.proxyStreamAllowList=*\n";
    let document = Properties.parse(text).unwrap();
    assert!(document.settings.is_empty());
    assert_eq!(document.ignored.len(), 6);
}

#[test]
fn last_of_two_equal_keys_wins_as_in_java() {
    let text = "hystrix.command.a.fallback.enabled=nonsense\nhystrix.command.a.fallback.enabled=false";
    assert_eq!(parse(Properties, text), settings([(Scope::command("a"), Setting::FallbackEnabled, false.into())]));
}

#[test]
fn name_may_hold_anything() {
    for (written, name) in [
        ("com.shop.Users", "com.shop.Users"),
        ("users/get", "users/get"),
        ("UserClient#find(Long,String)", "UserClient#find(Long,String)"),
        ("GET\\ /a\\:b\\=c", "GET /a:b=c"),
        ("caf\\u00e9", "café"),
        ("cafe\\u0301", "cafe\u{301}"),
        ("用户", "用户"),
        ("default.eu", "default.eu"),
        ("a.fallback", "a.fallback"),
        ("a.circuitBreaker.enabled", "a.circuitBreaker.enabled"),
    ] {
        let read = parse(Properties, format!("hystrix.command.{written}.circuitBreaker.forceOpen=true"));
        assert_eq!(read, settings([(Scope::command(name), Setting::BreakerForceOpen, true.into())]));
    }
}

#[test]
fn five_keys_size_a_pool_together() {
    const DIVERGE: &str = "allowMaximumSizeToDivergeFromCoreSize";
    for (keys, threads, queue) in [
        ("db.coreSize=4".to_owned(), Some(4), None),
        ("db.coreSize=4 db.maximumSize=9".to_owned(), Some(4), None),
        (format!("db.coreSize=4 db.maximumSize=9 db.{DIVERGE}=true"), Some(9), None),
        (format!("db.coreSize=0 db.maximumSize=9 default.{DIVERGE}=true"), Some(9), None),
        (format!("db.coreSize=12 default.maximumSize=9 default.{DIVERGE}=true"), Some(12), None),
        (format!("default.coreSize=4 default.maximumSize=9 db.{DIVERGE}=true"), Some(9), None),
        ("db.maxQueueSize=-1".to_owned(), None, Some(0)),
        ("db.maxQueueSize=100".to_owned(), None, Some(100)),
        ("db.maxQueueSize=100 db.queueSizeRejectionThreshold=20".to_owned(), None, Some(20)),
        ("default.maxQueueSize=10 db.queueSizeRejectionThreshold=20".to_owned(), None, Some(10)),
        // What a pool only inherits is no override, and so gives way to its argument in code.
        ("default.coreSize=4 db.maxQueueSize=2".to_owned(), None, Some(2)),
    ] {
        let lines: Vec<_> = keys.split(' ').map(|key| format!("hystrix.threadpool.{key}")).collect();
        let read = parse(Properties, lines.join("\n"));
        let size =
            [Setting::PoolThreads, Setting::PoolQueue].map(|setting| read.get(Scope::pool("db"), setting).cloned());
        assert_eq!(size, [threads, queue].map(|count| count.map(Value::Count)), "{keys}");
    }
}

#[test]
fn zero_that_hystrix_takes_for_a_threshold_becomes_the_least_value() {
    for (property, setting, least) in [
        ("requestVolumeThreshold", Setting::BreakerMinCalls, 1.into()),
        ("errorThresholdPercentage", Setting::BreakerErrorPercent, 1.into()),
        ("sleepWindowInMilliseconds", Setting::BreakerOpenFor, millis(1)),
    ] {
        let read = parse(Properties, format!("hystrix.command.default.circuitBreaker.{property}=0"));
        assert_eq!(read, settings([(Scope::Defaults, setting, least)]));
    }
}

#[test]
fn mistake_is_refused_with_its_line_its_key_and_what_was_expected() {
    for (key, value, expected) in [
        ("hystrix.command.a.circuitBreaker.forceOpen", "", "true or false, but got nothing"),
        ("hystrix.command.a.circuitBreaker.forceOpen", "true # now", "a comment needs a line of its own"),
        ("hystrix.command.a.circuitBreaker.errorThresholdPercentage", "101", "from 0 to 100"),
        ("hystrix.command.a.execution.isolation.strategy", "THREADS", "THREAD or SEMAPHORE"),
        ("hystrix.command.a.execution.isolation.thread.timeoutInMilliseconds", "1s", "milliseconds"),
        ("hystrix.command.a.execution.isolation.thread.timeoutInMilliseconds", "1,000", "milliseconds"),
        ("hystrix.command.a.execution.isolation.thread.timeoutInMilliseconds", "0", "execution.timeout.enabled"),
        ("hystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests", "0", "forceOpen"),
        ("hystrix.threadpool.db.coreSize", "-1", "from 0 to 10000"),
        ("hystrix.threadpool.db.keepAliveTimeMinutes", "soon", "minutes"),
        ("hystrix.command.a.threadPoolKeyOverride", "\"db\"", "a bare name"),
        ("hystrix.command.a.threadPoolKeyOverride", "db # for now", "a comment needs a line of its own"),
        ("hystrix.command.a.threadPoolKeyOverride", "\\u00", "four hex digits"),
    ] {
        assert_refused(Properties, format!("# one\n{key}={value}\n"), &["line 2", key, expected]);
    }
    assert_refused(Properties, "hystrix.threadpool.db.coreSize=0", &["pool \"db\"", "`coreSize` may be 0 only"]);
}

#[test]
fn toml_taken_for_properties_is_reported() {
    for text in ["[command.a]\nbreaker.force_open = true\n", "command.a.breaker.force_open=true\n"] {
        let ignored = Properties.parse(text).unwrap().ignored;
        assert!(matches!(&ignored[..], [only] if only.reason.contains("TOML")), "{ignored:?}");
    }
}

#[test]
fn misspelt_key_is_reported_with_its_likely_meaning_and_the_rest_loads() {
    const OPEN: &str = "hystrix.command.a.circuitBreaker.forceOpen";
    const TIMEOUT: &str = "hystrix.command.a.b.execution.isolation.thread.timeoutInMilliseconds";
    for (key, likely) in [
        ("hystrix.command.a.circuitBreaker.forceOpn", Some(OPEN)),
        ("hystrix.command.a.circuitbreaker.forceopen", Some(OPEN)),
        ("hystrix.command.a.circuit-breaker.force-open", Some(OPEN)),
        ("hystrix.commands.a.circuitBreaker.forceOpen", Some(OPEN)),
        ("hystrix.a.circuitBreaker.forceOpen", Some(OPEN)),
        ("hystirx.command.a.circuitBreaker.forceOpen", Some(OPEN)),
        ("hystrix.command.circuitBreaker.forceOpen", Some("hystrix.command.default.circuitBreaker.forceOpen")),
        ("hystrix.command.a.b.execution.isolation.thread.timeoutInMillisecond", Some(TIMEOUT)),
        ("hystrix.command.a.b.execution.isolation.timeoutInMilliseconds", Some(TIMEOUT)),
        ("hystrix.command.a.b.execution.timeoutInMilliseconds", Some(TIMEOUT)),
        ("hystrix.command.a.execution.timout.enabled", Some("hystrix.command.a.execution.timeout.enabled")),
        ("hystrix.threadPool.db.coreSize", Some("hystrix.threadpool.db.coreSize")),
        ("hystrix.threadpool.db.maximum-size", Some("hystrix.threadpool.db.maximumSize")),
        ("hystrix.command.a.coreSize", None),
        ("hystrix.command.GET", None),
    ] {
        let document = Properties.parse(format!("{key}=true\nhystrix.command.z.fallback.enabled=false")).unwrap();
        assert_eq!(document.settings, settings([(Scope::command("z"), Setting::FallbackEnabled, false.into())]));
        let reported: Vec<_> =
            document.ignored.iter().map(|ignored| (&*ignored.key, ignored.likely.as_deref())).collect();
        assert_eq!(reported, [(key, likely)]);
    }
}

#[test]
fn flag_takes_every_word_that_archaius_does() {
    for (words, flag) in [(["true", "t", "yes", "Y", "on"], true), (["false", "f", "no", "N", "off"], false)] {
        for word in words {
            let read = parse(Properties, format!("hystrix.command.a.fallback.enabled={word}"));
            assert_eq!(read, settings([(Scope::command("a"), Setting::FallbackEnabled, flag.into())]), "{word}");
        }
    }
}

#[test]
fn interrupt_on_cancel_is_read_and_gives_way_to_the_key_that_hystrix_reads() {
    let [alias, proper] = ["OnCancel=false", "OnFutureCancel=true"]
        .map(|end| format!("hystrix.command.a.execution.isolation.thread.interrupt{end}\n"));
    for (text, flag) in [(alias.clone(), false), (format!("{alias}{proper}"), true), (proper + &alias, true)] {
        let expected = settings([(Scope::command("a"), Setting::ThreadPoolInterruptOnCancel, flag.into())]);
        assert_eq!(parse(Properties, &text), expected, "{text}");
    }
}
