//! Replays timelines that were recorded from real Hystrix, through the public API.
//!
//! ```sh
//! cargo test --features config,testing --test hystrix_replay -- --nocapture
//! ```
//!
//! `HYSTRIX_SCENARIOS` names a file to replay in place of `data/hystrix-scenarios.json`, in the format that
//! `data/hystrix-scenarios.md` describes. Any difference fails, unless `data/hystrix-differences.toml` lists it.

mod differences;
mod pace;
mod player;
mod record;
mod scenario;
mod stack;
mod words;

use std::{env, fs};

use self::differences::{Differences, Verdict};
use self::scenario::Scenario;
use serde_json::{Value, json};

#[test]
fn every_scenario_matches_or_differs_as_listed() {
    let scenarios = env::var_os("HYSTRIX_SCENARIOS").map_or_else(scenario::recorded, |path| {
        let text = fs::read_to_string(&path).map_err(|error| error.to_string());
        text.and_then(|text| scenario::parse(&text)).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    });
    let differences = Differences::listed();
    let (mut matching, mut deliberate, mut failures) = (0, 0, Vec::new());
    for scenario in &scenarios {
        match differences.judge(scenario) {
            Ok(Verdict::Matches) => matching += 1,
            Ok(Verdict::DiffersOnPurpose) => deliberate += 1,
            Err(faults) => failures.push(format!("{}:\n  {}", scenario.name, faults.join("\n  "))),
        }
    }
    let total = scenarios.len();
    println!("{total} scenarios: {matching} match, {deliberate} differ on purpose, {} fail", failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn no_fault_of_hystrix_is_copied() {
    let (differences, mut copied) = (Differences::listed(), scenario::recorded());
    copied.retain(|scenario| scenario.tags.iter().any(|tag| tag == "fault") && differences.of(scenario).is_none());
    let names: Vec<_> = copied.iter().map(|scenario| &scenario.name).collect();
    // Only 1.5.18 has this one, and the record that is compared is the other version's.
    assert_eq!(names, ["probe/straggler_success_while_open"]);
}

#[test]
fn manual_lists_every_difference_with_its_reason() {
    let (manual, differences) = (include_str!("../../docs/coming-from-hystrix.md"), Differences::listed());
    let rows: Vec<_> = differences.reasons().map(|(name, reason)| format!("| `{name}` | {reason} |")).collect();
    let missing: Vec<_> = rows.iter().filter(|row| !manual.contains(*row)).map(String::as_str).collect();
    assert!(missing.is_empty(), "the manual lacks these rows:\n{}", missing.join("\n"));

    let counts = format!("{} match and {} differ on purpose", scenario::recorded().len() - rows.len(), rows.len());
    assert!(manual.contains(&counts), "the manual should say that {counts}");
}

/// The JSON pointer of each value under `observed` or `observed_batches`.
fn observed_values(value: &Value, pointer: &str) -> Vec<String> {
    let below = |(key, value): (String, _)| observed_values(value, &format!("{pointer}/{key}"));
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).flat_map(below).collect(),
        Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).flat_map(below).collect(),
        _ if pointer.contains("/observed") && !pointer.ends_with("/fallback_on") => vec![pointer.to_owned()],
        _ => Vec::new(),
    }
}

#[test]
fn replay_notices_a_change_to_any_recorded_value() {
    let (file, differences): (Value, _) = (serde_json::from_str(scenario::RECORDED).unwrap(), Differences::listed());
    for name in
        ["timeout/without_fallback", "basic/fallback_fails", "force/closed", "collapser/window", "probe/cancelled"]
    {
        let original = file["scenarios"].as_array().unwrap().iter().find(|scenario| scenario["name"] == name).unwrap();
        let pointers = observed_values(original, "");
        assert!(pointers.len() > 10);
        for pointer in pointers {
            let mut changed = original.clone();
            let value = changed.pointer_mut(&pointer).unwrap();
            *value = match &*value {
                Value::Bool(flag) => json!(!flag),
                Value::Number(number) => {
                    json!(number.as_u64().unwrap() + if pointer.ends_with("_ms") { 100 } else { 1 })
                }
                _ => json!("SOMETHING_ELSE"),
            };
            let changed: Scenario = serde_json::from_value(changed).unwrap();
            assert!(differences.judge(&changed).is_err(), "{name}: a change to {pointer} went unnoticed");
        }
    }
}
