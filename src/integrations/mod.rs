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
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "reqwest")]
pub mod reqwest;
#[cfg(feature = "zookeeper")]
pub mod zookeeper;

/// The keys that `keyed` offers for each protocol.
pub(crate) mod keys {
    #[cfg(feature = "tonic")]
    pub use super::grpc::keys::ByMethod;
    #[cfg(feature = "http")]
    pub use super::http::keys::ByHost;
    #[cfg(feature = "axum")]
    pub use super::http::routes::{ByEndpoint, ByRoute};
}
