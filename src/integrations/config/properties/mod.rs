//! Java properties with Hystrix's keys.

mod key;
mod pool;
mod table;
mod value;

use std::collections::BTreeMap;

use java_properties::{LineContent, PropertiesIter};

pub(crate) use self::pool::PoolKeys;
use self::table::Meaning;
use super::format::{Document, Ignored, Quoted};
use crate::settings::{Scope, Setting, SettingsError, Value};

/// One line with a key of Hystrix's.
struct Property {
    line: usize,
    key: String,
    text: String,
    scope: Scope,
    meaning: Meaning,
}

pub(super) fn parse(text: &str, below: &PoolKeys) -> Result<Document, SettingsError> {
    let properties = read(text)?;
    let mut document = Document::default();
    for property in &properties {
        property.enter(&mut document).map_err(|error| locate(error, property.line, &property.key))?;
    }

    let all = document.pool_keys.over(below);
    document.pool_keys.size_pools(&all, &mut document.settings)?;
    document.ignored.extend(properties.into_iter().filter_map(|Property { key, scope, meaning, .. }| match meaning {
        Meaning::NoEffect(reason) => Some(Ignored { key, reason }),
        Meaning::Pool(pool_key) => all.why_idle(&scope, pool_key).map(|reason| Ignored { key, reason }),
        _ => None,
    }));
    Ok(document)
}

/// Hystrix's lines in order. Of those with the same key only the last is kept, as in Java.
fn read(text: &str) -> Result<Vec<Property>, SettingsError> {
    // The parser drops a last line that ends in a backslash.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let lines: Vec<_> = text.lines().collect();
    let mut latest = BTreeMap::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok((line, LineContent::KVPair(key, text))) => {
                let (key, text) = (trim(&key), trim(&text));
                if let Some((scope, meaning)) = key::look_up(&key).map_err(|error| locate(error, line, &key))? {
                    latest.insert(key.clone(), Property { line, key, text, scope, meaning });
                }
            }
            Ok((_, LineContent::Comment(_))) => {}
            // The parser also refuses a `\u` that Java takes, as in a comment. Only our own lines matter.
            Err(error) => {
                let line = error.line_number().unwrap_or(1);
                if let Some(ours) = lines.get(line - 1).filter(|text| text.trim_start().starts_with("hystrix.")) {
                    return Err(locate(
                        SettingsError::new("expected a character's four hex digits after \\u"),
                        line,
                        ours,
                    ));
                }
            }
        }
    }
    let mut properties: Vec<_> = latest.into_values().collect();
    properties.sort_by_key(|property| property.line);
    Ok(properties)
}

/// Joined files have a byte-order mark in the middle, and pasted text has spaces of no width.
fn trim(text: &str) -> String {
    text.trim_matches(|edge: char| edge.is_whitespace() || matches!(edge, '\u{feff}' | '\u{200b}')).to_owned()
}

fn locate(error: SettingsError, line: usize, key: &str) -> SettingsError {
    error.at(format_args!("line {line} ({})", Quoted(key)))
}

impl Property {
    fn enter(&self, document: &mut Document) -> Result<(), SettingsError> {
        let text = self.text.as_str();
        let mut set = |setting, value| document.settings.set(self.scope.clone(), setting, value);
        match self.meaning {
            Meaning::Flag(setting) => set(setting, Value::Flag(value::flag(text)?)),
            Meaning::Count(setting) => set(setting, Value::Count(value::count(setting, 1, text)?)),
            Meaning::AtLeastOne(setting) => set(setting, Value::Count(value::count(setting, 0, text)?.max(1))),
            Meaning::Millis(setting) => set(setting, value::millis(setting, text)?),
            Meaning::Minutes(setting) => set(setting, value::minutes(text)?),
            Meaning::PoolName if text.is_empty() => set(Setting::ThreadPoolName, Value::Off),
            Meaning::PoolName => set(Setting::ThreadPoolName, value::name(text)?.into()),
            Meaning::Strategy => set(Setting::IsolationUsePool, Value::Flag(value::is_thread(text)?)),
            Meaning::Pool(key) => {
                key.parse(text).map(|value| document.pool_keys.insert(self.scope.clone(), key, value))
            }
            Meaning::NoEffect(_) => Ok(()),
        }
    }
}
