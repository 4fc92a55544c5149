use std::fmt;
use std::str::FromStr;

use super::table::{ROWS, Row};
use super::{Setting, SettingsError, Value, ValueKind};

impl Setting {
    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The name used in files and messages, such as `timeout.duration`.
    #[must_use]
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// One sentence on what the setting does.
    #[must_use]
    pub fn meaning(self) -> &'static str {
        self.row().meaning
    }

    /// The values that the setting accepts.
    #[must_use]
    pub fn kind(self) -> ValueKind {
        self.row().kind
    }

    /// The built-in default.
    #[must_use]
    pub fn default_value(self) -> Value {
        (self.row().default)()
    }

    /// Whether the setting also accepts [`Value::Off`].
    #[must_use]
    pub fn is_optional(self) -> bool {
        self.default_value() == Value::Off
    }

    /// The part of the name before the dot, which is the layer that it belongs to.
    pub(crate) fn section(self) -> &'static str {
        self.name().split_once('.').map_or("", |(section, _)| section)
    }

    /// The layers that must be in use for the setting to have an effect.
    pub(super) fn layers(self) -> Vec<&'static str> {
        match self {
            Self::IsolationUsePool => vec![Self::SemaphoreEnabled.section(), Self::ThreadPoolEnabled.section()],
            // The protocol reads it, whichever layers there are.
            Self::DeadlineSend => Vec::new(),
            _ => vec![self.section()],
        }
    }

    pub(crate) fn applies_to_pools(self) -> bool {
        self.section() == "pool" || self == Self::MetricsWindow
    }

    pub(crate) fn applies_to_commands(self) -> bool {
        self.section() != "pool"
    }

    pub(crate) fn check(self, value: &Value) -> Result<(), SettingsError> {
        if self.kind().accepts(value) || (*value == Value::Off && self.is_optional()) {
            return Ok(());
        }
        Err(self.refuse(value))
    }

    /// The error for a value that this setting does not take.
    pub(crate) fn refuse(self, given: impl fmt::Display) -> SettingsError {
        let or_off = if self.is_optional() { " or off" } else { "" };
        SettingsError::new(format_args!("`{self}` expects {}{or_off}, but got {given}", self.kind()))
    }

    /// Refuses a count window that is smaller than `min_calls`, since the circuit could then never open.
    pub(crate) fn check_can_trip(min_calls: u64, count_window: u64) -> Result<(), SettingsError> {
        if count_window == 0 || count_window >= min_calls {
            return Ok(());
        }
        Err(SettingsError::new(format_args!(
            "the circuit could never open: `{}` is {count_window}, but `{}` is {min_calls}",
            Self::BreakerCountWindow,
            Self::BreakerMinCalls,
        )))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Setting {
    type Err = SettingsError;

    fn from_str(name: &str) -> Result<Self, SettingsError> {
        let all = Self::ALL.iter().copied();
        all.clone().find(|setting| setting.name() == name).ok_or_else(|| {
            let section = name.split('.').next();
            let mut known: Vec<_> =
                all.clone().filter(|setting| Some(setting.section()) == section).map(Self::name).collect();
            if known.is_empty() {
                known = all.map(Self::section).collect();
                known.dedup();
            }
            SettingsError::new(format_args!("unknown setting {name:?}, expected one of: {}", known.join(", ")))
        })
    }
}
