//! Reads Java properties files, and translates Hystrix's keys into settings.

mod key;
mod placeholder;
mod pool;
mod table;
mod typo;
mod value;

use std::collections::BTreeMap;

use java_properties::{LineContent, PropertiesIter};

use self::key::ParsedKey;
pub(super) use self::key::from_variable;
pub(super) use self::placeholder::Placeholders;
pub(crate) use self::pool::PoolKeys;
use self::table::Meaning;
use super::format::Document;
use super::pair::Pair;
use crate::settings::{Ignored, Scope, Setting, SettingsError, Value};

/// How many misspelt keys get a suggestion, since each takes a search.
const MAX_GUESSES: usize = 100;

pub(super) fn parse(text: &str, below: &PoolKeys) -> Result<Document, SettingsError> {
    interpret(&read(text)?, below)
}

/// Translates the Hystrix keys among `pairs`. If a key is repeated, only its last value counts, as in Java.
pub(super) fn interpret(pairs: &[Pair], below: &PoolKeys) -> Result<Document, SettingsError> {
    let placeholders = Placeholders::new(pairs);
    let last: BTreeMap<_, _> = pairs.iter().enumerate().map(|(index, pair)| (&pair.key, index)).collect();
    let (mut document, mut keys) = (Document::default(), Vec::new());
    for (_, pair) in pairs.iter().enumerate().filter(|(index, pair)| last[&pair.key] == *index) {
        let Some(key) = key::look_up(&pair.key).map_err(|error| pair.locate(error))? else { continue };
        if let ParsedKey::Known(scope, meaning) = &key {
            expand_and_insert(scope, *meaning, &pair.text, &placeholders, &mut document)
                .map_err(|error| pair.locate(error))?;
        }
        keys.push((pair, key));
    }

    let all = document.pool_keys.over(below);
    document.pool_keys.size_pools(&all, &mut document.settings)?;
    let mut guesses = 0..MAX_GUESSES;
    document.ignored.extend(keys.into_iter().filter_map(|(pair, key)| match key {
        ParsedKey::Known(_, Meaning::NoEffect(reason)) => Some(pair.ignored(reason)),
        ParsedKey::Known(scope, Meaning::Pool(pool_key)) => {
            all.why_no_effect(&scope, pool_key).map(|reason| pair.ignored(reason))
        }
        ParsedKey::Known(..) => None,
        ParsedKey::Unknown { reason, typo } => {
            let likely = typo.filter(|_| guesses.next().is_some()).and_then(|typo| typo.likely());
            Some(Ignored { likely, ..pair.ignored(reason) })
        }
    }));
    Ok(document)
}

fn read(text: &str) -> Result<Vec<Pair>, SettingsError> {
    // The parser drops a last line that ends in a backslash.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let lines: Vec<_> = text.lines().collect();
    let mut pairs = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok((line, LineContent::KVPair(key, text))) => pairs.push(Pair::new(Some(line), &key, &text)),
            Ok((_, LineContent::Comment(_))) => {}
            // The parser also refuses some `\u` escapes that Java accepts, such as in a comment. Report the error
            // only on a line with a Hystrix key.
            Err(error) => {
                let line = error.line_number().unwrap_or(1);
                if let Some(ours) = lines.get(line - 1).filter(|text| text.trim_start().starts_with("hystrix.")) {
                    let error = SettingsError::new("expected a character's four hex digits after \\u");
                    return Err(Pair::new(Some(line), ours, "").locate(error));
                }
            }
        }
    }
    Ok(pairs)
}

fn expand_and_insert(
    scope: &Scope,
    meaning: Meaning,
    written: &str,
    placeholders: &Placeholders<'_>,
    document: &mut Document,
) -> Result<(), SettingsError> {
    match placeholders.expand(written) {
        // The error quotes the placeholder and not its value, which may be a secret.
        Ok(text) if text != written => insert(scope, meaning, &text, document).map_err(|_| {
            let error = insert(scope, meaning, written, document)
                .err()
                .unwrap_or_else(|| value::invalid_value("a bare name", written));
            SettingsError::new(format_args!("{error}, which stands for something else"))
        }),
        // Archaius keeps an unresolved placeholder as literal text, which is still valid as a name.
        Err(error) if !matches!(meaning, Meaning::PoolName | Meaning::NoEffect(_)) => Err(error),
        _ => insert(scope, meaning, written, document),
    }
}

fn insert(scope: &Scope, meaning: Meaning, text: &str, document: &mut Document) -> Result<(), SettingsError> {
    let (setting, value) = match meaning {
        Meaning::Alias(setting) if document.settings.get(scope.clone(), setting).is_some() => return Ok(()),
        Meaning::Flag(setting) | Meaning::Alias(setting) => (setting, Value::Flag(value::flag(text)?)),
        Meaning::Count(setting) => (setting, Value::Count(value::count(setting, 1, text)?)),
        Meaning::AtLeastOne(setting) => (setting, Value::Count(value::count(setting, 0, text)?.max(1))),
        Meaning::Millis(setting) => (setting, value::millis(setting, text)?),
        Meaning::Minutes(setting) => (setting, value::minutes(text)?),
        Meaning::PoolName if text.is_empty() => (Setting::ThreadPoolName, Value::Off),
        Meaning::PoolName => (Setting::ThreadPoolName, value::name(text)?.into()),
        Meaning::Strategy => (Setting::IsolationUsePool, Value::Flag(value::is_thread(text)?)),
        Meaning::Pool(key) => return key.parse(text).map(|value| document.pool_keys.insert(scope.clone(), key, value)),
        Meaning::NoEffect(_) => return Ok(()),
    };
    document.settings.set(scope.clone(), setting, value)
}
