//! What has changed lately, so that the calls in a command's window may have met something other than it has now.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::metrics::{ChangeKind, CircuitState, CommandSnapshot, Timeline};
use crate::settings::{Scope, SettingChange};

/// The timeline's changes, each with how long ago it was.
pub(super) struct Edits<'a> {
    settings: Vec<(Duration, &'a SettingChange)>,
    /// When each circuit last stopped rejecting calls.
    closings: HashMap<&'a str, Duration>,
}

impl<'a> Edits<'a> {
    pub(super) fn new(timeline: &'a Timeline, now: SystemTime) -> Self {
        let mut edits = Self { settings: Vec::new(), closings: HashMap::new() };
        for entry in timeline.entries() {
            let age = now.duration_since(entry.change.at).unwrap_or_default();
            match &entry.change.kind {
                ChangeKind::Setting(edit) => edits.settings.push((age, edit)),
                ChangeKind::Circuit { command, from, to: CircuitState::Closed, .. } if from.is_open() => {
                    edits.closings.insert(command, age);
                }
                _ => {}
            }
        }
        edits
    }

    /// Whether the window still holds calls from an outage that is over.
    pub(super) fn has_recovered(&self, command: &CommandSnapshot) -> bool {
        self.closings.get(&*command.name).is_some_and(|age| *age < command.window)
    }

    fn of(&self, command: &CommandSnapshot) -> impl Iterator<Item = &(Duration, &'a SettingChange)> {
        self.settings.iter().filter(|(_, edit)| match &edit.scope {
            Scope::Defaults => true,
            Scope::Group(name) => command.group.as_ref() == Some(name),
            Scope::Command(name) => command.name == *name,
            Scope::Pool(_) => false,
        })
    }

    /// The settings that were changed within the window.
    pub(super) fn recent(&self, command: &CommandSnapshot) -> Vec<&'static str> {
        self.of(command).filter(|(age, _)| *age < command.window).map(|(_, edit)| edit.setting.name()).collect()
    }
}
