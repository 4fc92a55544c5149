//! Finds the values that have no effect on the commands and pools that exist.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use super::{InForce, NoEffect, Reason, Scope, Setting, SettingChange, SettingsReport, Stack, Tuning, Value, names};

/// A command or a pool.
pub(crate) struct Target<'a> {
    scope: Scope,
    tuning: &'a Tuning,
}

impl<'a> Target<'a> {
    pub(crate) fn new(scope: Scope, tuning: &'a Tuning) -> Self {
        Self { scope, tuning }
    }

    /// What applies before a change that adds an override, or after one that removes it. `next` is the updated stack.
    fn inherited(&self, change: &SettingChange, next: &Stack) -> Option<InForce> {
        let levels = || next.levels(&self.scope, self.tuning.group().as_ref());
        match (&change.old, &change.new) {
            (None, _) => Some(self.tuning.in_force(change.setting)),
            (_, None) => Some(self.tuning.in_force_under(levels(), change.setting)),
            _ => None,
        }
    }

    fn scopes(&self) -> impl Iterator<Item = Scope> {
        let owners = [Some(self.scope.clone()), self.tuning.group().map(Scope::Group)];
        let mut scopes = vec![Scope::Defaults];
        for layer in self.tuning.layer_names() {
            scopes.extend(owners.iter().flatten().map(|owner| owner.renamed(|name| format!("{name}:{layer}"))));
        }
        scopes.into_iter().chain(owners.into_iter().flatten())
    }
}

type Members<'a> = BTreeMap<Scope, Vec<&'a Target<'a>>>;

/// What the last review found.
#[derive(Default)]
pub(crate) struct Review {
    logged: HashMap<(Scope, Setting), (Value, mem::Discriminant<Reason>)>,
    /// The scopes that exist. Searching them for similar names is slow, so `nearest` is reused until they change.
    known: Vec<Scope>,
    nearest: HashMap<Scope, Option<Arc<str>>>,
}

impl Review {
    /// Adds to each change the inherited value, and the reason if it has no effect. Call it before retuning the targets.
    pub(crate) fn explain_changes(&mut self, stack: &Stack, targets: &[Target<'_>], changes: &mut [SettingChange]) {
        // Settings are usually loaded before any command exists, when all of them would seem to have no effect.
        if targets.is_empty() || changes.is_empty() {
            return;
        }
        let found = self.find(stack, targets);
        let by_scope: HashMap<_, _> = targets.iter().map(|target| (&target.scope, target)).collect();
        for change in changes {
            change.inherited = by_scope.get(&change.scope).and_then(|target| target.inherited(change, stack));
            let key = (change.scope.clone(), change.setting);
            self.logged.remove(&key);
            if let Ok(at) = found.binary_search_by_key(&(&key.0, key.1), |value| (&value.scope, value.setting)) {
                self.mark_logged(&found[at]);
                change.no_effect = Some(found[at].reason.clone());
            }
        }
    }

    /// Returns the report, and the entries of it that the caller must log.
    pub(crate) fn report(&mut self, stack: &Stack, targets: &[Target<'_>]) -> (SettingsReport, Vec<NoEffect>) {
        let no_effect = self.find(stack, targets);
        let unlogged =
            no_effect.iter().filter(|value| !targets.is_empty() && self.mark_logged(value)).cloned().collect();
        (SettingsReport { refused: stack.refusals(), no_effect, ignored: stack.ignored() }, unlogged)
    }

    /// Marks a finding as logged. Returns `false` if it was logged before, with the same value and kind of reason.
    fn mark_logged(&mut self, found: &NoEffect) -> bool {
        let line = (found.value.clone(), mem::discriminant(&found.reason));
        self.logged.insert((found.scope.clone(), found.setting), line.clone()) != Some(line)
    }

    fn find(&mut self, stack: &Stack, targets: &[Target<'_>]) -> Vec<NoEffect> {
        if stack.entries().next().is_none() {
            return Vec::new();
        }
        let exact = members(targets, |scope| scope);
        let has_variables = stack.entries().any(|(_, _, entry)| stack.is_variable(entry));
        let variable = members(if has_variables { targets } else { &[] }, |scope| scope.in_variable_form());
        let mut cached = mem::take(&mut self.nearest);
        if !self.known.iter().eq(exact.keys()) {
            self.known = exact.keys().cloned().collect();
            cached.clear();
        }

        let found = stack.entries().filter_map(|(scope, setting, entry)| {
            let members = if stack.is_variable(entry) { &variable } else { &exact };
            let reason = match (members.get(scope), scope.name()) {
                (None, Some(name)) => {
                    let alike = self.known.iter().filter(|known| mem::discriminant(*known) == mem::discriminant(scope));
                    let nearest = self.nearest.entry(scope.clone()).or_insert_with(|| {
                        cached.remove(scope).unwrap_or_else(|| names::nearest(name, alike.filter_map(Scope::name)))
                    });
                    Reason::NoSuchName { nearest: nearest.clone() }
                }
                (members, _) => reason(scope, setting, members.map_or(&[], Vec::as_slice))?,
            };
            Some(NoEffect {
                source: entry.source.clone(),
                scope: scope.clone(),
                setting,
                value: entry.value.clone(),
                reason,
            })
        });
        found.collect()
    }
}

fn members<'a>(targets: &'a [Target<'a>], form: fn(Scope) -> Scope) -> Members<'a> {
    let mut members = Members::new();
    for target in targets {
        target.scopes().for_each(|scope| members.entry(form(scope)).or_default().push(target));
    }
    members
}

fn reason(scope: &Scope, setting: Setting, members: &[&Target<'_>]) -> Option<Reason> {
    let mut members = members.to_vec();
    for layer in setting.layers() {
        members.retain(|target| target.tuning.has_layer(layer));
        if members.is_empty() {
            return Some(Reason::NoSuchLayer { layer });
        }
    }
    let in_code = members.iter().filter(|target| *scope == Scope::Defaults && target.tuning.has_argument(setting));
    let names: Vec<_> = in_code.filter_map(|target| target.scope.name().cloned()).collect();
    (!names.is_empty()).then(|| Reason::CodeWins { others: members.len() - names.len(), names })
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use crate::command::registry::Registry;
    use crate::settings::{Scope, Setting};

    #[test]
    fn layer_with_a_name_of_its_own_is_a_known_scope() {
        let registry = Registry::new();
        let api = registry.command("api").group("paid").mount(Setting::RateLimitEnabled);
        api.state.tuning.mount_name("hourly");
        for scope in [Scope::command("api:hourly"), Scope::group("paid:hourly"), Scope::command("api:horly")] {
            registry.source("file").set(scope, Setting::RateLimitCalls, 5).unwrap();
        }
        let reasons: Vec<_> =
            registry.settings_report().no_effect.iter().map(|value| value.reason.to_string()).collect();
        assert_eq!(reasons, [r#"nothing has this name yet; did you mean "api:hourly"?"#]);
    }
}
