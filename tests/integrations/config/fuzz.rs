//! Random keys and files.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tower_hystrix::Registry;
use tower_hystrix::config::Format::{Properties, Toml, Yaml};
use tower_hystrix::settings::Scope;
use unicode_normalization::UnicodeNormalization;

use super::{APP_TOML, APP_YAML, EVERY_PROPERTY, SPRING_YAML, every_property, parse};

/// A property as the text before the name, the text after it, and a good value.
fn property() -> impl Strategy<Value = (String, &'static str, &'static str)> {
    let split = |(key, value): (&'static str, _)| {
        let [_, family, _, property] = key.splitn(4, '.').collect::<Vec<_>>()[..] else { unreachable!() };
        (format!("hystrix.{family}."), property, value)
    };
    select(every_property().filter(|(key, _)| !key.starts_with("hystrix.timer")).map(split).collect::<Vec<_>>())
}

/// Any text, mixed with pieces of keys so as to mislead the search for a name's end.
fn name() -> impl Strategy<Value = String> {
    let piece =
        prop_oneof!["\\PC{1,4}", "[.:= #!\\\\/]", property().prop_map(|(_, property, _)| format!(".{property}"))];
    prop::collection::vec(piece, 1..5)
        .prop_map(|pieces| pieces.concat().nfc().collect::<String>())
        .prop_filter("stands for a bad byte or a mark", |name| !name.contains(['\u{fffd}', '\u{feff}']))
}

/// As Java's `Properties.store` does.
fn escape(name: &str) -> String {
    let escaped = |character| " :=#!\\".contains(character).then_some('\\').into_iter().chain([character]);
    name.chars().flat_map(escaped).collect()
}

fn damage(text: &str, edits: &[(Index, usize, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for (at, removed, added) in edits {
        let at = at.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + removed), added.iter().copied());
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_name_reaches_its_own_command_or_pool((prefix, property, value) in property(), name in name()) {
        let plain = parse(Properties, format!("{prefix}x.{property}={value}"));
        let named = parse(Properties, format!("{prefix}{}.{property}={value}", escape(&name)));
        let scope = if prefix.contains("threadpool") { Scope::pool(&name) } else { Scope::command(&name) };
        let expected: Vec<_> = plain.iter().map(|(_, setting, value)| (&scope, setting, value)).collect();
        prop_assert_eq!(named.iter().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn typo_anywhere_but_in_the_name_is_reported(
        (prefix, property, value) in property(),
        at: Index,
        removed in 0..=1_usize,
        added in "[a-zA-Z.]?",
    ) {
        let (key, name) = (format!("{prefix}1.{property}"), prefix.len());
        let mut typo = key.clone();
        let at = at.index(key.len());
        typo.replace_range(at..at + removed, &added);
        let only_the_name_differs = typo.starts_with(&prefix) && typo.ends_with(&key[name + 1..]);
        if !only_the_name_differs {
            let read = Properties.parse(format!("{typo}={value}"));
            prop_assert!(read.as_ref().is_ok_and(|read| read.settings.is_empty() && read.ignored.len() == 1), "{typo} gave {read:?}");
        }
    }

    #[test]
    fn damaged_file_is_refused_in_one_line_or_can_be_applied(
        edits in prop::collection::vec((any::<Index>(), 0..4_usize, prop::collection::vec(any::<u8>(), 0..3)), 1..3),
    ) {
        for (format, text) in [(Toml, APP_TOML), (Properties, EVERY_PROPERTY), (Yaml, APP_YAML), (Yaml, SPRING_YAML)] {
            match format.parse(damage(text, &edits)) {
                Ok(document) => prop_assert_eq!(Registry::new().source("file").apply(document.settings), Ok(())),
                Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error}"),
            }
        }
    }

    #[test]
    fn any_value_is_taken_or_refused_by_its_key(
        (prefix, property, _) in property(),
        value in prop_oneof!["-?[0-9]{1,22}", "[^\\\\\\pC]{0,8}"],
    ) {
        let registry = Registry::new();
        let _ = (registry.command("x"), registry.thread_pool("x").build());
        match Properties.parse(format!("{prefix}x.{property}={value}")) {
            Ok(document) => prop_assert_eq!(registry.source("file").apply(document.settings), Ok(())),
            Err(error) => prop_assert!(error.to_string().contains(property), "{error}"),
        }
    }
}
