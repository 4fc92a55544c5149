//! Classifies a key as one of Hystrix's, a misspelling of one, or another program's.

use super::table::{COLLAPSER, COMMAND, Meaning, THREAD_POOL};
use super::typo::{Typo, resembles};
use crate::integrations::config::format::check_name;
use crate::integrations::config::schema::TABLES;
use crate::settings::{Scope, Setting, SettingsError, variable_form};

pub(super) enum ParsedKey<'a> {
    Known(Scope, Meaning),
    /// A key that Hystrix would silently ignore.
    Unknown {
        reason: &'static str,
        typo: Option<Typo<'a>>,
    },
}

/// The keys that start with `hystrix.command`, `hystrix.threadpool` or `hystrix.collapser`.
pub(super) struct Family {
    word: &'static str,
    pub(super) properties: &'static [(&'static str, Meaning)],
    scope: fn(&str) -> Scope,
}

static FAMILIES: [Family; 3] = [
    Family { word: "command", properties: COMMAND, scope: Scope::command },
    Family { word: "threadpool", properties: THREAD_POOL, scope: Scope::pool },
    Family { word: "collapser", properties: COLLAPSER, scope: Scope::command },
];

const UNKNOWN: &str = "Hystrix has no such key";

/// Returns a key's meaning and scope, or `None` if the key belongs to another program.
pub(super) fn look_up(key: &str) -> Result<Option<ParsedKey<'_>>, SettingsError> {
    let mut parts = key.splitn(3, '.');
    let [program, word, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
    if let Some(family) = FAMILIES.iter().find(|family| program == "hystrix" && word == family.word) {
        return family.look_up(rest).map(Some);
    }
    let unknown = |reason, typo| Some(ParsedKey::Unknown { reason, typo });
    let misspelt = FAMILIES.iter().find_map(|family| {
        if resembles(program, "hystrix") && resembles(word, family.word) {
            return Some(Typo(family, rest));
        }
        family.strip_misdotted_prefix(key).map(|rest| Typo(family, rest))
    });
    Ok(match misspelt {
        Some(typo) => unknown(UNKNOWN, Some(typo)),
        _ if is_own_layout(key) => {
            unknown("this crate's own names are read from TOML, or from YAML with no `hystrix` or `spring` key", None)
        }
        _ if program != "hystrix" => None,
        _ if word == "timer" => unknown("timeouts run on tokio's timer", None),
        _ => match FAMILIES.iter().find(|family| family.split(key).is_some()) {
            Some(family) => unknown(UNKNOWN, Some(Typo(family, &key["hystrix.".len()..]))),
            None => unknown("it is not a property of a command, a thread pool or a collapser", None),
        },
    })
}

/// Returns the key that Spring reads from a variable such as `COMMAND_DEFAULT_CIRCUITBREAKER_FORCEOPEN`. The
/// variable's prefix must already be removed.
pub(crate) fn from_variable(variable: &str) -> Option<String> {
    FAMILIES.iter().find_map(|family| {
        let rest = variable.strip_prefix(&variable_form(family.word))?.strip_prefix('_')?;
        family.properties.iter().find_map(|(property, _)| {
            let name = rest.strip_suffix(&variable_form(property))?.strip_suffix('_')?;
            Some(family.key(if name == "DEFAULT" { "default" } else { name }, property))
        })
    })
}

impl Family {
    pub(super) fn key(&self, name: &str, property: &str) -> String {
        format!("hystrix.{}.{name}.{property}", self.word)
    }

    /// Splits `NAME.PROPERTY`. A name may contain dots, so the property is matched from the end.
    fn split<'a>(&self, rest: &'a str) -> Option<(&'a str, Meaning)> {
        self.properties.iter().find_map(|&(property, meaning)| {
            let name = rest.strip_suffix(property)?.strip_suffix('.')?;
            (!name.is_empty()).then_some((name, meaning))
        })
    }

    /// Returns the `NAME.PROPERTY` part of a key that is valid except for an extra or missing dot near its start.
    fn strip_misdotted_prefix<'a>(&self, key: &'a str) -> Option<&'a str> {
        let start = format!("hystrix.{}", self.word);
        let (given, rest) = key.split_at(key.floor_char_boundary(start.len()));
        let is_whole = self.split(key).is_some() && resembles(given, &start);
        is_whole.then(|| rest.split_once('.').filter(|(end, _)| end.len() <= 1).map_or(rest, |(_, rest)| rest))
    }

    fn look_up<'a>(&'static self, rest: &'a str) -> Result<ParsedKey<'a>, SettingsError> {
        let Some((name, meaning)) = self.split(rest) else {
            let is_cut = !rest.contains('.') && self.properties.iter().all(|(property, _)| *property != rest);
            let cut = "it has no property; in a properties file, a name needs a backslash before each space, colon or equals sign";
            return Ok(ParsedKey::Unknown { reason: if is_cut { cut } else { UNKNOWN }, typo: Some(Typo(self, rest)) });
        };
        if name != "default" {
            return Ok(ParsedKey::Known((self.scope)(check_name(name)?), meaning));
        }
        let meaning = match meaning {
            Meaning::PoolName => Meaning::NoEffect("as in Hystrix, it needs a command's name"),
            Meaning::Millis(Setting::MetricsWindow) if self.word == "threadpool" => {
                Meaning::NoEffect("pools share the commands' default window; name a pool to give it its own")
            }
            _ => meaning,
        };
        Ok(ParsedKey::Known(Scope::Defaults, meaning))
    }
}

/// Returns whether this looks like a table header or a full key in this crate's layout. It could also be another
/// program's key.
fn is_own_layout(key: &str) -> bool {
    let table = key.trim_start_matches('[').split(['.', ']']).next().unwrap_or_default();
    TABLES.contains(&table)
        && (key.starts_with('[') || Setting::ALL.iter().any(|setting| key.ends_with(setting.name())))
}
