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
//! OpenTelemetry has no histogram that can be observed. So the collecting thread records what is new since
//! the last collection into ordinary ones, a value for each call, each within 2%. A counter appears with its
//! first count, since the SDK keeps 2,000 series of an instrument unless a view allows more.

mod reader;

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrumentBuilder, Meter};

use self::reader::Reader;
use crate::command::registry::Registry;
use crate::integrations::export::{Kind, Labels, METRICS, Metric, Read};

/// Reports every command and pool of `registry`, those that come later included, for as long as the
/// meter's provider lives. Call it once for a registry and a provider.
pub fn register(registry: &Registry, meter: &Meter) {
    let histograms = METRICS.iter().filter_map(|metric| {
        let Kind::Histogram(bounds, read) = metric.kind else { return None };
        let histogram = meter.f64_histogram(metric.name).with_unit(metric.unit).with_description(metric.help);
        Some((histogram.with_boundaries(bounds.to_vec()).build(), read))
    });
    let reader = Arc::new(Reader::new(registry, histograms));
    for metric in METRICS {
        match metric.kind {
            Kind::Counter(read) => {
                observing(meter.u64_observable_counter(metric.name), metric, read, &reader).build();
            }
            Kind::Gauge(read) => {
                observing(meter.u64_observable_gauge(metric.name), metric, read, &reader).build();
            }
            Kind::Histogram(..) => {}
        }
    }
}

fn observing<'a, I>(
    instrument: AsyncInstrumentBuilder<'a, I, u64>,
    metric: &'static Metric,
    read: Read<u64>,
    reader: &Arc<Reader>,
) -> AsyncInstrumentBuilder<'a, I, u64> {
    let reader = reader.clone();
    instrument.with_unit(metric.unit).with_description(metric.help).with_callback(move |observer| {
        for (labels, value) in read(&reader.snapshot_for(metric.name)) {
            if value > 0 || matches!(metric.kind, Kind::Gauge(_)) {
                observer.observe(value, &attributes(&labels));
            }
        }
    })
}

fn attributes(labels: &Labels<'_>) -> Vec<KeyValue> {
    labels.iter().map(|&(key, value)| KeyValue::new(key, Arc::<str>::from(value))).collect()
}
