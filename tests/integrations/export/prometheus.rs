//! What a scrape says. `checks/tests/prometheus` puts it to a real Prometheus.

use std::collections::BTreeSet;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tower::{Layer, Service};
use tower_hystrix::prometheus::Collector;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Registry, StandardLayer, ThreadPoolLayer};

use crate::support::prometheus::{batch, scrape, take};

#[track_caller]
fn assert_lines(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(text.lines().any(|found| found == *line), "{line} is not in\n{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn counts_and_gauges_are_those_of_the_command_and_outlast_its_window() {
    let registry = Registry::new();
    let users = registry.command("users").group("accounts");
    let mock = Mock::new(Reply::ok("ada")).script([Reply::fail(), Reply::fail(), Reply::hang()]);
    let layer = StandardLayer::new(&users, 8, Duration::from_millis(40)).fallback(|_| async { Ok("guest") });
    let mut service = layer.layer(mock);
    for _ in 0..7 {
        service.call(()).await.unwrap();
    }
    tokio::time::sleep(Duration::from_mins(1)).await;
    let _held = service.call(());
    users.circuit().trip();

    assert_lines(
        &scrape(&registry).await,
        &[
            "# TYPE hystrix_calls_total counter",
            r#"hystrix_calls_total{command="users",group="accounts",outcome="success"} 4"#,
            r#"hystrix_calls_total{command="users",group="accounts",outcome="failure"} 2"#,
            r#"hystrix_calls_total{command="users",group="accounts",outcome="timeout"} 1"#,
            r#"hystrix_calls_total{command="users",group="accounts",outcome="circuit_open"} 0"#,
            r#"hystrix_actions_total{command="users",group="accounts",action="fallback_success"} 3"#,
            r#"hystrix_circuit_state{command="users",group="accounts"} 3"#,
            r#"hystrix_active_calls{command="users",group="accounts"} 1"#,
            r#"hystrix_permits_taken{command="users",group="accounts"} 1"#,
            r#"hystrix_permits_limit{command="users",group="accounts"} 8"#,
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn latency_is_a_cumulative_histogram_in_seconds() {
    let registry = Registry::new();
    take(&registry, "users", 3, 4).await;
    take(&registry, "users", 2, 200).await;
    take(&registry, "users", 1, 90_000).await;

    assert_lines(
        &scrape(&registry).await,
        &[
            "# TYPE hystrix_call_duration_seconds histogram",
            r#"hystrix_call_duration_seconds_bucket{command="users",le="0.0025"} 0"#,
            r#"hystrix_call_duration_seconds_bucket{command="users",le="0.005"} 3"#,
            r#"hystrix_call_duration_seconds_bucket{command="users",le="0.25"} 5"#,
            r#"hystrix_call_duration_seconds_bucket{command="users",le="60"} 5"#,
            r#"hystrix_call_duration_seconds_bucket{command="users",le="+Inf"} 6"#,
            r#"hystrix_call_duration_seconds_count{command="users"} 6"#,
            r#"hystrix_call_duration_seconds_sum{command="users"} 90.412"#,
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn batch_on_a_bound_is_within_it() {
    let registry = Registry::new();
    batch(&registry, "users", 5).await;
    batch(&registry, "users", 100).await;

    assert_lines(
        &scrape(&registry).await,
        &[
            r#"hystrix_batch_size_bucket{command="users",le="2"} 0"#,
            r#"hystrix_batch_size_bucket{command="users",le="5"} 1"#,
            r#"hystrix_batch_size_bucket{command="users",le="100"} 2"#,
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn pool_reports_its_jobs() {
    let registry = Registry::new();
    let pool = registry.thread_pool("db").threads(1).queue(2).inline().build().unwrap();
    let mock = Mock::new(Reply::hang()).script([Reply::ok(()).after(Duration::from_millis(20))]);
    let mut service = ThreadPoolLayer::new(&registry.command("users"), &pool).layer(mock.clone());
    service.call(()).await.unwrap();
    let _admitted = [(); 3].map(|()| tokio::spawn(service.call(())));
    mock.until_called(2).await;
    service.call(()).await.unwrap_err();

    assert_lines(
        &scrape(&registry).await,
        &[
            r#"hystrix_pool_active_jobs{pool="db"} 1"#,
            r#"hystrix_pool_abandoned_jobs{pool="db"} 0"#,
            r#"hystrix_pool_queued_jobs{pool="db"} 2"#,
            r#"hystrix_pool_max_threads{pool="db"} 1"#,
            r#"hystrix_pool_max_queued_jobs{pool="db"} 2"#,
            r#"hystrix_pool_rejected_jobs_total{pool="db"} 1"#,
            r#"hystrix_pool_queue_duration_seconds_count{pool="db"} 2"#,
            r#"hystrix_pool_run_duration_seconds_sum{pool="db"} 0.02"#,
        ],
    );
}

#[tokio::test]
async fn name_stays_inside_its_label_and_leaves_with_its_command() {
    let (registry, name) = (Registry::new(), "a\"} 1\nb\\");
    let _ = registry.command(name);
    assert_lines(&scrape(&registry).await, &[r#"hystrix_circuit_state{command="a\"} 1\nb\\"} 0"#]);
    registry.remove_command(name);
    assert_eq!(scrape(&registry).await, "");
}

#[test]
fn collector_joins_a_registry_with_its_prefix_labels_and_metrics() {
    let registry = Registry::new();
    let labels = [("region".into(), "north".into())];
    let mut own = prometheus_client::registry::Registry::with_prefix_and_labels("shop", labels.into_iter());
    own.register("orders", "Orders taken", Counter::<u64>::default());
    own.register_collector(Box::new(Collector::new(&registry)));
    let _ = registry.command("users");

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &own).unwrap();
    assert_lines(
        &text,
        &[
            r#"shop_orders_total{region="north"} 0"#,
            r#"shop_hystrix_calls_total{region="north",command="users",outcome="success"} 0"#,
            "# UNIT shop_hystrix_call_duration_seconds seconds",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn manual_lists_exactly_the_metrics_that_there_are() {
    let registry = Registry::new();
    let _pool = registry.thread_pool("db").build().unwrap();
    batch(&registry, "users", 1).await;

    let text = scrape(&registry).await;
    let exported: BTreeSet<_> = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')).collect();
    let rows = include_str!("../../../docs/metrics.md").lines().filter(|line| line.starts_with("| `hystrix_"));
    let cells = rows.map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>());
    assert_eq!(cells.map(|cells| (cells[1], cells[3])).collect::<BTreeSet<_>>(), exported);
}
