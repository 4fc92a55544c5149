//! Two instances, a real Prometheus, and the files in `docs/monitoring`. `.ci/checks/prometheus` runs these.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use axum::Router;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower::{Layer, Service};
use tower_hystrix::prometheus::handler;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, FallbackLayer, Registry, SemaphoreLayer, ThreadPoolLayer};

use super::server::{Prometheus, RULES, eventually};
use crate::support::prometheus::{batch, scrape, take};

const ODD_NAME: &str = "<b>\"odd\"\\\n{name}</b> ż";

/// An instance whose `users` have taken these times, in milliseconds, on a clock of their own.
fn instance(latencies: &[(usize, u64)]) -> Registry {
    let registry = Registry::new();
    let paused = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    for &(calls, millis) in latencies {
        paused.block_on(take(&registry, "users", calls, millis));
    }
    registry
}

async fn serve(registry: &Registry) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", handler(registry))).into_future());
    address
}

/// Keeps up one kind of trouble for each alert, beside commands that have none.
async fn trouble(registry: Registry) {
    let command = |name| registry.command(name);
    let (fine, failing) = (Mock::new(Reply::ok(())), Mock::new(Reply::<()>::fail()));

    let mut open = CircuitBreakerLayer::new(&command("open")).open_for(Duration::from_hours(1)).layer(fine.clone());
    command("open").circuit().trip();
    let mut forced = CircuitBreakerLayer::new(&command("forced")).layer(fine.clone());
    command("forced").circuit().force_open();
    let mut failing =
        FallbackLayer::new(&command("failing"), |_| async { Err::<(), _>("also down".into()) }).layer(failing);
    let mut full = SemaphoreLayer::new(&command("full"), 1).layer(fine.clone());
    let _holds_the_permit = full.call(());

    let pool = |name| registry.thread_pool(name).threads(1).build().unwrap();
    let mut pooled = ThreadPoolLayer::new(&command(ODD_NAME), &pool("roomy")).layer(fine);
    let hanging = Mock::new(Reply::<()>::hang());
    let mut stuck = ThreadPoolLayer::new(&command("stuck"), &pool("held")).interrupt(false).layer(hanging.clone());
    tokio::select! {
        () = hanging.until_called(1) => {}
        answer = stuck.call(()) => panic!("a hanging job gave {answer:?}"),
    }

    loop {
        for _ in 0..20 {
            for refused in [open.call(()).await, forced.call(()).await, failing.call(()).await, full.call(()).await] {
                refused.unwrap_err();
            }
            pooled.call(()).await.unwrap();
        }
        batch(&registry, "batched", 3).await;
    }
}

/// A query as Grafana sends it, with "All" chosen everywhere.
fn interpolate(query: &Value) -> String {
    let query = query.as_str().unwrap().replace("$__rate_interval", "1m");
    ["$job", "$instance", "$command"].iter().fold(query, |query, variable| query.replace(variable, "(?s).*"))
}

async fn check_p99(prometheus: &Prometheus) {
    let buckets = r#"hystrix_call_duration_seconds_bucket{command="users"}"#;
    let fleet = prometheus.value(&format!("histogram_quantile(0.99, sum by (le) ({buckets}))")).await.unwrap();
    assert!(fleet > 0.025 && fleet <= 0.05, "the 990th of 1,000 calls took 40 ms, but the fleet's p99 is {fleet}");
    // Neither instance could have told that.
    assert!(prometheus.value(&format!("min(histogram_quantile(0.99, {buckets}))")).await.unwrap() <= 0.005);
    assert!(prometheus.value(&format!("max(histogram_quantile(0.99, {buckets}))")).await.unwrap() > 1.5);
}

async fn check_grafana(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(include_str!("../../../docs/monitoring/grafana.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            eventually(async || prometheus.value(&interpolate(&target["expr"])).await).await;
        }
    }
    for variable in dashboard["templating"]["list"].as_array().unwrap().iter().filter(|v| v["type"] == "query") {
        let query = interpolate(&variable["query"]);
        let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')).unwrap();
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        let values = prometheus.ask(&format!("label/{label}/values"), &[("match[]", series)]).await.unwrap();
        assert_ne!(values, json!([]), "{query}");
        assert_eq!(values.as_array().unwrap().contains(&ODD_NAME.into()), label == "command", "{values}");
    }
}

async fn check_alerts(prometheus: &Prometheus) {
    let expected = BTreeSet::from([
        ("CircuitOpen", "open"),
        ("CircuitLeftForced", "forced"),
        ("CommandFailing", "failing"),
        ("FallbackFailing", "failing"),
        ("CommandShedding", "full"),
        ("PoolHeldByAbandonedJobs", "held"),
    ]);
    assert_eq!(std::fs::read_to_string(RULES).unwrap().matches("- alert:").count(), expected.len());
    eventually(async || {
        let data = prometheus.ask("alerts", &[]).await?;
        let labels = data["alerts"].as_array().unwrap().iter().map(|alert| &alert["labels"]);
        let raised: BTreeSet<_> = labels
            .map(|labels| [&labels["alertname"], labels.get("pool").unwrap_or(&labels["command"])])
            .map(|[alert, subject]| (alert.as_str().unwrap(), subject.as_str().unwrap()))
            .collect();
        assert!(!data.to_string().contains("error expanding template"), "{data}");
        if raised == expected { Ok(()) } else { Err(format!("the alerts are {raised:?}")) }
    })
    .await;
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_answers_for_the_fleet_fills_every_panel_and_raises_the_right_alerts() {
    let instances = [instance(&[(985, 4)]), instance(&[(10, 40), (5, 2_000)])];
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let prometheus = Prometheus::scraping(&[serve(&instances[0]).await, serve(&instances[1]).await]).await;
        tokio::spawn(trouble(instances[1].clone()));
        eventually(async || prometheus.value(r#"count(hystrix_circuit_state{command="users"}) == 2"#).await).await;

        check_p99(&prometheus).await;
        check_grafana(&prometheus).await;
        check_alerts(&prometheus).await;
    });
}

#[tokio::test(start_paused = true)]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_and_the_rules() {
    let registry = Registry::new();
    let _pool = registry.thread_pool(ODD_NAME).build().unwrap();
    batch(&registry, ODD_NAME, 3).await;
    let mut metrics = tempfile::tempfile().unwrap();
    metrics.write_all(scrape(&registry).await.as_bytes()).unwrap();
    metrics.rewind().unwrap();

    for check in [&["metrics"][..], &["rules", "--lint-fatal", RULES]] {
        let output = Command::new("promtool").arg("check").args(check).stdin(metrics.try_clone().unwrap()).output();
        let output = output.expect("promtool is not on the PATH");
        assert!(output.status.success(), "{check:?}: {output:?}");
    }
}
