//! A registry's metrics through an OpenTelemetry [`Meter`].
//!
//! ```
//! use tower_hystrix::Registry;
//!
//! let registry = Registry::new();
//! // After your provider has been installed.
//! tower_hystrix::opentelemetry::register(&registry, &opentelemetry::global::meter("tower-hystrix"));
//! ```
//!
//! The metrics are those that Prometheus gets, and `docs/metrics.md` lists them. Each collection reads
//! one snapshot, so calls pay nothing for it.
//!
//! The collecting thread adds what is new since the last collection to ordinary counters and histograms, so
//! counts stay true when a command is removed and made again. A histogram gets a value for each call, each
//! within 2%. A counter appears with its first count, since the SDK keeps 2,000 series of an instrument unless
//! a view allows more.

mod reader;

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;

use self::reader::{Instrument, Reader};
use crate::command::registry::Registry;
use crate::integrations::export::{Kind, Labels, METRICS, Metric};

/// Reports every command and pool of `registry`, those that come later included, for as long as the
/// meter's provider lives. Call it once for a registry and a provider.
pub fn register(registry: &Registry, meter: &Meter) {
    let instruments = METRICS.iter().filter_map(|&Metric { name, unit, help, kind }| match kind {
        Kind::Counter(read) => {
            Some(Instrument::Counter(meter.u64_counter(name).with_unit(unit).with_description(help).build(), read))
        }
        Kind::Histogram(bounds, read) => {
            let histogram = meter.f64_histogram(name).with_unit(unit).with_description(help);
            Some(Instrument::Histogram(histogram.with_boundaries(bounds.to_vec()).build(), read))
        }
        Kind::Gauge(_) => None,
    });
    let reader = Arc::new(Reader::new(registry, instruments.collect()));
    for &Metric { name, unit, help, kind } in METRICS {
        let Kind::Gauge(read) = kind else { continue };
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
