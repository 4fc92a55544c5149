//! What the facade's own Prometheus recorder renders.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};
use tower::{Layer, Service};
use tower_hystrix::metrics_facade::{self, Exporter};
use tower_hystrix::prometheus::Collector;
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, Registry, SemaphoreLayer};

const SUCCESSES: &str = r#"hystrix_calls_total{command="users",outcome="success"}"#;

fn recorder() -> PrometheusRecorder {
    let builder = metrics_facade::buckets().fold(PrometheusBuilder::new(), |builder, (name, bounds)| {
        builder.set_buckets_for_metric(Matcher::Full(name), bounds).unwrap()
    });
    builder.build_recorder()
}

/// The value of each series but the sums, which the facade adds up from rounded values.
fn series(text: &str) -> BTreeMap<String, u64> {
    let samples = text.lines().filter(|line| !line.starts_with('#') && !line.contains("_sum{"));
    samples
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(name, value)| (name.into(), value.parse().unwrap()))
        .collect()
}

async fn take(registry: &Registry, calls: usize, millis: u64) {
    let mock = Mock::new(Reply::ok(()).after(Duration::from_millis(millis)));
    let mut service = SemaphoreLayer::new(&registry.command("users"), 8).layer(mock);
    for _ in 0..calls {
        service.call(()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn every_series_is_what_the_prometheus_collector_gives() {
    let (registry, recorder) = (Registry::new(), recorder());
    let _installed = metrics::set_default_local_recorder(&recorder);
    let _pool = registry.thread_pool("db").threads(6).build().unwrap();
    let _grouped = registry.command("a\"b").group("storage");
    let mut exporter = Exporter::new(&registry);
    for (calls, millis) in [(3, 4), (0, 0), (2, 200)] {
        take(&registry, calls, millis).await;
        exporter.publish();
    }

    let (mut direct, mut text) = (prometheus_client::registry::Registry::default(), String::new());
    direct.register_collector(Box::new(Collector::new(&registry)));
    prometheus_client::encoding::prometheus_text::encode(&mut text, &direct).unwrap();
    let rendered = series(&recorder.handle().render());
    assert_eq!(rendered[SUCCESSES], 5);
    assert_eq!(rendered, series(&text));
}

#[tokio::test(start_paused = true)]
async fn removed_command_keeps_its_counts_and_is_not_left_open() {
    let (registry, recorder) = (Registry::new(), recorder());
    let _installed = metrics::set_default_local_recorder(&recorder);
    tokio::spawn(Exporter::new(&registry).run(Duration::from_secs(5)));
    let later = async || {
        tokio::time::sleep(Duration::from_secs(6)).await;
        let all = series(&recorder.handle().render());
        (all[SUCCESSES], all[r#"hystrix_circuit_state{command="users"}"#])
    };
    take(&registry, 5, 4).await;
    let _breaker = CircuitBreakerLayer::new(&registry.command("users"));
    registry.command("users").circuit().force_open();
    assert_eq!(later().await, (5, 4));
    take(&registry, 1, 4).await;
    registry.remove_command("users");
    assert_eq!(later().await, (6, 0));
    take(&registry, 2, 4).await;
    assert_eq!(later().await, (8, 0));
}
