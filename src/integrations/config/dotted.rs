//! Reads this crate's settings from full dotted keys, such as `command.users.timeout.duration`.

use super::format::{check_name, parser_error};
use super::pair::Pair;
use super::schema::{TABLES, unknown_table};
use super::text;
use crate::settings::{Scope, Setting, Settings, SettingsError};

/// Returns whether the key starts with one of this crate's tables or ends with one of its settings.
pub(super) fn may_be_own_layout(key: &str) -> bool {
    TABLES.contains(&first_part(key)) || Setting::ALL.iter().any(|setting| key.ends_with(setting.name()))
}

pub(super) fn first_part(key: &str) -> &str {
    key.split('.').next().unwrap_or_default()
}

/// Adds one document's values to `settings`, overriding those of earlier documents.
pub(super) fn read(pairs: &[Pair], settings: &mut Settings) -> Result<(), SettingsError> {
    let mut own = Settings::new();
    for pair in pairs {
        // The message may quote a name of any length, so it has to be shortened.
        insert(pair, &mut own).map_err(|error| pair.locate(parser_error(&error.to_string())))?;
    }
    own.iter().try_for_each(|(scope, setting, value)| settings.set(scope.clone(), setting, value.clone()))
}

fn insert(pair: &Pair, settings: &mut Settings) -> Result<(), SettingsError> {
    let (scope, setting) = match look_up(&pair.key) {
        // An empty table arrives as a key with no value.
        Err(_) if pair.text.is_empty() => return Ok(()),
        found => found?,
    };
    if settings.get(scope.clone(), setting).is_some() {
        return Err(SettingsError::new(format_args!("{scope}: `{setting}` is given twice")));
    }
    settings.set(scope, setting, text::value(setting, &pair.text)?)
}

/// Splits a key into its scope and setting. A name may contain dots, so the setting is matched from the end.
fn look_up(key: &str) -> Result<(Scope, Setting), SettingsError> {
    let (table, rest) = key.split_once('.').unwrap_or((key, ""));
    let split = |dots| rest.rmatch_indices('.').nth(dots).map(|(at, _)| (&rest[..at], &rest[at + 1..]));
    let scope = match table {
        "defaults" => return Ok((Scope::Defaults, rest.parse()?)),
        "group" => Scope::group,
        "command" => Scope::command,
        "pool" => Scope::pool,
        _ => return Err(unknown_table(table)),
    };
    let (name, setting) = match (split(1), split(0)) {
        (Some((name, setting)), _) if table != "pool" || setting.parse::<Setting>().is_ok() => (name, setting.parse()?),
        (_, Some((name, key))) if table == "pool" => (name, format!("pool.{key}").parse()?),
        _ => return Err(SettingsError::new(format_args!("expected `{table}`, a name, and then a setting"))),
    };
    Ok((scope(check_name(name)?), setting))
}
