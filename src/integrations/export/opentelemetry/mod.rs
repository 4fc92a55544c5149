//! Exports a registry's metrics through an OpenTelemetry [`Meter`].
//!
//! ```
//! use tower_hystrix::Registry;
//!
//! let registry = Registry::new();
//! // After your provider has been installed.
//! tower_hystrix::opentelemetry::register(&registry, &opentelemetry::global::meter("tower-hystrix"));
//! ```
//!
//! **Defaults.** The provider decides when to collect. Each collection reads one snapshot, so exporting adds no cost
//! to calls.
//!
//! **Reports.** The metrics are the same as in Prometheus. [The manual](crate::manual::metrics) lists them. Each collection adds what is
//! new to ordinary counters and histograms, so counts stay correct when a command is removed and created again. A
//! histogram gets one value for each call, accurate to 2%. A counter's series appears only once it is above zero,
//! because the SDK keeps at most 2,000 series for an instrument unless a view allows more.

mod reader;

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;

use self::reader::{Instrument, Reader};
use crate::command::registry::Registry;
use crate::integrations::export::{Labels, METRICS, Metric, MetricKind};

/// Reports every command and pool of `registry`, including those that are created later, for as long as the meter's
/// provider lives. Call this only once for each registry and provider.
pub fn register(registry: &Registry, meter: &Meter) {
    let instruments = METRICS.iter().filter_map(|&Metric { name, unit, help, kind }| match kind {
        MetricKind::Counter(read) => {
            Some(Instrument::Counter(meter.u64_counter(name).with_unit(unit).with_description(help).build(), read))
        }
        MetricKind::Histogram(bounds, read) => {
            let histogram = meter.f64_histogram(name).with_unit(unit).with_description(help);
            Some(Instrument::Histogram(histogram.with_boundaries(bounds.to_vec()).build(), read))
        }
        MetricKind::Gauge(_) => None,
    });
    let reader = Arc::new(Reader::new(registry, instruments.collect()));
    for &Metric { name, unit, help, kind } in METRICS {
        let MetricKind::Gauge(read) = kind else { continue };
        let reader = reader.clone();
        let gauge = meter.u64_observable_gauge(name).with_unit(unit).with_description(help);
        let gauge = gauge.with_callback(move |observer| {
            for (labels, value) in read(&reader.snapshot_for(name)) {
                observer.observe(value, &attributes(&labels));
            }
        });
        gauge.build();
    }
}

fn attributes(labels: &Labels<'_>) -> Vec<KeyValue> {
    labels.iter().map(|&(key, value)| KeyValue::new(key, Arc::<str>::from(value))).collect()
}
