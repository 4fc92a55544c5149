//! What a run of a scenario showed, in Hystrix or here, and how two runs differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use super::scenario::{Op, Scenario};

const TOLERANCE_MS: u64 = 50;

/// What one call, check or batch showed. A field that is false may be left out.
pub type Fields = Map<String, Value>;

/// By a call's id, or as `check at 400`, `batch 1` and `final`.
pub type Record = BTreeMap<String, Fields>;

/// Fields that are filled in while a call runs.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Fields>>);

impl Notes {
    pub fn set(&self, field: &str, value: impl Into<Value>) {
        self.0.lock().unwrap().insert(field.into(), value.into());
    }

    pub fn add_events(&self, events: Vec<String>) {
        let mut fields = self.0.lock().unwrap();
        let known = fields.entry("events").or_insert(json!([])).as_array_mut().unwrap();
        known.extend(events.into_iter().map(Value::from));
    }

    pub fn read(&self) -> Fields {
        self.0.lock().unwrap().clone()
    }
}

pub fn check_name(at_ms: u64) -> String {
    format!("check at {at_ms}")
}

pub fn number_batches(batches: impl IntoIterator<Item = Fields>) -> impl Iterator<Item = (String, Fields)> {
    (1..).map(|number| format!("batch {number}")).zip(batches)
}

pub fn of_hystrix(scenario: &Scenario) -> Record {
    let steps = scenario.steps.iter().filter_map(|step| match &step.op {
        Op::Call { caller, .. } | Op::Submit { caller, .. } => Some((caller.id.clone(), caller.observed.clone())),
        Op::Check { observed } => Some((check_name(step.at_ms), observed.clone())),
        Op::Set { .. } | Op::ClearCache { .. } | Op::EndContext { .. } => None,
    });
    let last = ("final".into(), scenario.last.observed.clone());
    steps.chain([last]).chain(number_batches(scenario.observed_batches.clone())).collect()
}

/// Keeps of Hystrix's notation what means something here.
fn translate(fields: &Fields) -> Fields {
    let mut fields = fields.clone();
    // Which thread ran the fallback is Hystrix's own affair, but not whether it ran.
    let mut fallback_ran = fields.remove("fallback_on").is_some();
    if let Some(Value::Array(events)) = fields.get_mut("events") {
        // A hit repeats the events of the original, which are not counted again.
        if events.contains(&json!("RESPONSE_FROM_CACHE")) {
            *events = vec![json!("RESPONSE_FROM_CACHE")];
        }
        // The first two belong to RxJava. A command with no fallback has no layer here that could report it.
        events.retain(|event| !matches!(event.as_str(), Some("EMIT" | "FALLBACK_EMIT" | "FALLBACK_MISSING")));
        fallback_ran |= events.iter().any(|event| event == "FALLBACK_SUCCESS" || event == "FALLBACK_FAILURE");
    }
    if fallback_ran && !fields.contains_key("args") {
        fields.insert("fallback_ran".into(), true.into());
    }
    fields
}

fn agree(field: &str, expected: &Value, actual: &Value) -> bool {
    let sorted = |items: &[Value]| {
        let mut items: Vec<_> = items.iter().map(Value::to_string).collect();
        items.sort();
        items
    };
    match (expected, actual) {
        (Value::Array(expected), Value::Array(actual)) => sorted(expected) == sorted(actual),
        (Value::Null, Value::Bool(false)) | (Value::Bool(false), Value::Null) => true,
        _ => match (expected.as_u64(), actual.as_u64()) {
            (Some(expected), Some(actual)) if field.ends_with("_ms") => expected.abs_diff(actual) <= TOLERANCE_MS,
            _ => expected == actual,
        },
    }
}

/// Each field in which `actual` is not what `expected` says in Hystrix's notation.
pub fn compare(expected: &Record, actual: &Record) -> Vec<String> {
    let mut faults = Vec::new();
    for step in expected.keys().chain(actual.keys()).collect::<BTreeSet<_>>() {
        let expected = expected.get(step).map(translate).unwrap_or_default();
        let actual = actual.get(step).cloned().unwrap_or_default();
        for field in expected.keys().chain(actual.keys()).collect::<BTreeSet<_>>() {
            let [expected, actual] = [&expected, &actual].map(|fields| fields.get(field).unwrap_or(&Value::Null));
            if !agree(field, expected, actual) {
                faults.push(format!("{step}: expected {field} {expected}, but got {actual}"));
            }
        }
    }
    faults
}
