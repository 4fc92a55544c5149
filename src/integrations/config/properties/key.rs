//! Tells Hystrix's keys from typos of them and from the keys of other programs.

use super::table::{COLLAPSER, COMMAND, Meaning, THREAD_POOL};
use crate::integrations::config::format::{Quoted, check_name};
use crate::settings::{Scope, Setting, SettingsError};

struct Family {
    word: &'static str,
    properties: &'static [(&'static str, Meaning)],
    scope: fn(&str) -> Scope,
}

const FAMILIES: [Family; 3] = [
    Family { word: "command", properties: COMMAND, scope: Scope::command },
    Family { word: "threadpool", properties: THREAD_POOL, scope: Scope::pool },
    Family { word: "collapser", properties: COLLAPSER, scope: Scope::command },
];

/// What a key means and for whom, or `None` if it is another program's.
pub(super) fn look_up(key: &str) -> Result<Option<(Scope, Meaning)>, SettingsError> {
    let mut parts = key.splitn(3, '.');
    let [program, word, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
    if let Some(family) = FAMILIES.iter().find(|family| program == "hystrix" && word == family.word) {
        return family.look_up(rest).map(Some);
    }
    let meant = FAMILIES
        .iter()
        .find(|family| resembles(program, "hystrix") && resembles(word, family.word) || family.has_stray_dot(key));
    let no_effect = |reason| Ok(Some((Scope::Defaults, Meaning::NoEffect(reason))));
    match meant {
        Some(family) => {
            Err(SettingsError::new(format_args!("unknown key, expected it to start with `hystrix.{}.`", family.word)))
        }
        _ if is_toml(key) => no_effect("this crate's own names for settings are read from TOML only"),
        _ if program != "hystrix" => Ok(None),
        _ if word == "timer" => no_effect("timeouts run on tokio's timer"),
        _ if word.is_empty() || FAMILIES.iter().any(|family| family.split(key).is_some()) => Err(SettingsError::new(
            "unknown key, expected it to start with `hystrix.command.`, `hystrix.threadpool.` or `hystrix.collapser.`",
        )),
        _ => no_effect("it is not a property of a command, a thread pool or a collapser"),
    }
}

impl Family {
    /// A name may hold dots, so the property is found from the end.
    fn split<'a>(&self, rest: &'a str) -> Option<(&'a str, Meaning)> {
        self.properties.iter().find_map(|&(property, meaning)| {
            let name = rest.strip_suffix(property)?.strip_suffix('.')?;
            (!name.is_empty()).then_some((name, meaning))
        })
    }

    /// Whether this is a whole key of the family, but for a dot too many or too few near its start.
    fn has_stray_dot(&self, key: &str) -> bool {
        let start = format!("hystrix.{}", self.word);
        self.split(key).is_some() && resembles(&key[..key.floor_char_boundary(start.len())], &start)
    }

    fn look_up(&self, rest: &str) -> Result<(Scope, Meaning), SettingsError> {
        let (name, meaning) = self.split(rest).ok_or_else(|| self.unknown(rest))?;
        if name != "default" {
            return Ok(((self.scope)(check_name(name)?), meaning));
        }
        let meaning = match meaning {
            Meaning::PoolName => Meaning::NoEffect("as in Hystrix, it needs a command's name"),
            Meaning::Millis(Setting::MetricsWindow) if self.word == "threadpool" => {
                Meaning::NoEffect("pools share the commands' default window; name a pool to give it its own")
            }
            _ => meaning,
        };
        Ok((Scope::Defaults, meaning))
    }

    fn unknown(&self, rest: &str) -> SettingsError {
        let word = self.word;
        if !rest.contains('.') && self.properties.iter().all(|(property, _)| *property != rest) {
            return SettingsError::new(format_args!(
                "unknown key, expected `hystrix.{word}.NAME.PROPERTY`, with a backslash before each space, colon or \
                 equals sign in the name"
            ));
        }
        let properties = self.properties.iter().map(|&(property, _)| property);
        let nearest = properties.min_by_key(|property| {
            // Compared with as many parts as it has itself, and as a share of its length.
            let start = rest.rmatch_indices('.').nth(property.matches('.').count()).map_or(0, |(dot, _)| dot + 1);
            let tail = &rest[start..];
            edits(&tail[..tail.floor_char_boundary(100)], property) * 100 / property.len().max(tail.len().min(100))
        });
        let expected = format!("hystrix.{word}.NAME.{}", nearest.unwrap_or_default());
        SettingsError::new(format_args!("unknown key, expected one like {}", Quoted(&expected)))
    }
}

/// Whether this is a table's header or a whole key of the other format. It could be another program's too.
fn is_toml(key: &str) -> bool {
    let table = key.trim_start_matches('[').split(['.', ']']).next();
    matches!(table, Some("defaults" | "group" | "command" | "pool"))
        && (key.starts_with('[') || Setting::ALL.iter().any(|setting| key.ends_with(setting.name())))
}

fn resembles(given: &str, word: &str) -> bool {
    given.len().abs_diff(word.len()) <= 2 && edits(given, word) <= 2
}

/// The Levenshtein distance, blind to case.
fn edits(from: &str, to: &str) -> usize {
    strsim::levenshtein(&from.to_ascii_lowercase(), &to.to_ascii_lowercase())
}
