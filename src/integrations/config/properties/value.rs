//! Parses the values of Hystrix's properties.

use std::time::Duration;

use crate::integrations::config::format::{Quoted, check_name};
use crate::integrations::config::text;
use crate::settings::{Setting, SettingsError, Value, ValueKind};

pub(super) fn invalid_value(expected: impl std::fmt::Display, text: &str) -> SettingsError {
    let advice = if text.contains('#') { "; a comment needs a line of its own" } else { "" };
    let given = if text.is_empty() { "nothing".to_owned() } else { Quoted(text).to_string() };
    SettingsError::new(format_args!("expected {expected}, but got {given}{advice}"))
}

pub(super) fn flag(text: &str) -> Result<bool, SettingsError> {
    text::flag(text).ok_or_else(|| invalid_value(ValueKind::Flag, text))
}

/// Parses a whole number between `min` and the setting's maximum.
pub(super) fn count(setting: Setting, min: u64, text: &str) -> Result<u64, SettingsError> {
    let max = if let ValueKind::Count(_, max) = setting.kind() { max } else { u64::MAX };
    let count = text.parse().ok().filter(|count| (min..=max).contains(count));
    count.ok_or_else(|| {
        // Hystrix accepts these values and people use them on purpose, so name the key that has the same effect.
        let advice = match (setting, text.parse::<u64>()) {
            (Setting::SemaphoreLimit, Ok(0)) => " (`circuitBreaker.forceOpen` rejects every call)",
            (Setting::FallbackLimit, Ok(0)) => " (`fallback.enabled` switches fallbacks off)",
            (Setting::BreakerErrorPercent, Ok(_)) => " (`circuitBreaker.forceClosed` admits every call)",
            _ => "",
        };
        invalid_value(format_args!("{}{advice}", ValueKind::Count(min, max)), text)
    })
}

pub(super) fn millis(setting: Setting, text: &str) -> Result<Value, SettingsError> {
    let least = match setting {
        Setting::TimeoutDuration => "above zero (`execution.timeout.enabled` lifts the timeout)",
        Setting::MetricsWindow => "above zero",
        _ => "from zero",
    };
    let millis = match (setting, text.parse()) {
        // Hystrix admits a probe only when strictly more than the window has passed, so its zero is 1 ms.
        (Setting::BreakerOpenFor, Ok(0)) => Some(1),
        (_, millis) => millis.ok(),
    };
    let value = millis.map(|millis| Duration::from_millis(millis).into());
    value
        .filter(|value| setting.check(value).is_ok())
        .ok_or_else(|| invalid_value(format_args!("a whole number of milliseconds {least}"), text))
}

pub(super) fn minutes(text: &str) -> Result<Value, SettingsError> {
    let minutes: u32 = text.parse().map_err(|_| invalid_value("a whole number of minutes from zero", text))?;
    Ok(Duration::from_mins(minutes.into()).into())
}

/// Refuses quotes and a trailing comment, which would become part of the name and so name a different pool.
pub(super) fn name(text: &str) -> Result<&str, SettingsError> {
    if text.starts_with(['"', '\'']) || text.contains(" #") || text.contains("\t#") {
        return Err(invalid_value("a bare name", text));
    }
    check_name(text)
}

/// Parses an isolation strategy, and returns whether it is a thread pool.
pub(super) fn is_thread(text: &str) -> Result<bool, SettingsError> {
    match text.to_ascii_uppercase().as_str() {
        "THREAD" => Ok(true),
        "SEMAPHORE" => Ok(false),
        _ => Err(invalid_value("THREAD or SEMAPHORE", text)),
    }
}
