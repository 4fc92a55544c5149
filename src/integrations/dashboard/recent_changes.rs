//! Finds recent changes of settings and circuits. After such a change, some calls in a command's window ran under
//! conditions that no longer hold.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::metrics::{ChangeKind, CircuitState, CommandSnapshot, Timeline};
use crate::settings::{Scope, SettingChange};

/// The timeline's changes, each with how long ago it was.
pub(super) struct RecentChanges<'a> {
    settings: Vec<(Duration, &'a SettingChange)>,
    /// How long ago each circuit last closed.
    closings: HashMap<&'a str, Duration>,
}

impl<'a> RecentChanges<'a> {
    pub(super) fn new(timeline: &'a Timeline, now: SystemTime) -> Self {
        let mut recent = Self { settings: Vec::new(), closings: HashMap::new() };
        for entry in timeline.entries() {
            let age = now.duration_since(entry.change.at).unwrap_or_default();
            match &entry.change.kind {
                ChangeKind::Setting(edit) => recent.settings.push((age, edit)),
                ChangeKind::Circuit { command, from, to: CircuitState::Closed, .. } if from.is_open() => {
                    recent.closings.insert(command, age);
                }
                _ => {}
            }
        }
        recent
    }

    /// Returns whether the command's window still holds calls from an outage that has ended.
    pub(super) fn has_recovered(&self, command: &CommandSnapshot) -> bool {
        self.closings.get(&*command.name).is_some_and(|age| *age < command.window)
    }

    fn affecting(&self, command: &CommandSnapshot) -> impl Iterator<Item = &(Duration, &'a SettingChange)> {
        self.settings.iter().filter(|(_, edit)| match &edit.scope {
            Scope::Defaults => true,
            Scope::Group(name) => command.group.as_ref() == Some(name),
            Scope::Command(name) => command.name == *name,
            Scope::Pool(_) => false,
        })
    }

    /// Returns the names of the settings that changed within the command's window.
    pub(super) fn changed_settings(&self, command: &CommandSnapshot) -> Vec<&'static str> {
        self.affecting(command).filter(|(age, _)| *age < command.window).map(|(_, edit)| edit.setting.name()).collect()
    }
}
