//! Thousands of commands, and outages that go on and on.

use std::sync::mpsc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use tokio::time::advance;
use tower::{Layer, ServiceExt};
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, Registry, StandardLayer};

use super::{FEED, STREAM, app, get, records, update};

#[test]
fn thousands_of_commands_are_read_off_the_runtime_and_their_settings_sent_once() {
    let registry = Registry::new();
    for index in 0..5_000 {
        let _ = StandardLayer::new(&registry.command(&format!("command {index}")), 8, Duration::from_secs(1));
    }
    let app = app(&Dashboard::new(&registry));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        // While the only blocking thread is held, whatever is ready was made on the runtime's own.
        let (release, held) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let (mut feed, mut stream) = (get(&app, FEED).await, get(&app, STREAM).await);
        let mut snapshots = registry.snapshots(Duration::from_secs(1));
        assert!(feed.body_mut().frame().now_or_never().is_none());
        assert!(stream.body_mut().frame().now_or_never().is_none());
        assert!(snapshots.next().now_or_never().is_none());

        drop(release);
        let first = update(&mut feed).await;
        assert_eq!(first.matches("\"breaker.open_for\"").count(), 1);
        assert!(first.len() < 5_000 * 450, "{} bytes", first.len());
        assert_eq!(snapshots.next().await.unwrap().commands.len(), 5_000);
    });
}

#[tokio::test(start_paused = true)]
async fn neither_probes_nor_other_changes_crowd_out_the_start_of_an_outage() {
    let registry = Registry::new();
    let hosts: Vec<_> = (0..300).map(|index| registry.command(&format!("host {index}"))).collect();
    for host in &hosts {
        host.circuit().trip();
    }
    let opened = registry.timeline();
    let service = CircuitBreakerLayer::new(&hosts[0]).layer(Mock::new(Reply::<()>::fail()));
    let (flapping, ops) = (registry.command("flapping"), registry.source("ops"));
    for round in 1..=300 {
        advance(Duration::from_secs(5)).await;
        service.clone().oneshot(()).await.unwrap_err();
        flapping.circuit().trip();
        flapping.circuit().reset();
        ops.set(Scope::command("other"), Setting::BreakerProbes, round).unwrap();
    }
    let timeline = registry.timeline();
    assert_eq!(timeline[..300], opened);
    assert_eq!(timeline.len(), 300 + 2 + 256 + 256, "with the latest probe, and the latest of each other kind");

    hosts[0].circuit().force_open();
    hosts[0].circuit().force_closed();
    let frame = records(&mut get(&app(&Dashboard::new(&registry)), FEED).await).await.remove(0);
    let rows: Vec<_> = frame["changes"].as_array().unwrap().iter().filter(|row| row["subject"] == "host 0").collect();
    assert_eq!((rows.len(), &rows[0]["probes"]["failed"], &rows[2]["open_since"]), (3, &300.into(), &rows[0]["at"]));
}

#[test]
fn timeline_is_bounded_when_commands_are_removed_while_open() {
    let registry = Registry::new();
    for index in 0..10_300 {
        registry.command(&index.to_string()).circuit().trip();
        registry.remove_command(&index.to_string());
    }
    assert_eq!(registry.timeline().len(), 10_000 + 256);
}
