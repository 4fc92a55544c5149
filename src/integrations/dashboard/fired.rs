//! Which value of a setting the calls in a command's window met. It need not be the one in force now.

use std::time::{Duration, SystemTime};

use crate::metrics::{ChangeKind, CommandSnapshot, Timeline};
use crate::outcome::Outcome;
use crate::settings::{Scope, Setting, SettingChange, Value};

/// The timeline's changes of settings, each with how long ago it was.
pub(super) struct Edits<'a>(Vec<(Duration, &'a SettingChange)>);

impl<'a> Edits<'a> {
    pub(super) fn new(timeline: &'a Timeline, now: SystemTime) -> Self {
        let edits = timeline.entries().into_iter().filter_map(|entry| match &entry.change.kind {
            ChangeKind::Setting(edit) => Some((now.duration_since(entry.change.at).unwrap_or_default(), edit)),
            _ => None,
        });
        Self(edits.collect())
    }

    fn of(&self, command: &CommandSnapshot) -> impl Iterator<Item = &(Duration, &'a SettingChange)> {
        self.0.iter().filter(|(_, edit)| match &edit.scope {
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

    /// After how long the window's timeouts fired: the longest timeout lately in force that enough calls lasted.
    ///
    /// There is none if something else cut them, such as a caller's deadline or a timeout for each request.
    pub(super) fn timeout(&self, command: &CommandSnapshot) -> Option<String> {
        let timeouts = Some(command.rolling[Outcome::Timeout]).filter(|&count| count > 0)?;
        let edited = self.of(command).filter(|(_, edit)| edit.setting == Setting::TimeoutDuration);
        let edited = edited.flat_map(|(age, edit)| edit.old.iter().chain(&edit.new).map(|value| (*age, value)));
        let mut lengths: Vec<_> = edited
            .chain([(Duration::ZERO, command.setting(Setting::TimeoutDuration)?)])
            .filter_map(|(age, value)| match *value {
                // A running call keeps its timeout.
                Value::Duration(length) if age.saturating_sub(length) < command.window => Some(length),
                _ => None,
            })
            .collect();
        lengths.sort_unstable();

        // Latencies are known to 2%, and timers fire late on a busy machine.
        let lasted = |length: Duration| {
            let longer = command.latency.iter().filter(|(latency, _)| *latency >= length.saturating_sub(length / 32));
            longer.map(|(_, count)| count).sum::<u64>()
        };
        let late = |length: Duration| length.saturating_add(length / 2 + Duration::from_millis(100));
        let accounting_for = |timeouts: u64| {
            // After a change, some of them can have fired at another value.
            let on_time = if lengths.len() > 1 { 1 } else { timeouts };
            let fits = |length| lasted(length) >= timeouts && lasted(length) - lasted(late(length)) >= on_time;
            lengths.iter().copied().rfind(|&length| fits(length))
        };
        // Latencies leave the window before their counts do.
        let timed = command.rolling.outcomes().filter(|(outcome, _)| outcome.has_latency()).map(|(_, count)| count);
        let gone = timed.sum::<u64>().saturating_sub(command.latency.count());
        let fired = accounting_for(timeouts).or_else(|| accounting_for(timeouts.saturating_sub(gone).max(1)))?;
        let next = lengths.into_iter().find(|&length| length > fired).unwrap_or_else(|| late(fired));
        Some(format!("{}{}", Value::Duration(fired), if lasted(next) > 0 { " or more" } else { "" }))
    }
}
