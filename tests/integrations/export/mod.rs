//! What each exporter reports.

mod metrics_facade;
mod opentelemetry;
mod prometheus;
