//! Exports a registry's metrics through the [`metrics`] facade, to whichever recorder is installed.
//!
//! ```
//! use std::time::Duration;
//! use tower_hystrix::{Registry, metrics_facade::Exporter};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let registry = Registry::new();
//! // After your recorder has been installed.
//! tokio::spawn(Exporter::new(&registry).run(Duration::from_secs(5)));
//! # }
//! ```
//!
//! **Defaults.** Nothing is recorded until you call [`Exporter::run`] or [`Exporter::publish`]. The facade cannot
//! poll for values, so each `publish` reads one snapshot and records what has changed. This adds no cost to calls.
//!
//! **Reports.** The metrics have the same names as in Prometheus. [The manual](crate::manual::metrics) lists them.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics::{Label, Unit};
use tokio::time::{self, MissedTickBehavior};

use super::delta::{Delta, DeltaTracker};
use super::{Labels, METRICS, Metric, MetricKind};
use crate::command::registry::Registry;

/// Records every command and pool of a registry, including those that are created later. See the [module](self).
///
/// Use only one exporter for a registry, because each exporter counts every call.
#[derive(Debug)]
pub struct Exporter {
    tracker: DeltaTracker,
}

impl Exporter {
    /// Creates an exporter that has recorded nothing yet.
    #[must_use]
    pub fn new(registry: &Registry) -> Self {
        Self { tracker: DeltaTracker::new(registry) }
    }

    /// Records the counts and times that are new since the last call, and each gauge's current value.
    pub fn publish(&mut self) {
        let delta = self.tracker.advance();
        for metric in METRICS {
            record(metric, &delta);
        }
    }

    /// [Publishes](Self::publish) at once and then every `period`, until the future is dropped.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    pub async fn run(mut self, period: Duration) {
        let mut interval = time::interval(period);
        interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            interval.tick().await;
            self.publish();
        }
    }
}

/// Returns each histogram's name and the upper bounds of its buckets. The facade cannot set buckets, so pass these to
/// your recorder's builder.
pub fn buckets() -> impl Iterator<Item = (String, &'static [f64])> {
    METRICS.iter().filter_map(|metric| match metric.kind {
        MetricKind::Histogram(bounds, _) => Some((name(metric), bounds)),
        _ => None,
    })
}

fn record(metric: &Metric, delta: &Delta) {
    let name = name(metric);
    match metric.kind {
        MetricKind::Counter(read) => {
            metrics::describe_counter!(name.clone(), metric.help);
            // Increment by zero too, so that a counter exists from the start and Prometheus's `rate` sees the first
            // failure.
            for (series, increase) in delta.counter(read) {
                metrics::counter!(name.clone(), labels(&series)).increment(increase);
            }
        }
        MetricKind::Gauge(read) => {
            metrics::describe_gauge!(name.clone(), metric.help);
            // The facade cannot remove a series, so set a removed command's gauges to zero. Otherwise it would look
            // open or busy for ever.
            let mut values: BTreeMap<_, _> = read(&delta.before).into_iter().map(|(series, _)| (series, 0)).collect();
            values.extend(read(&delta.now));
            for (series, value) in values {
                metrics::gauge!(name.clone(), labels(&series)).set(value as f64);
            }
        }
        MetricKind::Histogram(_, read) => {
            let unit = if metric.is_in_seconds() { Unit::Seconds } else { Unit::Count };
            metrics::describe_histogram!(name.clone(), unit, metric.help);
            for (series, values) in delta.histogram(read) {
                let histogram = metrics::histogram!(name.clone(), labels(&series));
                for (value, count) in values {
                    histogram.record_many(value, count as usize);
                }
            }
        }
    }
}

fn name(metric: &Metric) -> String {
    let unit = if metric.is_in_seconds() { "_seconds" } else { "" };
    let total = if matches!(metric.kind, MetricKind::Counter(_)) { "_total" } else { "" };
    format!("{}{unit}{total}", metric.name.replace('.', "_"))
}

fn labels(labels: &Labels<'_>) -> Vec<Label> {
    labels.iter().map(|&(key, value)| Label::new(key, value.to_owned())).collect()
}
