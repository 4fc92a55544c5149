//! The commands that one request ran.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::command::circuit::CallId;
use crate::outcome::{Action, Outcome};

const MAX_RECORDS: usize = 512;

#[derive(Clone, Debug)]
pub(crate) enum Logged {
    Outcome(CallId, Arc<str>, Outcome, u64),
    Action(CallId, Arc<str>, Action),
}

impl Logged {
    fn call(&self) -> CallId {
        let (Self::Outcome(call, ..) | Self::Action(call, ..)) = self;
        *call
    }
}

/// The log as it is written: in order of time, which is cheap, and grouped only when read.
#[derive(Clone, Default)]
pub(crate) struct Records {
    records: Vec<Logged>,
    dropped: u64,
}

impl Records {
    pub(super) fn push(&mut self, record: Logged) {
        if self.records.len() < MAX_RECORDS {
            self.records.push(record);
        } else {
            self.dropped += 1;
        }
    }

    pub(super) fn append_once(&mut self, other: Self) {
        let first = other.records.first().map(Logged::call);
        if self.records.iter().all(|record| Some(record.call()) != first) {
            other.records.into_iter().for_each(|record| self.push(record));
            self.dropped += other.dropped;
        }
    }

    pub(super) fn read(&self) -> RequestLog {
        let (mut calls, mut entries) = (Vec::new(), Vec::new());
        for record in &self.records {
            let (Logged::Outcome(call, command, ..) | Logged::Action(call, command, _)) = record;
            let at = calls.iter().rposition(|known| known == call).unwrap_or_else(|| {
                calls.push(*call);
                entries.push(LogEntry {
                    command: command.clone(),
                    outcomes: Vec::new(),
                    actions: Vec::new(),
                    latency: Duration::ZERO,
                });
                calls.len() - 1
            });
            match *record {
                Logged::Outcome(_, _, outcome, latency) => {
                    entries[at].outcomes.push(outcome);
                    entries[at].latency += Duration::from_nanos(latency);
                }
                Logged::Action(_, _, action) => entries[at].actions.push(action),
            }
        }
        RequestLog { entries, dropped: self.dropped }
    }
}

/// The calls that one request made, in the order of their first events. See
/// [`RequestContext::log`](super::RequestContext::log).
///
/// It keeps the first 512 outcomes and actions. It prints on one line, where calls that went alike are
/// counted and their times added: `users[success] 36ms x3, pricing[timeout, fallback_success] 200ms`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestLog {
    /// One entry for each call.
    pub entries: Vec<LogEntry>,
    /// Outcomes and actions that there was no room for.
    pub dropped: u64,
}

/// One call in a [`RequestLog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogEntry {
    /// The command's name.
    pub command: Arc<str>,
    /// How it ended, with one outcome for each attempt. A streamed response is entered at its head.
    pub outcomes: Vec<Outcome>,
    /// What layers did about it.
    pub actions: Vec<Action>,
    /// How long its attempts took together. A fallback's time is not part of it.
    pub latency: Duration,
}

impl LogEntry {
    fn went_like(&self, other: &Self) -> bool {
        self.command == other.command && self.outcomes == other.outcomes && self.actions == other.actions
    }
}

impl fmt::Display for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcomes = self.outcomes.iter().map(|outcome| outcome.name());
        let events: Vec<_> = outcomes.chain(self.actions.iter().map(|action| action.name())).collect();
        write!(f, "{}[{}] {}ms", self.command.escape_debug(), events.join(", "), self.latency.as_millis())
    }
}

impl fmt::Display for RequestLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut alike: Vec<(LogEntry, usize)> = Vec::new();
        for entry in &self.entries {
            match alike.iter_mut().find(|(sum, _)| sum.went_like(entry)) {
                Some((sum, calls)) => (sum.latency, *calls) = (sum.latency + entry.latency, *calls + 1),
                None => alike.push((entry.clone(), 1)),
            }
        }
        let entries =
            alike.iter().map(|(sum, calls)| if *calls > 1 { format!("{sum} x{calls}") } else { sum.to_string() });
        let dropped = (self.dropped > 0).then(|| format!("and {} more events", self.dropped));
        f.write_str(&entries.chain(dropped).collect::<Vec<_>>().join(", "))
    }
}
