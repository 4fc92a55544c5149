use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::names::variable_form;
use super::{Setting, SettingsError, Value};

/// What a value applies to. The command, group or pool does not have to exist yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// Every command and pool whose code gives no argument.
    Defaults,
    /// The commands of one group. This overrides their arguments in code.
    Group(Arc<str>),
    /// One command. This overrides its group's value and its argument in code.
    Command(Arc<str>),
    /// One thread pool. This overrides its argument in code.
    Pool(Arc<str>),
}

impl Scope {
    /// The scope of one group.
    #[must_use]
    pub fn group(name: &str) -> Self {
        Self::Group(name.into())
    }

    /// The scope of one command.
    #[must_use]
    pub fn command(name: &str) -> Self {
        Self::Command(name.into())
    }

    /// The scope of one thread pool.
    #[must_use]
    pub fn pool(name: &str) -> Self {
        Self::Pool(name.into())
    }

    pub(super) fn name(&self) -> Option<&Arc<str>> {
        match self {
            Self::Defaults => None,
            Self::Group(name) | Self::Command(name) | Self::Pool(name) => Some(name),
        }
    }

    /// The same scope as an environment variable names it.
    pub(super) fn in_variable_form(&self) -> Self {
        self.renamed(variable_form)
    }

    pub(super) fn renamed(&self, rename: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Defaults => Self::Defaults,
            Self::Group(name) => Self::group(&rename(name)),
            Self::Command(name) => Self::command(&rename(name)),
            Self::Pool(name) => Self::pool(&rename(name)),
        }
    }

    fn check(&self, setting: Setting) -> Result<(), SettingsError> {
        let owner = match self {
            Self::Pool(_) if !setting.applies_to_pools() => "a command or a group",
            Self::Command(_) | Self::Group(_) if !setting.applies_to_commands() => "a pool",
            _ => return Ok(()),
        };
        Err(SettingsError::new(format_args!("`{setting}` is a setting of {owner}")))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Defaults => f.write_str("defaults"),
            Self::Group(name) => write!(f, "group {name:?}"),
            Self::Command(name) => write!(f, "command {name:?}"),
            Self::Pool(name) => write!(f, "pool {name:?}"),
        }
    }
}

/// All settings of one [`Source`](super::Source). It holds only valid values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    values: BTreeMap<(Scope, Setting), Value>,
}

impl Settings {
    /// No overrides.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one value.
    ///
    /// # Errors
    ///
    /// If the value has the wrong type or is out of range, or the setting does not apply to the scope.
    pub fn set(&mut self, scope: Scope, setting: Setting, value: impl Into<Value>) -> Result<(), SettingsError> {
        let value = value.into();
        scope.check(setting).and_then(|()| setting.check(&value)).map_err(|error| error.at(&scope))?;
        self.values.insert((scope, setting), value);
        Ok(())
    }

    /// Removes one value, and returns it.
    pub fn unset(&mut self, scope: Scope, setting: Setting) -> Option<Value> {
        self.values.remove(&(scope, setting))
    }

    /// One value, if it is set.
    #[must_use]
    pub fn get(&self, scope: Scope, setting: Setting) -> Option<&Value> {
        self.values.get(&(scope, setting))
    }

    /// Every value, by scope and then by setting.
    pub fn iter(&self) -> impl Iterator<Item = (&Scope, Setting, &Value)> {
        self.values.iter().map(|((scope, setting), value)| (scope, *setting, value))
    }

    /// Whether nothing is set.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Refuses values that contradict each other. Other sources are not considered, so that settings which were
    /// accepted once are also accepted at the next start.
    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        let mut windows = self.iter().filter(|(_, setting, _)| *setting == Setting::BreakerCountWindow);
        windows.try_for_each(|(scope, _, window)| {
            let min_calls = self.get(scope.clone(), Setting::BreakerMinCalls).map_or(0, Value::to_word);
            Setting::check_can_trip(min_calls, window.to_word()).map_err(|error| error.at(scope))
        })
    }
}

/// Lets [`Source::follow`](super::Source::follow) take a stream that cannot fail.
impl From<Settings> for Result<Settings, SettingsError> {
    fn from(settings: Settings) -> Self {
        Ok(settings)
    }
}
