//! Parses the values of this crate's settings from text.

use std::fmt;

use super::format::{Quoted, check_name};
use crate::settings::{Setting, SettingsError, Value, ValueKind};

pub(super) fn value(setting: Setting, text: &str) -> Result<Value, SettingsError> {
    let word = text.trim();
    let value = match setting.kind() {
        ValueKind::Flag if !setting.is_optional() => flag(word).map(Value::Flag),
        _ if word.eq_ignore_ascii_case("off") => Some(Value::Off),
        ValueKind::Flag => flag(word).map(Value::Flag),
        ValueKind::Count(..) => word.parse().ok().map(Value::Count),
        // A capital M would be read as months.
        ValueKind::Duration(_) if word.contains('M') => None,
        ValueKind::Duration(_) => humantime::parse_duration(word).ok().map(Value::from),
        ValueKind::Name => Some(check_name(text)?.into()),
    };
    value.ok_or_else(|| invalid_value(setting, Quoted(text)))
}

/// Parses any of the words that Archaius or Spring accepts as a boolean.
pub(super) fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Returns the error for a value of the wrong type. For a duration it adds an example, because the usual mistake is a
/// bare number.
pub(super) fn invalid_value(setting: Setting, given: impl fmt::Display) -> SettingsError {
    match setting.kind() {
        ValueKind::Duration(_) => setting.refuse(format_args!("{given}; write it like \"250ms\" or \"5s\"")),
        _ => setting.refuse(given),
    }
}
