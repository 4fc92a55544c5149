use std::fmt::Write;

use tower_hystrix::config::Format::{Properties, Toml, Yaml};
use tower_hystrix::settings::{Scope, Setting, Value};

use super::{APP_PROPERTIES, APP_TOML, APP_YAML, SPRING_YAML, assert_refused, parse};
use crate::support::process::with_variables;

const CORE: &str = "hystrix.threadpool.db.coreSize";

fn threads(text: &str) -> Option<Value> {
    parse(Yaml, text).get(Scope::pool("db"), Setting::PoolThreads).cloned()
}

#[test]
fn our_layout_says_what_it_does_in_toml() {
    assert_eq!(parse(Yaml, APP_YAML), parse(Toml, APP_TOML));
}

#[test]
fn every_setting_can_be_written_in_yaml() {
    let stored = parse(Toml, include_str!("data/stored.toml"));
    let mut text = String::new();
    for (scope, setting, value) in stored.iter() {
        writeln!(text, "{}.{setting}: {value}", scope.to_string().replace(" \"", ".").replace('"', "")).unwrap();
    }
    assert_eq!(parse(Yaml, text), stored);
}

#[test]
fn springs_layout_says_what_properties_do_and_reports_other_profiles() {
    let document = Yaml.parse(SPRING_YAML).unwrap();
    assert_eq!(document.settings, parse(Properties, APP_PROPERTIES));
    assert!(matches!(&document.ignored[..], [only] if only.reason.contains("not active")), "{:?}", document.ignored);
}

#[test]
fn anchors_and_merges_share_a_block_among_many_commands() {
    let mut text = "command:\n  first: &shared\n    semaphore.limit: 3\n    retry.jitter: off\n".to_owned();
    (0..500).for_each(|name| writeln!(text, "  {name}:\n    <<: *shared\n    semaphore.limit: 4").unwrap());
    let read = parse(Yaml, text);
    assert_eq!(read.get(Scope::command("499"), Setting::SemaphoreLimit), Some(&Value::Count(4)));
    assert_eq!(read.get(Scope::command("499"), Setting::RetryJitter), Some(&Value::Flag(false)));
}

#[test]
fn words_that_yaml_takes_for_flags_keep_their_meaning() {
    let read =
        parse(Yaml, "command:\n  no:\n    fallback.limit: off\n    thread_pool.name: y\n    breaker.force_open: on");
    let toml = "[command.no]\nfallback.limit = 'off'\nthread_pool.name = 'y'\nbreaker.force_open = true";
    assert_eq!(read, parse(Toml, toml));
}

#[test]
fn file_with_no_values_says_nothing() {
    for text in
        ["", "# later\n", "---\n", "{}", "defaults:\ncommand:\n  a:\n", "server.port: 80", "spring.a: 1\npool.size: 3"]
    {
        assert!(parse(Yaml, text).is_empty(), "{text}");
    }
}

#[test]
fn key_of_hystrix_with_nothing_after_it_is_reported() {
    let document = Yaml.parse(format!("{CORE}: # later\n")).unwrap();
    assert!(document.settings.is_empty());
    assert_eq!(document.ignored[0].to_string(), format!("{CORE:?} has no effect: it has no value"));
}

#[test]
fn spaces_pasted_from_a_web_page_change_nothing() {
    for clean in [APP_YAML, SPRING_YAML] {
        assert_eq!(parse(Yaml, clean.replace(' ', "\u{a0}")), parse(Yaml, clean));
    }
}

#[test]
fn later_document_wins() {
    assert_eq!(threads("pool.db.threads: 1\n---\npool.db.threads: 2"), Some(Value::Count(2)));
    assert_eq!(threads(&format!("{CORE}: 1\n---\n{CORE}: 2")), Some(Value::Count(2)));
}

#[test]
fn document_applies_only_under_its_profiles() {
    for (chosen, condition, applies) in [
        ("active: dev", "dev", true),
        ("active: dev", "prod", false),
        ("active: 'dev, eu'", "[prod, eu]", true),
        ("active: [dev, eu]", "dev & !eu", false),
        ("active: dev", "'!prod'", true),
        ("active: dev", "prod | dev", true),
        ("active: '${SHOP_STAGE:dev}'", "dev", true),
        ("active: dev, include: eu", "eu", true),
        ("active: dev, group.dev: [eu, dev]", "eu", true),
        ("active: dev", "default", false),
        ("", "default", true),
    ] {
        for key in ["spring.profiles", "spring.config.activate.on-profile"] {
            let text = format!("spring.profiles: {{{chosen}}}\n{CORE}: 1\n---\n{key}: {condition}\n{CORE}: 2");
            assert_eq!(threads(&text), Some(Value::Count(if applies { 2 } else { 1 })), "{text}");
        }
    }
}

#[test]
fn environment_chooses_the_profile() {
    with_variables(&[("SPRING_PROFILES_ACTIVE", "trial")], || {
        assert_eq!(parse(Yaml, SPRING_YAML).get(Scope::pool("café"), Setting::PoolThreads), Some(&Value::Count(1)));
    });
}

#[test]
fn mistake_is_refused_with_its_line_and_what_was_expected() {
    for (line, expected) in [
        ("command.a.timeout.duraton: 1s", "timeout.duration"),
        ("command.a.timeout.duration: 250", "like \"250ms\""),
        ("command.a.semaphore.limit: 2.000", "a whole number"),
        ("command.a.semaphore.limit:", "a whole number"),
        ("command.a.semaphore.limit: [1]", "semaphore.limit"),
        ("command.a: 1", "a name, and then a setting"),
        ("comand.a.breaker.force_open: true", "unknown table `comand`"),
        ("a.breaker.force_open: true", "unknown table `a`"),
        ("pool.db.thread: 1", "pool.threads"),
        ("hystrix.threadpool.db.coreSize: many", "a whole number"),
        ("{ spring.profiles: (a), hystrix.a: 1 }", "no brackets"),
        ("defaults: *missing", "unknown value"),
        ("{ defaults: 1, defaults: 2 }", "duplicate"),
        ("hystrix.threadpool.db.coreSize=1", "`key: value`"),
    ] {
        assert_refused(Yaml, format!("# one\n{line}\n"), &[if line.contains('=') { "" } else { "line 2" }, expected]);
    }
    assert_refused(Yaml, "pool.db.threads: 1\npool:\n  db.threads: 2", &["line 3", "given twice"]);
}

#[test]
fn depth_and_aliases_are_limited() {
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    (1..12).for_each(|n| writeln!(laughs, "a{n}: &a{n} [{}]", format!("*a{}, ", n - 1).repeat(9)).unwrap());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(10_000));
    let long_keys =
        format!("{}[{}]{}", format!("{{{}: ", "k".repeat(1_000)).repeat(20), "1,".repeat(50_000), "}".repeat(20));
    let nested = |depth| format!("{}1{}", "{a: ".repeat(depth), "}".repeat(depth));
    for text in [laughs, wide, long_keys, nested(33)] {
        assert_refused(Yaml, text, &["too large or too deep"]);
    }
    for text in ["[".repeat(500_000), "- ".repeat(500_000), "a: &a [*a]".to_owned()] {
        assert!(Yaml.parse(text).is_err());
    }
    assert!(parse(Yaml, nested(32)).is_empty());
}
