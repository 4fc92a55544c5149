//! What OpenTelemetry's own SDK exports.

use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ResourceMetrics, ScopeMetrics};
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, InMemoryMetricExporterBuilder, PeriodicReader, SdkMeterProvider, Temporality,
};
use tower::{Layer, Service};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, KeyedLayer, Registry, SemaphoreLayer};

struct Pipeline {
    provider: SdkMeterProvider,
    exporters: Vec<InMemoryMetricExporter>,
}

/// One collection, by series such as `hystrix.calls command=users outcome=success`.
#[derive(Debug, Default)]
struct Collected {
    counters: BTreeMap<String, u64>,
    gauges: BTreeMap<String, u64>,
    histograms: BTreeMap<String, Histogram>,
}

#[derive(Debug)]
struct Histogram {
    unit: String,
    sum: f64,
    /// The upper bound and the count of each bucket that is not empty.
    buckets: Vec<(f64, u64)>,
}

const DURATION: &str = "hystrix.call.duration command=users";
const SUCCESSES: &str = "hystrix.calls command=users outcome=success";

impl Pipeline {
    fn new(registry: &Registry, readers: &[Temporality]) -> Self {
        let exporter = |&temporality| InMemoryMetricExporterBuilder::new().with_temporality(temporality).build();
        let exporters: Vec<_> = readers.iter().map(exporter).collect();
        let provider = exporters.iter().cloned().fold(SdkMeterProvider::builder(), |provider, exporter| {
            provider.with_reader(PeriodicReader::builder(exporter).with_interval(Duration::from_hours(1)).build())
        });
        let provider = provider.build();
        tower_hystrix::opentelemetry::register(registry, &provider.meter("test"));
        Self { provider, exporters }
    }

    fn collect(&self) -> Vec<Collected> {
        self.exporters.iter().for_each(InMemoryMetricExporter::reset);
        self.provider.force_flush().unwrap();
        self.exporters.iter().map(|exporter| read(&exporter.get_finished_metrics().unwrap())).collect()
    }
}

fn read(exported: &[ResourceMetrics]) -> Collected {
    let mut all = Collected::default();
    for metric in exported.iter().flat_map(ResourceMetrics::scope_metrics).flat_map(ScopeMetrics::metrics) {
        let series = |attributes: &mut dyn Iterator<Item = &KeyValue>| {
            let mut words: Vec<_> = attributes.map(|pair| format!("{}={}", pair.key, pair.value)).collect();
            words.sort();
            format!("{} {}", metric.name(), words.join(" "))
        };
        match metric.data() {
            AggregatedMetrics::U64(MetricData::Sum(sum)) if sum.is_monotonic() => {
                all.counters.extend(sum.data_points().map(|point| (series(&mut point.attributes()), point.value())));
            }
            AggregatedMetrics::U64(MetricData::Gauge(gauge)) => {
                all.gauges.extend(gauge.data_points().map(|point| (series(&mut point.attributes()), point.value())));
            }
            AggregatedMetrics::F64(MetricData::Histogram(histogram)) => {
                all.histograms.extend(histogram.data_points().map(|point| {
                    let buckets = point.bounds().zip(point.bucket_counts()).filter(|(_, count)| *count > 0).collect();
                    (
                        series(&mut point.attributes()),
                        Histogram { unit: metric.unit().into(), sum: point.sum(), buckets },
                    )
                }));
            }
            other => panic!("{} is exported as {other:?}", metric.name()),
        }
    }
    all
}

async fn take(registry: &Registry, command: &str, calls: usize, millis: u64) {
    let mock = Mock::new(Reply::ok(()).after(Duration::from_millis(millis)));
    let mut service = SemaphoreLayer::new(&registry.command(command), 8).layer(mock);
    for _ in 0..calls {
        service.call(()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn counters_gauges_and_true_histograms_are_exported() {
    let registry = Registry::new();
    take(&registry, "users", 3, 4).await;
    let pipeline = Pipeline::new(&registry, &[Temporality::Cumulative]);
    take(&registry, "users", 2, 200).await;
    let _pool = registry.thread_pool("db").threads(6).build().unwrap();
    let _breaker = CircuitBreakerLayer::new(&registry.command("users"));
    registry.command("users").circuit().force_open();

    let all = pipeline.collect().remove(0);
    assert_eq!(
        all.counters,
        [(SUCCESSES.into(), 5), ("hystrix.callers command=users received=answer".into(), 5)].into()
    );
    assert_eq!(all.gauges["hystrix.peak_active_calls command=users"], 1);
    assert_eq!(all.gauges["hystrix.circuit.state command=users"], 4);
    assert_eq!(all.gauges["hystrix.active_calls command=users"], 0);
    assert_eq!(all.gauges["hystrix.permits.limit command=users"], 8);
    assert_eq!(all.gauges["hystrix.pool.max_threads pool=db"], 6);
    let Histogram { unit, sum, buckets } = &all.histograms[DURATION];
    assert_eq!((unit.as_str(), &buckets[..]), ("s", &[(0.005, 3), (0.25, 2)][..]));
    assert!((sum / 0.412 - 1.0).abs() < 0.02, "{sum}");
}

#[tokio::test(start_paused = true)]
async fn each_call_is_exported_once_to_each_reader() {
    let registry = Registry::new();
    let pipeline = Pipeline::new(&registry, &[Temporality::Cumulative, Temporality::Delta]);
    let mut total = 0;
    for calls in [3, 1, 7] {
        take(&registry, "users", calls, 4).await;
        total += calls;
        for (all, expected) in pipeline.collect().iter().zip([total as u64, calls as u64]) {
            assert_eq!(all.counters[SUCCESSES], expected);
            assert_eq!(all.histograms[DURATION].buckets, [(0.005, expected)]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn five_hundred_commands_fit_the_default_limit_on_series() {
    let registry = Registry::new();
    let pipeline = Pipeline::new(&registry, &[Temporality::Cumulative]);
    for index in 0..500 {
        take(&registry, &format!("command {index}"), 1, 4).await;
    }

    let all = pipeline.collect().remove(0);
    assert_eq!((all.counters.len(), all.histograms.len()), (2 * 500, 500));
    assert_eq!(all.gauges.keys().find(|series| series.contains("overflow")), None);
}

#[tokio::test(start_paused = true)]
async fn command_that_is_created_again_has_its_true_count() {
    // Fewer calls than before, as many, and more.
    for again in [1, 5, 9] {
        let registry = Registry::new();
        let pipeline = Pipeline::new(&registry, &[Temporality::Cumulative, Temporality::Delta]);
        take(&registry, "users", 5, 4).await;
        pipeline.collect();
        take(&registry, "users", 2, 4).await;
        registry.remove_command("users");
        take(&registry, "users", again, 4).await;

        for (all, expected) in pipeline.collect().iter().zip([7 + again as u64, 2 + again as u64]) {
            assert_eq!(all.counters[SUCCESSES], expected);
            assert_eq!(all.histograms[DURATION].buckets, [(0.005, expected)]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn key_that_is_evicted_and_comes_back_has_its_true_delta() {
    let registry = Registry::new();
    let pipeline = Pipeline::new(&registry, &[Temporality::Delta]);
    let keyed = KeyedLayer::new(
        &registry,
        "hosts",
        |host: &&str| Some(host.to_string()),
        |command: tower_hystrix::Command, _| SemaphoreLayer::new(&command, 8),
    );
    let mut service = keyed.layer(Mock::new(Reply::ok(())));
    for _ in 0..5 {
        service.call("a").await.unwrap();
    }
    pipeline.collect();
    tokio::time::sleep(Duration::from_hours(1)).await;
    service.call("b").await.unwrap();
    assert!(registry.snapshot().command("hosts:a").is_none());
    service.call("a").await.unwrap();

    assert_eq!(pipeline.collect()[0].counters["hystrix.calls command=hosts:a group=hosts outcome=success"], 1);
}
