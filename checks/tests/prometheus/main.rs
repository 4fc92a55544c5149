//! The exporter and the files in `docs/monitoring`, on a real Prometheus. `.ci/checks/prometheus` runs these.

mod alerts;
mod fleet;
mod server;
#[path = "../../../tests/support/mod.rs"]
mod support;
