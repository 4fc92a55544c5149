//! The alert rules under promtool, at a common scrape interval and at Prometheus's default.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::server::RULES;

const STEP: u64 = 5;
const TROUBLE: u64 = 600;
const RECOVERY: u64 = 4_800;
const END: u64 = 5_400;

/// A series, and its value after so many seconds.
type Series = (String, Box<dyn Fn(u64) -> u64>);

/// A counter that gains one every `gap` seconds between two times.
fn counter(name: &str, labels: &str, gap: u64, from: u64, to: u64) -> Series {
    (format!("hystrix_{name}_total{{{labels}}}"), Box::new(move |now| (now.clamp(from, to) - from) / gap))
}

fn calls(command: &str, outcome: &str, gap: u64, from: u64, to: u64) -> Series {
    counter("calls", &format!("command={command:?},outcome={outcome:?}"), gap, from, to)
}

fn fallbacks(command: &str, ending: &str, gap: u64, from: u64, to: u64) -> Series {
    counter("actions", &format!("command={command:?},action=\"fallback_{ending}\""), gap, from, to)
}

fn gauge(series: &str, usual: u64, in_trouble: u64) -> Series {
    (
        format!("hystrix_{series}"),
        Box::new(move |now| if (TROUBLE..RECOVERY).contains(&now) { in_trouble } else { usual }),
    )
}

fn series() -> Vec<Series> {
    let mut all = vec![
        calls("open", "circuit_open", 1, TROUBLE, RECOVERY),
        calls("quiet", "circuit_open", 40, TROUBLE, RECOVERY),
        calls("failing", "timeout", 4, TROUBLE, RECOVERY),
        calls("full", "semaphore_full", 4, TROUBLE, RECOVERY),
        fallbacks("failing", "failure", 4, TROUBLE, RECOVERY),
        gauge(r#"circuit_state{command="forced"}"#, 0, 4),
        gauge(r#"pool_abandoned_jobs{pool="held"}"#, 0, 5),
        gauge(r#"pool_max_threads{pool="held"}"#, 10, 10),
        // None of these is worth an alert of its own.
        calls("forced", "circuit_open", 1, TROUBLE + 60, RECOVERY - 120),
        calls("brief", "circuit_open", 1, TROUBLE + 55, TROUBLE + 65),
        calls("healthy", "failure", 50, 0, END),
        calls("healthy", "pool_full", 50, 0, END),
        calls("rare", "failure", 60, 0, END),
        fallbacks("healthy", "failure", 50, 0, END),
        gauge(r#"pool_abandoned_jobs{pool="free"}"#, 0, 4),
        gauge(r#"pool_max_threads{pool="free"}"#, 10, 10),
    ];
    for command in ["failing", "full", "healthy"] {
        all.extend([calls(command, "success", 1, 0, END), fallbacks(command, "success", 1, 0, END)]);
    }
    all
}

/// Exactly these alerts have fired in the `window` before a time.
fn fired(at: u64, window: u64, alerts: &[(&str, &str)]) -> Value {
    let samples = alerts.iter().map(|(alert, subject)| {
        let label = if alert.starts_with("Pool") { "pool" } else { "command" };
        json!({ "labels": format!("{{alertname={alert:?},{label}={subject:?}}}"), "value": 1 })
    });
    json!({
        "expr": format!("max by (alertname, command, pool) (max_over_time(ALERTS{{alertstate=\"firing\"}}[{window}s]))"),
        "eval_time": format!("{at}s"),
        "exp_samples": samples.collect::<Vec<_>>(),
    })
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_in_time_clears_and_raises_no_false_alarm() {
    let all = [
        ("CircuitOpen", "open"),
        ("CircuitOpen", "quiet"),
        ("CommandFailing", "failing"),
        ("CommandShedding", "full"),
        ("FallbackFailing", "failing"),
        ("PoolHeldByAbandonedJobs", "held"),
        ("CircuitLeftForced", "forced"),
    ];
    for interval in [15, 60] {
        let input = series().into_iter().map(|(series, value)| {
            // Scrapes fall between evaluations. On the same instants, a range of one interval would hold two.
            let sample = |now| if now % interval == STEP { value(now).to_string() } else { "_".into() };
            let values: Vec<_> = (0..=END / STEP).map(|step| sample(step * STEP)).collect();
            json!({ "series": series, "values": values.join(" ") })
        });
        // JSON is also YAML.
        let tests = json!({
            "rule_files": [RULES],
            "evaluation_interval": format!("{interval}s"),
            "tests": [{
                "interval": format!("{STEP}s"),
                "input_series": input.collect::<Vec<_>>(),
                "promql_expr_test": [
                    fired(TROUBLE + 60, TROUBLE + 60, &[]),
                    fired(TROUBLE + 300, 1, &all[..2]),
                    fired(TROUBLE + 600, 1, &all[..6]),
                    fired(RECOVERY - 60, 1, &all),
                    fired(END, 1, &[]),
                    fired(END, END, &all),
                ],
            }],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, tests.to_string()).unwrap();
        let output = Command::new("promtool").args(["test", "rules"]).arg(file.path()).output();
        let output = output.expect("promtool is not on the PATH");
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "every {interval} s: {said}");
    }
}
