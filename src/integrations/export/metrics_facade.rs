//! A registry's metrics through the [`metrics`] facade, to whichever recorder is installed.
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
//! The metrics have the names that Prometheus gets, and `docs/metrics.md` lists them. The facade cannot ask
//! for a value, so each round reads one snapshot and records what is new. Calls pay nothing for it.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics::{Label, Unit};
use tokio::time::{self, MissedTickBehavior};

use super::growth::{Growth, Tracker};
use super::{Kind, Labels, METRICS, Metric};
use crate::command::registry::Registry;

/// Records every command and pool of a registry, those that come later included. See the [module](self).
///
/// Keep one for a registry, since each would count every call.
#[derive(Debug)]
pub struct Exporter {
    tracker: Tracker,
}

impl Exporter {
    /// An exporter that has recorded nothing yet.
    #[must_use]
    pub fn new(registry: &Registry) -> Self {
        Self { tracker: Tracker::new(registry) }
    }

    /// Records what has happened since the last time, and each gauge's value now.
    pub fn publish(&mut self) {
        let growth = self.tracker.advance();
        for metric in METRICS {
            record(metric, &growth);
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

/// Each histogram's name and the upper bounds of its buckets, which only a recorder's own builder can set.
pub fn buckets() -> impl Iterator<Item = (String, &'static [f64])> {
    METRICS.iter().filter_map(|metric| match metric.kind {
        Kind::Histogram(bounds, _) => Some((name(metric), bounds)),
        _ => None,
    })
}

fn record(metric: &Metric, growth: &Growth) {
    let name = name(metric);
    match metric.kind {
        Kind::Counter(read) => {
            metrics::describe_counter!(name.clone(), metric.help);
            // Also with no gain, so that a counter is there from zero and `rate` sees the first failure.
            for (of, gain) in growth.counter(read) {
                metrics::counter!(name.clone(), labels(&of)).increment(gain);
            }
        }
        Kind::Gauge(read) => {
            metrics::describe_gauge!(name.clone(), metric.help);
            // A series cannot be removed, and a command that is gone must not stay open or busy.
            let mut values: BTreeMap<_, _> = read(&growth.before).into_iter().map(|(of, _)| (of, 0)).collect();
            values.extend(read(&growth.now));
            for (of, value) in values {
                metrics::gauge!(name.clone(), labels(&of)).set(value as f64);
            }
        }
        Kind::Histogram(_, read) => {
            let unit = if metric.is_in_seconds() { Unit::Seconds } else { Unit::Count };
            metrics::describe_histogram!(name.clone(), unit, metric.help);
            for (of, values) in growth.histogram(read) {
                let histogram = metrics::histogram!(name.clone(), labels(&of));
                for (value, count) in values {
                    histogram.record_many(value, count as usize);
                }
            }
        }
    }
}

fn name(metric: &Metric) -> String {
    let unit = if metric.is_in_seconds() { "_seconds" } else { "" };
    let total = if matches!(metric.kind, Kind::Counter(_)) { "_total" } else { "" };
    format!("{}{unit}{total}", metric.name.replace('.', "_"))
}

fn labels(labels: &Labels<'_>) -> Vec<Label> {
    labels.iter().map(|&(key, value)| Label::new(key, value.to_owned())).collect()
}
