//! Merges all sources into one level of values for each scope. A later source wins over an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::builds::Builds;
use super::{Ignored, InForce, Reason, Refusal, Scope, Setting, Settings, SettingsError, Value};

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) value: Value,
    pub(super) source: Arc<str>,
    position: usize,
}

type Level = BTreeMap<Setting, Entry>;

/// The levels that apply to one command or pool.
#[derive(Clone, Debug, Default)]
pub(crate) struct Levels {
    pub(super) own: Option<Arc<Level>>,
    pub(super) group: Option<Arc<Level>>,
    pub(super) defaults: Option<Arc<Level>>,
    pub(super) group_name: Option<Arc<str>>,
}

/// One value that an update added, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SettingChange {
    /// The source that was updated.
    pub source: Arc<str>,
    /// What the value applies to.
    pub scope: Scope,
    /// The setting.
    pub setting: Setting,
    /// The value that the merged sources gave before the update, if any.
    pub old: Option<Value>,
    /// The value that they give now. With `None`, the next level of precedence applies again.
    pub new: Option<Value>,
    /// What is in force in place of whichever of `old` and `new` is `None`, such as the argument in code. This is known
    /// only if the scope is a command or pool that exists.
    pub inherited: Option<InForce>,
    /// If the new value had no effect when it arrived, the reason. This is always `None` until a command or pool
    /// exists.
    pub no_effect: Option<Reason>,
}

impl SettingChange {
    /// The old and the new value as an operator reads them, such as `500ms (code)` and `2s`.
    pub(crate) fn describe_values(&self) -> [Option<String>; 2] {
        let inherited = || self.inherited.as_ref().map(|next| format!("{} ({})", next.value, next.origin));
        [&self.old, &self.new].map(|value| value.as_ref().map(Value::to_string).or_else(inherited))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SourceState {
    name: Arc<str>,
    settings: Arc<Settings>,
    /// Whether the source spells names as environment variables do.
    pub(crate) has_variable_names: bool,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) ignored: Arc<[Ignored]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    sources: Vec<SourceState>,
    merged: BTreeMap<Scope, Arc<Level>>,
    pub(crate) builds: Builds,
}

impl Stack {
    /// The position of the named source, which is added on top if it is new.
    pub(crate) fn position(&mut self, name: &Arc<str>) -> usize {
        self.sources.iter().position(|source| source.name == *name).unwrap_or_else(|| {
            self.sources.push(SourceState { name: name.clone(), ..SourceState::default() });
            self.sources.len() - 1
        })
    }

    pub(crate) fn settings(&self, position: usize) -> &Settings {
        &self.sources[position].settings
    }

    pub(crate) fn source_mut(&mut self, position: usize) -> &mut SourceState {
        &mut self.sources[position]
    }

    /// Replaces the settings of one source. If the new settings contradict each other, nothing changes.
    pub(crate) fn replace(&mut self, position: usize, settings: Settings) -> Result<Vec<SettingChange>, SettingsError> {
        settings.check()?;
        let mut sources = self.sources.clone();
        sources[position].settings = Arc::new(settings);
        sources[position].refusal = None;
        let next = Self::merge(sources);
        let changes = self.changes(&next, &next.sources[position].name);
        (self.sources, self.merged) = (next.sources, next.merged);
        Ok(changes)
    }

    pub(crate) fn levels(&self, own: &Scope, group: Option<&Arc<str>>) -> Levels {
        Levels {
            own: self.level(own),
            group: group.and_then(|name| self.level(&Scope::Group(name.clone()))),
            defaults: self.merged.get(&Scope::Defaults).cloned(),
            group_name: group.cloned(),
        }
    }

    /// The levels of a layer that has a name, which settings address as `command:layer` or `group:layer`.
    pub(crate) fn layer_levels(&self, command: &str, group: Option<&str>, layer: &str) -> Levels {
        let name = |owner: &str| Arc::from(format!("{owner}:{layer}"));
        self.levels(&Scope::Command(name(command)), group.map(name).as_ref())
    }

    /// Every value that no later source replaces.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Scope, Setting, &Entry)> {
        self.merged.iter().flat_map(|(scope, level)| level.iter().map(move |(&setting, entry)| (scope, setting, entry)))
    }

    pub(super) fn is_variable(&self, entry: &Entry) -> bool {
        self.sources[entry.position].has_variable_names
    }

    pub(super) fn refusals(&self) -> Vec<Refusal> {
        self.sources.iter().filter_map(|source| source.refusal.clone()).collect()
    }

    pub(super) fn ignored(&self) -> Vec<(Arc<str>, Ignored)> {
        let named =
            |source: &SourceState| source.ignored.iter().map(|key| (source.name.clone(), key.clone())).collect();
        self.sources.iter().flat_map::<Vec<_>, _>(named).collect()
    }

    /// The values for this scope, whether its name is spelt exactly or as in an environment variable.
    fn level(&self, scope: &Scope) -> Option<Arc<Level>> {
        let mut level = self.merged.get(scope).cloned();
        let variables = self.merged.get(&scope.in_variable_form()).into_iter().flat_map(|level| level.iter());
        for (&setting, entry) in variables.filter(|(_, entry)| self.is_variable(entry)) {
            let level = Arc::make_mut(level.get_or_insert_default());
            if level.get(&setting).is_none_or(|other| other.position < entry.position) {
                level.insert(setting, entry.clone());
            }
        }
        level
    }

    fn merge(sources: Vec<SourceState>) -> Self {
        let mut merged = BTreeMap::<Scope, Arc<Level>>::new();
        for (position, source) in sources.iter().enumerate() {
            for (scope, setting, value) in source.settings.iter() {
                let entry = Entry { value: value.clone(), source: source.name.clone(), position };
                Arc::make_mut(merged.entry(scope.clone()).or_default()).insert(setting, entry);
            }
        }
        Self { sources, merged, ..Self::default() }
    }

    fn value(&self, scope: &Scope, setting: Setting) -> Option<&Value> {
        Some(&self.merged.get(scope)?.get(&setting)?.value)
    }

    fn changes(&self, next: &Self, source: &Arc<str>) -> Vec<SettingChange> {
        let keys: BTreeSet<_> =
            self.entries().chain(next.entries()).map(|(scope, setting, _)| (scope, setting)).collect();
        keys.into_iter()
            .map(|(scope, setting)| SettingChange {
                source: source.clone(),
                scope: scope.clone(),
                setting,
                old: self.value(scope, setting).cloned(),
                new: next.value(scope, setting).cloned(),
                inherited: None,
                no_effect: None,
            })
            .filter(|change| change.old != change.new)
            .collect()
    }
}
