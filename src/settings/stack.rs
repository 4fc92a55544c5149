//! Sources stacked later over earlier, merged into one level of values per scope.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Scope, Setting, Settings, SettingsError, Value};

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) value: Value,
    pub(super) source: Arc<str>,
}

type Level = BTreeMap<Setting, Entry>;

/// The levels that bear on one command or pool.
#[derive(Clone, Debug, Default)]
pub(crate) struct Levels {
    pub(super) own: Option<Arc<Level>>,
    pub(super) group: Option<Arc<Level>>,
    pub(super) defaults: Option<Arc<Level>>,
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
    /// What the sources together said of it before, if anything.
    pub old: Option<Value>,
    /// What they say now. With `None`, the next level of precedence applies again.
    pub new: Option<Value>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    sources: Vec<(Arc<str>, Arc<Settings>)>,
    merged: BTreeMap<Scope, Arc<Level>>,
}

impl Stack {
    /// The position of the named source, which is added on top if it is new.
    pub(crate) fn position(&mut self, name: &Arc<str>) -> usize {
        self.sources.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.sources.push((name.clone(), Arc::default()));
            self.sources.len() - 1
        })
    }

    pub(crate) fn settings(&self, position: usize) -> &Settings {
        &self.sources[position].1
    }

    /// Replaces all that one source says, or nothing if it contradicts itself.
    pub(crate) fn replace(&mut self, position: usize, settings: Settings) -> Result<Vec<SettingChange>, SettingsError> {
        settings.check()?;
        let mut sources = self.sources.clone();
        sources[position].1 = Arc::new(settings);
        let next = Self::merge(sources);
        let changes = self.changes(&next, &next.sources[position].0);
        *self = next;
        Ok(changes)
    }

    pub(crate) fn levels(&self, own: &Scope, group: Option<&Arc<str>>) -> Levels {
        Levels {
            own: self.merged.get(own).cloned(),
            group: group.and_then(|name| self.merged.get(&Scope::Group(name.clone())).cloned()),
            defaults: self.merged.get(&Scope::Defaults).cloned(),
        }
    }

    fn merge(sources: Vec<(Arc<str>, Arc<Settings>)>) -> Self {
        let mut merged = BTreeMap::<Scope, Arc<Level>>::new();
        for (source, settings) in &sources {
            for (scope, setting, value) in settings.iter() {
                let entry = Entry { value: value.clone(), source: source.clone() };
                Arc::make_mut(merged.entry(scope.clone()).or_default()).insert(setting, entry);
            }
        }
        Self { sources, merged }
    }

    fn value(&self, scope: &Scope, setting: Setting) -> Option<&Value> {
        Some(&self.merged.get(scope)?.get(&setting)?.value)
    }

    fn changes(&self, next: &Self, source: &Arc<str>) -> Vec<SettingChange> {
        let levels = self.merged.iter().chain(&next.merged);
        let keys: BTreeSet<_> =
            levels.flat_map(|(scope, level)| level.keys().map(move |&setting| (scope, setting))).collect();
        keys.into_iter()
            .map(|(scope, setting)| SettingChange {
                source: source.clone(),
                scope: scope.clone(),
                setting,
                old: self.value(scope, setting).cloned(),
                new: next.value(scope, setting).cloned(),
            })
            .filter(|change| change.old != change.new)
            .collect()
    }
}
