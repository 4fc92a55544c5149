//! What the page is sent: figures in every frame, and settings and changes only when they are new to it.
//!
//! Times are in milliseconds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::subscribers::push_event;
use super::unix_millis;
use crate::command::registry::Registry;
use crate::metrics::{Change, ChangeKind, CommandSnapshot, Counts, Latency, PoolSnapshot, Snapshot};
use crate::settings::{InForce, Origin, Scope, SettingChange, Value};

/// One page's subscription.
pub(super) struct Feed {
    registry: Registry,
    title: Option<Arc<str>>,
    period: Duration,
    sent_settings: HashMap<Arc<str>, Vec<InForce>>,
    sent_sequence: u64,
}

#[derive(Serialize)]
struct Frame<'a> {
    title: Option<&'a str>,
    at: u64,
    period: f64,
    commands: Vec<Command<'a>>,
    pools: Vec<Json>,
    changes: Vec<Json>,
}

/// Not a `Json`, since there can be thousands in a frame.
#[derive(Serialize)]
struct Command<'a> {
    name: &'a str,
    group: Option<&'a str>,
    pool: Option<&'a str>,
    circuit: &'static str,
    next_probe_in: Option<f64>,
    window: f64,
    judged: u64,
    errors: u64,
    slow: u64,
    in_flight: u64,
    permits: u64,
    waiting: u64,
    limit: Option<u64>,
    outcomes: BTreeMap<&'static str, u64>,
    lifetime: BTreeMap<&'static str, u64>,
    actions: BTreeMap<&'static str, u64>,
    latency: [Option<f64>; 3],
    batch: Option<(f64, u64)>,
    settings: Option<Vec<Json>>,
}

impl Feed {
    pub(super) fn new(registry: Registry, title: Option<Arc<str>>, period: Duration) -> Self {
        Self { registry, title, period, sent_settings: HashMap::new(), sent_sequence: 0 }
    }

    pub(super) fn next(&mut self, snapshot: &Snapshot) -> Vec<u8> {
        let mut sent = std::mem::take(&mut self.sent_settings);
        let commands = snapshot.commands.iter().map(|snapshot| {
            let known = sent.remove(&snapshot.name).filter(|known| *known == snapshot.settings);
            let command = command(snapshot, known.is_none());
            self.sent_settings.insert(snapshot.name.clone(), known.unwrap_or_else(|| snapshot.settings.clone()));
            command
        });
        let commands = commands.collect();

        let mut changes = self.registry.timeline();
        changes.retain(|change| change.sequence > self.sent_sequence);
        self.sent_sequence = changes.last().map_or(self.sent_sequence, |change| change.sequence);

        let frame = Frame {
            title: self.title.as_deref(),
            at: unix_millis(SystemTime::now()),
            period: millis(self.period),
            commands,
            pools: snapshot.pools.iter().map(pool).collect(),
            changes: changes.iter().map(|entry| change(entry)).collect(),
        };
        let mut event = Vec::new();
        push_event(&mut event, &frame);
        event
    }
}

fn command(command: &CommandSnapshot, with_settings: bool) -> Command<'_> {
    let outcomes = |counts: &Counts| counts.outcomes().map(|(outcome, count)| (outcome.name(), count)).collect();
    Command {
        name: &command.name,
        group: command.group.as_deref(),
        pool: command.thread_pool(),
        circuit: command.circuit.name(),
        next_probe_in: command.next_probe_in.map(millis),
        window: millis(command.window),
        judged: command.health.calls,
        errors: command.health.errors,
        slow: command.health.slow,
        in_flight: command.in_flight,
        permits: command.permits,
        waiting: command.waiting,
        limit: command.limit,
        outcomes: outcomes(&command.rolling),
        lifetime: outcomes(&command.lifetime),
        actions: command.rolling.actions().map(|(action, count)| (action.name(), count)).collect(),
        latency: percentiles(&command.latency),
        batch: command.batch_sizes.mean().zip(command.batch_sizes.percentile(100.0)),
        settings: with_settings.then(|| command.settings.iter().map(setting).collect()),
    }
}

fn pool(pool: &PoolSnapshot) -> Json {
    json!({
        "name": &*pool.name,
        "window": millis(pool.window),
        "active": pool.active,
        "abandoned": pool.abandoned,
        "max_threads": pool.max_threads,
        "queued": pool.queued,
        "max_queued": pool.max_queued,
        "started": pool.rolling.started,
        "rejected": pool.rolling.rejected,
        "queue_time": percentiles(&pool.queue_time),
        "run_time": percentiles(&pool.run_time),
        "settings": pool.settings.iter().map(setting).collect::<Json>(),
    })
}

fn setting(InForce { setting, value, origin }: &InForce) -> Json {
    json!({
        "name": setting.name(),
        "value": value.to_string(),
        "origin": origin.to_string(),
        "overridden": matches!(origin, Origin::Override(_) | Origin::Group(_)),
    })
}

fn change(change: &Change) -> Json {
    let at = unix_millis(change.at);
    match &change.kind {
        ChangeKind::Circuit { command, from, to } => {
            json!({ "at": at, "kind": "circuit", "subject": &**command, "from": from.name(), "to": to.name() })
        }
        ChangeKind::Setting(SettingChange { source, scope, setting, old, new, .. }) => {
            let subject = match scope {
                Scope::Command(name) => name.to_string(),
                other => other.to_string(),
            };
            let [from, to] = [old, new].map(|value| value.as_ref().map(Value::to_string));
            json!({
                "at": at,
                "kind": "setting",
                "subject": subject,
                "setting": setting.name(),
                "from": from,
                "to": to,
                "source": &**source,
            })
        }
        ChangeKind::SettingsRefused(error) => json!({ "at": at, "kind": "refused", "reason": error.to_string() }),
    }
}

fn percentiles(latency: &Latency) -> [Option<f64>; 3] {
    [50.0, 90.0, 99.0].map(|percent| latency.percentile(percent).map(millis))
}

fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}
