//! Values as Hystrix writes them.

use std::time::Duration;

use crate::integrations::config::format::{Quoted, check_name};
use crate::integrations::config::text;
use crate::settings::{Setting, SettingsError, Value, ValueKind};

pub(super) fn refuse(expected: impl std::fmt::Display, text: &str) -> SettingsError {
    let advice = if text.contains('#') { "; a comment needs a line of its own" } else { "" };
    let given = if text.is_empty() { "nothing".to_owned() } else { Quoted(text).to_string() };
    SettingsError::new(format_args!("expected {expected}, but got {given}{advice}"))
}

pub(super) fn flag(text: &str) -> Result<bool, SettingsError> {
    text::flag(text).ok_or_else(|| refuse(ValueKind::Flag, text))
}

/// A whole number from `min` to the most that the setting takes.
pub(super) fn count(setting: Setting, min: u64, text: &str) -> Result<u64, SettingsError> {
    let max = if let ValueKind::Count(_, max) = setting.kind() { max } else { u64::MAX };
    let count = text.parse().ok().filter(|count| (min..=max).contains(count));
    count.ok_or_else(|| {
        // Hystrix takes these, and its users mean something by them.
        let advice = match (setting, text.parse::<u64>()) {
            (Setting::SemaphoreLimit, Ok(0)) => " (`circuitBreaker.forceOpen` rejects every call)",
            (Setting::FallbackLimit, Ok(0)) => " (`fallback.enabled` switches fallbacks off)",
            (Setting::BreakerErrorPercent, Ok(_)) => " (`circuitBreaker.forceClosed` admits every call)",
            _ => "",
        };
        refuse(format_args!("{}{advice}", ValueKind::Count(min, max)), text)
    })
}

pub(super) fn millis(setting: Setting, text: &str) -> Result<Value, SettingsError> {
    let least = match setting {
        Setting::TimeoutDuration => "above zero (`execution.timeout.enabled` lifts the timeout)",
        Setting::MetricsWindow => "above zero",
        _ => "from zero",
    };
    let millis = match (setting, text.parse()) {
        // Hystrix admits a probe once strictly more than the window has passed.
        (Setting::BreakerOpenFor, Ok(0)) => Some(1),
        (_, millis) => millis.ok(),
    };
    let value = millis.map(|millis| Duration::from_millis(millis).into());
    value
        .filter(|value| setting.check(value).is_ok())
        .ok_or_else(|| refuse(format_args!("a whole number of milliseconds {least}"), text))
}

pub(super) fn minutes(text: &str) -> Result<Value, SettingsError> {
    let minutes: u32 = text.parse().map_err(|_| refuse("a whole number of minutes from zero", text))?;
    Ok(Duration::from_mins(minutes.into()).into())
}

/// Quotes and a comment would become part of the name, and so name a new pool.
pub(super) fn name(text: &str) -> Result<&str, SettingsError> {
    if text.starts_with(['"', '\'']) || text.contains(" #") || text.contains("\t#") {
        return Err(refuse("a bare name", text));
    }
    check_name(text)
}

/// Whether the isolation strategy is a thread pool.
pub(super) fn is_thread(text: &str) -> Result<bool, SettingsError> {
    match text.to_ascii_uppercase().as_str() {
        "THREAD" => Ok(true),
        "SEMAPHORE" => Ok(false),
        _ => Err(refuse("THREAD or SEMAPHORE", text)),
    }
}
