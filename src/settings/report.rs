//! Reports the settings that an operator has written but that are not in force.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Scope, Setting, SettingsError, Value};

/// The settings that are currently refused or have no effect.
///
/// See [`Registry::settings_report`](crate::Registry::settings_report).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SettingsReport {
    /// The sources whose latest update was refused. Their last good settings are in force.
    pub refused: Vec<Refusal>,
    /// The values that were accepted and have no effect, by scope and then by setting.
    pub no_effect: Vec<NoEffect>,
    /// The keys that were not read as a setting, each with the name of its source.
    pub ignored: Vec<(Arc<str>, Ignored)>,
}

/// A source whose latest update was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The source's name.
    pub source: Arc<str>,
    /// Why the latest update was refused.
    pub error: SettingsError,
    /// The wall-clock time of the first refusal since the source's last valid update.
    pub since: SystemTime,
}

/// A valid value that has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoEffect {
    /// The source that gives the value.
    pub source: Arc<str>,
    /// What the value is meant to apply to.
    pub scope: Scope,
    /// The setting.
    pub setting: Setting,
    /// The value.
    pub value: Value,
    /// Why it has no effect.
    pub reason: Reason,
}

impl fmt::Display for NoEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, scope, setting, value, reason } = self;
        let extent = if reason.is_partial() { "applies only in part" } else { "has no effect" };
        write!(f, "{source}: {scope}: `{setting}` = {value} {extent}: {reason}")
    }
}

/// Why a value has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// No command, group or pool has the name. The value applies once one does.
    #[non_exhaustive]
    NoSuchName {
        /// An existing name with a similar spelling.
        nearest: Option<Arc<str>>,
    },
    /// Nothing in the scope has a layer that the setting needs.
    #[non_exhaustive]
    NoSuchLayer {
        /// The layer, as its settings name it, such as `breaker`.
        layer: &'static str,
    },
    /// The value is a default, and an argument in code takes precedence over a default.
    #[non_exhaustive]
    CodeWins {
        /// The commands and pools that have such an argument.
        names: Vec<Arc<str>>,
        /// How many other commands and pools have the layer but no argument, and so use the default.
        others: usize,
    },
}

impl Reason {
    /// Whether the value does apply to some commands or pools.
    #[must_use]
    pub fn is_partial(&self) -> bool {
        matches!(self, Self::CodeWins { others: 1.., .. })
    }

    pub(crate) fn log(&self, source: &str, scope: &Scope, setting: Setting, value: &Value) {
        if self.is_partial() {
            tracing::info!(?source, %scope, %setting, %value, reason = %self, "setting applies only in part");
        } else {
            tracing::warn!(?source, %scope, %setting, %value, reason = %self, "setting has no effect");
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchName { nearest: None } => f.write_str("nothing has this name yet"),
            Self::NoSuchName { nearest: Some(name) } => write!(f, "nothing has this name yet; did you mean {name:?}?"),
            Self::NoSuchLayer { layer } => write!(f, "no `{layer}` layer is in use there"),
            Self::CodeWins { names, .. } => {
                let shown: Vec<_> = names.iter().take(3).map(|name| format!("{name:?}")).collect();
                write!(f, "an argument in code wins for {}", shown.join(", "))?;
                if names.len() > shown.len() {
                    write!(f, " and {} more", names.len() - shown.len())?;
                }
                f.write_str("; to override it, set the value by name")
            }
        }
    }
}

/// A key in a file, a node or the environment that is not read as a setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Ignored {
    /// The whole key.
    pub key: String,
    /// Why it has no effect.
    pub reason: &'static str,
    /// If the key looks misspelt, the key that was probably meant.
    pub likely: Option<String>,
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} has no effect: {}", self.key, self.reason)?;
        self.likely.as_ref().map_or(Ok(()), |likely| write!(f, "; did you mean {likely:?}?"))
    }
}
