//! Prints the metrics stream.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{StreamExt, stream};
use tower_hystrix::metrics::{ChangeKind, CommandSnapshot};
use tower_hystrix::settings::Setting;
use tower_hystrix::{Action, Event, Outcome, Registry, Snapshot};

use crate::backends::Incident;
use crate::traffic::Pages;

const HEADINGS: [&str; 12] = [
    "command",
    "circuit",
    "ok",
    "failed",
    "timed out",
    "rejected",
    "cached",
    "fallback",
    "errors",
    "p99",
    "timeout",
    "limit",
];

/// Prints a table each second, and one more whenever the settings change.
pub async fn print(registry: &Registry, incident: Incident, pages: &Pages) -> io::Result<()> {
    let is_retuned =
        |event: &Event| matches!(event, Event::Change(change) if matches!(change.kind, ChangeKind::Setting(_)));
    let retuned = registry.changes().filter(move |event| std::future::ready(is_retuned(event))).ready_chunks(1_024);
    let mut snapshots =
        stream::select(registry.snapshots(Duration::from_secs(1)), retuned.map(|_| registry.snapshot()));
    while let Some(snapshot) = snapshots.next().await {
        let (seconds, served, failed) =
            (incident.0.elapsed().as_secs(), pages.served.load(Relaxed), pages.failed.load(Relaxed));
        let state = if incident.is_on() { "reviews is hanging" } else { "every dependency is well" };
        writeln!(
            io::stdout(),
            "\n{seconds} s: {state}; {served} pages served with 200, {failed} not\n{}",
            table(&snapshot)
        )?;
    }
    Ok(())
}

fn table(snapshot: &Snapshot) -> String {
    let rows = [HEADINGS.map(String::from)].into_iter().chain(snapshot.commands.iter().map(row)).map(|row| {
        let cells = row.iter().zip(HEADINGS).skip(2).map(|(cell, heading)| format!("{cell:>0$}", heading.len().max(5)));
        format!("{:<8} {:<13} {}", row[0], row[1], cells.collect::<Vec<_>>().join("  "))
    });
    let pools = snapshot.pools.iter().map(|pool| {
        let (name, rejected) = (&pool.name, pool.rolling.rejected);
        format!(
            "pool {name}: {} of {} threads busy, {} queued, {rejected} rejected",
            pool.active, pool.max_threads, pool.queued
        )
    });
    rows.chain(pools).collect::<Vec<_>>().join("\n")
}

fn row(command: &CommandSnapshot) -> [String; 12] {
    let counts = &command.rolling;
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        command.name.to_string(),
        command.circuit.to_string(),
        counts[Outcome::Success].to_string(),
        counts[Outcome::Failure].to_string(),
        counts[Outcome::Timeout].to_string(),
        (counts[Outcome::CircuitOpen] + counts[Outcome::SemaphoreFull] + counts[Outcome::PoolFull]).to_string(),
        counts[Outcome::CacheHit].to_string(),
        counts[Action::FallbackSuccess].to_string(),
        format!("{}%", command.health.error_percent()),
        or_dash(command.latency.percentile(99.0).map(|p99| format!("{}ms", p99.as_millis()))),
        or_dash(command.setting(Setting::TimeoutDuration).map(ToString::to_string)),
        or_dash(command.limit.map(|limit| limit.to_string())),
    ]
}
