//! Exports a registry's metrics to Prometheus.
//!
//! ```
//! use tower_hystrix::{Registry, prometheus};
//!
//! let registry = Registry::new();
//! let _users = registry.command("users");
//!
//! let mut metrics = prometheus_client::registry::Registry::default();
//! metrics.register_collector(Box::new(prometheus::Collector::new(&registry)));
//!
//! let mut text = String::new();
//! prometheus_client::encoding::text::encode(&mut text, &metrics)?;
//! assert!(text.contains(r#"hystrix_calls_total{command="users",outcome="timeout"} 0"#));
//! # Ok::<_, std::fmt::Error>(())
//! ```
//!
//! If you use axum and have no metrics of your own, enable the `axum` feature and route `/metrics` to
//! `handler(&registry)`.
//!
//! **Defaults.** Each scrape reads one snapshot, so exporting adds no cost to calls.
//!
//! **Reports.** [The manual](crate::manual::metrics) lists the metrics. Every counter is exported from zero, so that `rate` also sees
//! the first failure.

#[cfg(feature = "axum")]
mod handler;

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;

#[cfg(feature = "axum")]
pub use self::handler::handler;
use crate::command::registry::Registry;
use crate::integrations::export::{METRICS, Metric, MetricKind, Observations, Series};

/// Adds every command and pool of a registry to a `prometheus_client` registry. See the [module](self).
#[derive(Clone, Debug)]
pub struct Collector {
    registry: Registry,
}

impl Collector {
    /// Creates a collector for this registry. It also covers commands and pools that are created later.
    #[must_use]
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone() }
    }
}

impl prometheus_client::collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (snapshot, encoder) = (&self.registry.snapshot(), &mut encoder);
        METRICS.iter().try_for_each(|metric| match metric.kind {
            MetricKind::Counter(read) => {
                family(encoder, metric, MetricType::Counter, &read(snapshot), |series, count| {
                    series.encode_counter::<NoLabelSet, _, u64>(count, None)
                })
            }
            MetricKind::Gauge(read) => family(encoder, metric, MetricType::Gauge, &read(snapshot), |series, &value| {
                series.encode_gauge(&value)
            }),
            MetricKind::Histogram(bounds, read) => {
                family(encoder, metric, MetricType::Histogram, &read(snapshot), |series, observed| {
                    let count = observed.values.iter().map(|(_, count)| count).sum();
                    series.encode_histogram::<NoLabelSet>(observed.sum, count, &buckets(bounds, observed), None)
                })
            }
        })
    }
}

fn family<T>(
    encoder: &mut DescriptorEncoder<'_>,
    metric: &Metric,
    kind: MetricType,
    series: &Series<'_, T>,
    encode: impl Fn(&mut MetricEncoder<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    if series.is_empty() {
        return Ok(());
    }
    let (name, unit) = (metric.name.replace('.', "_"), metric.is_in_seconds().then_some(Unit::Seconds));
    let mut family = encoder.encode_descriptor(&name, metric.help, unit.as_ref(), kind)?;
    series.iter().try_for_each(|(labels, value)| encode(&mut family.encode_family(labels)?, value))
}

/// Returns each bucket's upper bound and its count. The counts are not cumulative.
fn buckets(bounds: &[f64], observed: &Observations) -> Vec<(f64, u64)> {
    let mut buckets: Vec<_> = bounds.iter().chain(&[f64::INFINITY]).map(|&bound| (bound, 0)).collect();
    for &(value, count) in &observed.values {
        buckets[bounds.partition_point(|&bound| bound < value)].1 += count;
    }
    buckets
}
