//! Protocols, sources of settings and readers of metrics. Each is behind a feature.

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "dashboard")]
pub mod dashboard;
#[cfg(any(feature = "metrics", feature = "opentelemetry", feature = "prometheus"))]
pub(crate) mod export;
#[cfg(feature = "tonic")]
pub mod grpc;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "zookeeper")]
pub mod zookeeper;
