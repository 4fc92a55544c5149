//! The settings of one command or pool, resolved in advance so that a call reads a setting with one atomic load.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Levels, Setting, SettingsError, Value};
use crate::runtime::sync::Mutex;

/// This bit is set in a stored value that overrides the argument in code.
const OVERRIDE: u64 = 1 << 63;

/// A layer's argument for one setting, already checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Arg(u64);

impl fmt::Debug for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.given().fmt(f)
    }
}

impl Arg {
    pub(crate) const NONE: Self = Self(u64::MAX);

    /// An argument that is computed at run time. It is not validated, and snapshots do not show it.
    #[inline]
    pub(crate) fn unlisted(word: u64) -> Self {
        Self(word)
    }

    pub(crate) fn given(self) -> Option<u64> {
        (self != Self::NONE).then_some(self.0)
    }
}

impl Default for Arg {
    fn default() -> Self {
        Self::NONE
    }
}

/// Where a value comes from, highest precedence first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// An override for this command or pool, from the named source.
    Override(Arc<str>),
    /// An override for the command's group, from the named source.
    Group(Arc<str>),
    /// The argument in code. If a command's layers have different arguments, this is that of the layer built last.
    Code,
    /// The configured default, from the named source.
    Defaults(Arc<str>),
    /// The built-in default.
    BuiltIn,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Override(source) => write!(f, "override in {source}"),
            Self::Group(source) => write!(f, "group in {source}"),
            Self::Code => f.write_str("code"),
            Self::Defaults(source) => write!(f, "defaults in {source}"),
            Self::BuiltIn => f.write_str("built in"),
        }
    }
}

/// The current value of a setting, and where it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InForce {
    /// The setting.
    pub setting: Setting,
    /// Its value.
    pub value: Value,
    /// Where the value comes from.
    pub origin: Origin,
    /// If this is an override for one [named](crate::RateLimitLayer::named) layer, that layer's name.
    pub layer: Option<Arc<str>>,
}

/// Everything that a setting's value is resolved from.
#[derive(Clone, Default)]
struct Inputs {
    levels: Levels,
    /// The layers' arguments, which are kept only to be shown. Each layer applies its own.
    layer_args: BTreeMap<Setting, Value>,
    /// Arguments of the command or pool itself, which apply to all of its layers.
    own: BTreeMap<Setting, Value>,
    sections: Vec<&'static str>,
    /// The layers that settings can address alone, as `command:name` or `group:name`.
    layer_names: BTreeSet<Arc<str>>,
}

impl Levels {
    /// Lists the overrides of one section. `self` must be the levels of the named `layer`.
    pub(crate) fn overrides_of(self, layer: &Arc<str>, section: &str) -> Vec<InForce> {
        let inputs = Inputs { levels: self, ..Inputs::default() };
        let settings = Setting::ALL.iter().filter(|setting| setting.section() == section);
        let in_force = settings.map(|&setting| InForce { layer: Some(layer.clone()), ..inputs.resolve(setting, None) });
        in_force.filter(|in_force| matches!(in_force.origin, Origin::Override(_) | Origin::Group(_))).collect()
    }
}

impl Inputs {
    fn resolve(&self, setting: Setting, layer_arg: Option<&Value>) -> InForce {
        let Levels { own, group, defaults, .. } = &self.levels;
        let [own, group, defaults] = [own, group, defaults].map(|level| level.as_ref()?.get(&setting));
        let (value, origin) = if let Some(entry) = own {
            (entry.value.clone(), Origin::Override(entry.source.clone()))
        } else if let Some(entry) = group {
            (entry.value.clone(), Origin::Group(entry.source.clone()))
        } else if let Some(value) = layer_arg.or(self.own.get(&setting)) {
            (value.clone(), Origin::Code)
        } else if let Some(entry) = defaults {
            (entry.value.clone(), Origin::Defaults(entry.source.clone()))
        } else if let Some(origin) = self.disabled_by_isolation(setting) {
            (Value::Flag(false), origin)
        } else {
            (setting.default_value(), Origin::BuiltIn)
        };
        InForce { setting, value, origin, layer: None }
    }

    /// If `switch` enables the semaphore or the pool layer and `isolation.use_pool` has chosen the other, returns where
    /// that choice comes from. A command with only one of the two layers keeps it, since nothing else bounds its calls.
    fn disabled_by_isolation(&self, switch: Setting) -> Option<Origin> {
        let (other, use_pool) = match switch {
            Setting::SemaphoreEnabled => (Setting::ThreadPoolEnabled, true),
            Setting::ThreadPoolEnabled => (Setting::SemaphoreEnabled, false),
            _ => return None,
        };
        let chosen = self.resolve(Setting::IsolationUsePool, None);
        let is_disabled = chosen.value == Value::Flag(use_pool)
            && self.sections.contains(&other.section())
            && self.resolve(other, None).value == Value::Flag(true);
        is_disabled.then_some(chosen.origin)
    }

    fn word(&self, setting: Setting) -> u64 {
        match self.resolve(setting, None) {
            InForce { value, origin: Origin::Override(_) | Origin::Group(_), .. } => value.to_word() | OVERRIDE,
            InForce { value, .. } => value.to_word(),
        }
    }
}

pub(crate) struct Tuning {
    words: [AtomicU64; Setting::ALL.len()],
    version: AtomicU64,
    inputs: Mutex<Inputs>,
}

impl Tuning {
    pub(crate) fn new() -> Self {
        Self {
            words: std::array::from_fn(|index| AtomicU64::new(Setting::ALL[index].default_value().to_word())),
            version: AtomicU64::new(0),
            inputs: Mutex::default(),
        }
    }

    /// A count, or a duration in nanoseconds. Zero if the setting is off.
    #[inline]
    pub(crate) fn get(&self, setting: Setting, arg: Arg) -> u64 {
        let word = self.words[setting as usize].load(Relaxed);
        if word & OVERRIDE != 0 || arg == Arg::NONE { word & !OVERRIDE } else { arg.0 }
    }

    #[inline]
    pub(crate) fn is(&self, setting: Setting, arg: Arg) -> bool {
        self.get(setting, arg) != 0
    }

    /// Increases with each update of the registry's settings, so that a layer knows when to recompute derived values.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// Checks a layer's argument, and lists it so that operators can see it.
    pub(crate) fn arg(&self, setting: Setting, value: Value) -> Result<Arg, SettingsError> {
        setting.check(&value)?;
        let arg = Arg(value.to_word());
        self.inputs.lock().layer_args.insert(setting, value);
        Ok(arg)
    }

    /// Sets an argument of the command or pool itself.
    pub(crate) fn set(&self, setting: Setting, value: Value) -> Result<(), SettingsError> {
        setting.check(&value)?;
        self.edit(|inputs| drop(inputs.own.insert(setting, value)));
        Ok(())
    }

    /// The argument that `set` gave, if any.
    pub(crate) fn own(&self, setting: Setting) -> Option<Value> {
        self.inputs.lock().own.get(&setting).cloned()
    }

    pub(crate) fn set_levels(&self, levels: Levels) {
        self.edit(|inputs| inputs.levels = levels);
        self.version.fetch_add(1, Relaxed);
    }

    /// Records that the layer which `setting` belongs to is in use.
    pub(crate) fn mount(&self, setting: Setting) {
        let mut inputs = self.inputs.lock();
        if !inputs.sections.contains(&setting.section()) {
            inputs.sections.push(setting.section());
            self.store(&inputs, &[Setting::SemaphoreEnabled, Setting::ThreadPoolEnabled]);
        }
    }

    pub(crate) fn in_force(&self, setting: Setting) -> InForce {
        let inputs = self.inputs.lock();
        inputs.resolve(setting, inputs.layer_args.get(&setting))
    }

    /// What will be in force once these levels are set.
    pub(super) fn in_force_under(&self, levels: Levels, setting: Setting) -> InForce {
        let inputs = Inputs { levels, ..self.inputs.lock().clone() };
        inputs.resolve(setting, inputs.layer_args.get(&setting))
    }

    /// The settings of every layer in use.
    pub(crate) fn mounted(&self) -> Vec<InForce> {
        let inputs = self.inputs.lock();
        let mounted = Setting::ALL.iter().filter(|setting| {
            let name = setting.name();
            inputs.sections.iter().any(|section| name.strip_prefix(section).is_some_and(|rest| rest.starts_with('.')))
        });
        mounted.map(|&setting| inputs.resolve(setting, inputs.layer_args.get(&setting))).collect()
    }

    /// Records a layer's name, so that settings for that layer are not reported as having no effect.
    pub(crate) fn mount_name(&self, name: &str) {
        self.inputs.lock().layer_names.insert(name.into());
    }

    pub(crate) fn layer_names(&self) -> Vec<Arc<str>> {
        self.inputs.lock().layer_names.iter().cloned().collect()
    }

    pub(crate) fn group(&self) -> Option<Arc<str>> {
        self.inputs.lock().levels.group_name.clone()
    }

    pub(crate) fn has_layer(&self, section: &str) -> bool {
        self.inputs.lock().sections.contains(&section)
    }

    pub(super) fn has_argument(&self, setting: Setting) -> bool {
        let inputs = self.inputs.lock();
        inputs.layer_args.contains_key(&setting) || inputs.own.contains_key(&setting)
    }

    fn edit(&self, edit: impl FnOnce(&mut Inputs)) {
        let mut inputs = self.inputs.lock();
        edit(&mut inputs);
        self.store(&inputs, Setting::ALL);
    }

    fn store(&self, inputs: &Inputs, settings: &[Setting]) {
        for &setting in settings {
            self.words[setting as usize].store(inputs.word(setting), Relaxed);
        }
    }
}
