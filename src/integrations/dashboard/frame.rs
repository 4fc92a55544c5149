//! Builds the frames that are sent to the page. Every frame has the figures, but settings and the timeline are sent
//! only when they have changed.
//!
//! Times are in milliseconds.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::recent_changes::RecentChanges;
use super::rows::{self, SettingRow, SettingRows};
use super::subscribers::push_event;
use super::unix_millis;
use crate::command::registry::Registry;
use crate::metrics::{Advice, CircuitState, CommandSnapshot, Counts, Latency, PoolSnapshot};
use crate::settings::{InForce, Value};

/// Encodes the frames for one page, and remembers what that page has been sent.
pub(super) struct FrameEncoder {
    title: Option<Arc<str>>,
    period: Duration,
    sent_settings: HashMap<Arc<str>, Vec<InForce>>,
    sent_sequence: Option<u64>,
}

#[derive(Serialize)]
struct Frame<'a> {
    title: Option<&'a str>,
    /// When the registry was created. The page detects a restart by a change of this value.
    started: u64,
    at: u64,
    period: f64,
    commands: Vec<CommandRow<'a>>,
    pools: Vec<Json>,
    settings: Vec<SettingRow>,
    changes: Option<Vec<Json>>,
    refusals: Vec<Json>,
    no_effect: Json,
}

/// One command in a frame. A frame can have thousands, so this is a struct and not a `Json`, and fields that are
/// usually empty are skipped.
#[derive(Serialize)]
struct CommandRow<'a> {
    name: &'a str,
    group: Option<&'a str>,
    pool: Option<&'a str>,
    circuit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    circuit_without_effect: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opened: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_error: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_probe_in: Option<f64>,
    window: f64,
    judged: u64,
    errors: u64,
    slow: u64,
    in_flight: u64,
    peak: u64,
    permits: u64,
    waiting: u64,
    poll_wait: Option<f64>,
    limit: Option<u64>,
    outcomes: BTreeMap<&'static str, u64>,
    lifetime: BTreeMap<&'static str, u64>,
    actions: BTreeMap<&'static str, u64>,
    callers: BTreeMap<&'static str, u64>,
    /// The longest wait of a caller who gave up, if that is longer than the p99 of the answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept_waiting: Option<f64>,
    latency: [Option<f64>; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<(f64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timed_out_after: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    advice: Vec<Json>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_recovered: bool,
    edited: Vec<&'static str>,
    /// Indices into the frame's `settings`, or `None` if the page has these settings already.
    settings: Option<Vec<usize>>,
}

impl FrameEncoder {
    pub(super) fn new(title: Option<Arc<str>>, period: Duration) -> Self {
        Self { title, period, sent_settings: HashMap::new(), sent_sequence: None }
    }

    pub(super) fn next(&mut self, registry: &Registry) -> Vec<u8> {
        let (now, snapshot, timeline) = (SystemTime::now(), registry.snapshot(), registry.timeline_copy());
        let (recent, mut settings) = (RecentChanges::new(&timeline, now), SettingRows::default());

        let mut sent = std::mem::take(&mut self.sent_settings);
        let commands = snapshot.commands.iter().map(|snapshot| {
            let known = sent.remove(&snapshot.name).filter(|known| *known == snapshot.settings);
            let command = command(snapshot, &recent, known.is_none().then(|| settings.positions(&snapshot.settings)));
            self.sent_settings.insert(snapshot.name.clone(), known.unwrap_or_else(|| snapshot.settings.clone()));
            command
        });
        let commands = commands.collect();
        let has_changed = self.sent_sequence.replace(timeline.sequence) != Some(timeline.sequence);

        let report = registry.settings_report();
        let frame = Frame {
            title: self.title.as_deref(),
            started: unix_millis(timeline.started),
            at: unix_millis(now),
            period: millis(self.period),
            commands,
            pools: snapshot.pools.iter().map(|each| pool(each, &settings.positions(&each.settings))).collect(),
            settings: settings.rows,
            changes: has_changed.then(|| rows::changes(&timeline)),
            refusals: rows::refusals(&report),
            no_effect: rows::no_effect(&report),
        };
        let mut event = Vec::new();
        push_event(&mut event, &frame);
        event
    }
}

fn command<'a>(
    command: &'a CommandSnapshot,
    recent: &RecentChanges<'_>,
    settings: Option<Vec<usize>>,
) -> CommandRow<'a> {
    let outcomes = |counts: &Counts| counts.outcomes().map(|(outcome, count)| (outcome.name(), count)).collect();
    let usual = command.answer_latency.percentile(99.0).unwrap_or_default();
    CommandRow {
        name: &command.name,
        group: command.group.as_deref(),
        pool: command.thread_pool(),
        circuit: command.circuit.name(),
        circuit_without_effect: command.circuit_without_effect.map(CircuitState::name),
        opened: command.opening.as_ref().map(|opening| opening.rule.to_string()),
        latest_error: command.latest_error.as_ref().map(|error| {
            json!({ "text": &*error.text, "at": unix_millis(error.at), "caused_by": error.caused_by.as_deref() })
        }),
        next_probe_in: command.next_probe_in.map(millis),
        window: millis(command.window),
        judged: command.health.calls,
        errors: command.health.errors,
        slow: command.health.slow,
        in_flight: command.in_flight,
        peak: command.peak_in_flight,
        permits: command.permits,
        waiting: command.waiting,
        poll_wait: command.poll_wait.map(millis),
        limit: command.limit,
        outcomes: outcomes(&command.rolling),
        lifetime: outcomes(&command.lifetime),
        actions: command.rolling.actions().map(|(action, count)| (action.name(), count)).collect(),
        callers: command.callers.iter().map(|(received, count)| (received.name(), count)).collect(),
        kept_waiting: command.gave_up_after.filter(|waited| *waited > usual).map(millis),
        latency: percentiles(&command.latency),
        batch: command.batch_sizes.mean().zip(command.batch_sizes.percentile(100.0)),
        timed_out_after: command.timed_out_after.as_ref().map(|fired| {
            let [shortest, longest] = [fired.start(), fired.end()].map(|length| Value::Duration(*length));
            if shortest == longest { shortest.to_string() } else { format!("{shortest} to {longest}") }
        }),
        advice: command.advice.iter().map(advice).collect(),
        has_recovered: recent.has_recovered(command),
        edited: recent.changed_settings(command),
        settings,
    }
}

/// Encodes advice. `suggests` is null for a warning.
fn advice(advice: &Advice) -> Json {
    let suggests = match advice {
        Advice::Timeout { suggested, .. } => Some(format!("timeout {suggested:?}")),
        Advice::Limit { suggested, .. } => Some(format!("limit {suggested}")),
        Advice::CallersLeaveFirst { .. } | Advice::EnclosingIsShorter { .. } => None,
    };
    json!({ "suggests": suggests, "text": advice.to_string() })
}

fn pool(pool: &PoolSnapshot, settings: &[usize]) -> Json {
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
        "settings": settings,
    })
}

fn percentiles(latency: &Latency) -> [Option<f64>; 3] {
    [50.0, 90.0, 99.0].map(|percent| latency.percentile(percent).map(millis))
}

fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}
