//! Encodes the timeline and the settings for the page.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::unix_millis;
use crate::metrics::{Change, ChangeKind, CircuitState, Timeline};
use crate::settings::{InForce, Origin, Refusal, Scope, SettingChange, SettingsReport};

const NO_EFFECT_SHOWN: usize = 100;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct SettingRow {
    name: &'static str,
    value: String,
    origin: String,
    overridden: bool,
}

/// The distinct settings of one frame. Most commands have the same settings, so each command refers to these rows by
/// index.
#[derive(Default)]
pub(super) struct SettingRows {
    pub(super) rows: Vec<SettingRow>,
    positions: HashMap<SettingRow, usize>,
}

impl SettingRows {
    pub(super) fn positions(&mut self, settings: &[InForce]) -> Vec<usize> {
        let positions = settings.iter().map(|InForce { setting, value, origin, layer }| {
            let overridden = matches!(origin, Origin::Override(_) | Origin::Group(_));
            let origin = layer.as_ref().map_or_else(|| origin.to_string(), |layer| format!("{origin}, for {layer:?}"));
            let row = SettingRow { name: setting.name(), value: value.to_string(), origin, overridden };
            *self.positions.entry(row).or_insert_with_key(|row| {
                self.rows.push(row.clone());
                self.rows.len() - 1
            })
        });
        positions.collect()
    }
}

pub(super) fn changes(timeline: &Timeline) -> Vec<Json> {
    let rows = timeline.entries().into_iter().map(|entry| {
        let mut row = describe(&entry.change);
        if let Some(since) = entry.open_since {
            row["open_since"] = unix_millis(since).into();
        }
        let mut probes = entry.probes.iter();
        if let Some(last) =
            probes.rfind(|probe| matches!(probe.kind, ChangeKind::Circuit { to: CircuitState::Open, .. }))
        {
            row["probes"] = json!({ "failed": entry.failed_probes, "last": unix_millis(last.at) });
        }
        row
    });
    rows.collect()
}

pub(super) fn refusals(report: &SettingsReport) -> Vec<Json> {
    let row = |refusal: &Refusal| json!({ "at": unix_millis(refusal.since), "reason": refusal.error.to_string() });
    report.refused.iter().map(row).collect()
}

/// Encodes the first values and keys that have no effect, and their total number.
pub(super) fn no_effect(report: &SettingsReport) -> Json {
    let values = report.no_effect.iter().map(ToString::to_string);
    let keys = report.ignored.iter().map(|(source, key)| format!("{source}: {key}"));
    let lines: Vec<_> = values.chain(keys).take(NO_EFFECT_SHOWN).collect();
    json!({ "lines": lines, "count": report.no_effect.len() + report.ignored.len() })
}

fn describe(change: &Change) -> Json {
    let at = unix_millis(change.at);
    match &change.kind {
        ChangeKind::Circuit { command, to, opening, .. } => json!({
            "at": at,
            "kind": "circuit",
            "scope": "name",
            "subject": &**command,
            "to": to.name(),
            "rule": opening.as_ref().map(|opening| opening.rule.to_string()),
            "error": opening.as_ref().and_then(|opening| Some(&*opening.latest_error.as_ref()?.text)),
        }),
        ChangeKind::Setting(edit @ SettingChange { source, scope, setting, no_effect, .. }) => {
            // These are the field names of the page's filter.
            let (scope, subject) = match scope {
                Scope::Defaults => ("defaults", ""),
                Scope::Group(name) => ("group", &**name),
                Scope::Command(name) => ("name", &**name),
                Scope::Pool(name) => ("pool", &**name),
            };
            let [from, to] = edit.describe_values();
            json!({
                "at": at,
                "kind": "setting",
                "scope": scope,
                "subject": subject,
                "setting": setting.name(),
                "from": from,
                "to": to,
                "source": &**source,
                "no_effect": no_effect.as_ref().filter(|reason| !reason.is_partial()).map(ToString::to_string),
            })
        }
        ChangeKind::SharedQuota { command, error } => {
            json!({ "at": at, "kind": "quota", "scope": "name", "subject": &**command, "error": error.as_deref() })
        }
        ChangeKind::SettingsRefused(error) => json!({ "at": at, "kind": "refused", "reason": error.to_string() }),
    }
}
