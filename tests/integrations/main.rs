//! HTTP, gRPC, settings files, the dashboard and the exporters. The modules are those of `src/integrations`.

mod config;
mod dashboard;
mod export;
mod grpc;
mod http;
mod latest_error;
mod reqwest;
#[path = "../support/mod.rs"]
mod support;
