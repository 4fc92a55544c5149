//! The log of the calls that one request made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::command::circuit::CallId;
use crate::outcome::{Action, Outcome};

const MAX_RECORDS: usize = 512;

/// One outcome or action, with its call and its command's name. An outcome also has its latency in nanoseconds.
#[derive(Clone, Debug)]
pub(crate) enum LogRecord {
    Outcome(CallId, Arc<str>, Outcome, u64),
    Action(CallId, Arc<str>, Action),
}

impl LogRecord {
    fn call(&self) -> CallId {
        let (Self::Outcome(call, ..) | Self::Action(call, ..)) = self;
        *call
    }
}

/// The log in order of time, which is cheap to append to. Records are grouped by call only when the log is read.
#[derive(Clone, Default)]
pub(crate) struct LogBuffer {
    records: Vec<LogRecord>,
    dropped: u64,
}

impl LogBuffer {
    pub(super) fn push(&mut self, record: LogRecord) {
        if self.records.len() < MAX_RECORDS {
            self.records.push(record);
        } else {
            self.dropped += 1;
        }
    }

    /// Appends the records of `other`, unless its first call is already in this log.
    pub(super) fn append_once(&mut self, other: Self) {
        let first = other.records.first().map(LogRecord::call);
        if self.records.iter().all(|record| Some(record.call()) != first) {
            other.records.into_iter().for_each(|record| self.push(record));
            self.dropped += other.dropped;
        }
    }

    pub(super) fn read(&self) -> RequestLog {
        let (mut calls, mut entries) = (Vec::new(), Vec::new());
        for record in &self.records {
            let (LogRecord::Outcome(call, command, ..) | LogRecord::Action(call, command, _)) = record;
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
                LogRecord::Outcome(_, _, outcome, latency) => {
                    entries[at].outcomes.push(outcome);
                    entries[at].latency += Duration::from_nanos(latency);
                }
                LogRecord::Action(_, _, action) => entries[at].actions.push(action),
            }
        }
        RequestLog { entries, dropped: self.dropped }
    }
}

/// The calls that one request made, in the order of their first events. See
/// [`RequestContext::log`](super::RequestContext::log).
///
/// The log keeps the first 512 outcomes and actions. It prints on one line, where calls with the same command,
/// outcomes and actions are merged and their times added:
/// `users[success] 36ms x3, pricing[timeout, fallback_success] 200ms`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestLog {
    /// One entry for each call.
    pub entries: Vec<LogEntry>,
    /// How many outcomes and actions were left out because the log was full.
    pub dropped: u64,
}

/// One call in a [`RequestLog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogEntry {
    /// The command's name.
    pub command: Arc<str>,
    /// How the call ended, with one outcome for each attempt. A streamed response is logged when its head arrives.
    pub outcomes: Vec<Outcome>,
    /// What layers did for the call, such as a retry or a fallback.
    pub actions: Vec<Action>,
    /// The total time of the call's attempts, which does not include a fallback's time.
    pub latency: Duration,
}

impl LogEntry {
    fn has_same_events(&self, other: &Self) -> bool {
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
            match alike.iter_mut().find(|(sum, _)| sum.has_same_events(entry)) {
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
