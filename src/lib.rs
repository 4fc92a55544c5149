//! Layers for tower that keep one sick dependency from taking a service down.
//!
//! ```
//! use std::{io, time::Duration};
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{CircuitBreakerLayer, FallbackLayer, Outcome, Registry, SemaphoreLayer, TimeoutLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower::BoxError> {
//! let registry = Registry::new();
//! let users = registry.command("users");
//! let service = ServiceBuilder::new()
//!     .layer(FallbackLayer::value(&users, "guest"))
//!     .layer(CircuitBreakerLayer::new(&users))
//!     .layer(SemaphoreLayer::new(&users, 32))
//!     .layer(TimeoutLayer::new(&users, Duration::from_millis(200)))
//!     .service_fn(|_id: u32| std::future::pending::<io::Result<&str>>());
//!
//! assert_eq!(service.oneshot(7).await?, "guest");
//! assert_eq!(users.snapshot().lifetime[Outcome::Timeout], 1);
//! # Ok(()) }
//! ```
//!
//! A [`Registry`] holds an application's [`Command`]s, one for each dependency. Layers built from one command
//! share its counts, circuit and permits. They stack in any order, return one [`Error`], and count each call once.
//!
//! | To | Use |
//! |---|---|
//! | Get the usual stack in one line | [`StandardLayer`] |
//! | Give up on slow calls | [`timeout`] |
//! | Stop calling what keeps failing | [`circuit_breaker`] |
//! | Answer anyway | [`fallback`] |
//! | Bound the calls in flight | [`semaphore`], [`adaptive`], [`priority`] |
//! | Bound the calls in a period | [`rate_limit`] |
//! | Run blocking code, or call from it | [`thread_pool`], [`blocking`] |
//! | Try again | [`retry`], [`hedge`] |
//! | Make fewer calls | [`request_cache`], [`cache`], [`collapser`] |
//! | Keep a stack for each route, method or host | [`keyed`] |
//! | Watch and retune | [`metrics`], [`span`], [`context`], [`settings`] |
//!
//! None of those needs a cargo feature. The integrations do:
//!
//! | Feature | Adds |
//! |---|---|
//! | `http`, `axum` | commands for HTTP servers and clients; `axum` lets fallbacks and errors be `IntoResponse` |
//! | `tonic` | commands for gRPC servers and clients |
//! | `config`, `zookeeper` | settings from a watched file, or from `ZooKeeper` |
//! | `dashboard` | a live page, and Hystrix's event stream |
//! | `prometheus`, `opentelemetry` | exporters |
//! | `testing` | mocks, assertions and fault injection |
//! | `full` | all but `zookeeper` |
//!
//! The package's `docs` folder is the manual. Start with `docs/layers.md`, on choosing and ordering layers.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod adaptive;
pub mod blocking;
pub mod cache;
pub mod circuit_breaker;
pub mod collapser;
pub mod context;
pub mod fallback;
pub mod hedge;
pub mod keyed;
pub mod metrics;
pub mod priority;
pub mod protocol;
pub mod rate_limit;
pub mod request_cache;
pub mod retry;
pub mod semaphore;
pub mod settings;
pub mod span;
pub mod thread_pool;
pub mod timeout;

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "dashboard")]
pub mod dashboard;
#[cfg(feature = "tonic")]
pub mod grpc;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "opentelemetry")]
pub mod opentelemetry;
#[cfg(feature = "prometheus")]
pub mod prometheus;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "zookeeper")]
pub mod zookeeper;

#[cfg(any(feature = "opentelemetry", feature = "prometheus"))]
mod export;
#[cfg(all(test, tower_hystrix_shuttle))]
mod interleavings;
#[cfg(all(doctest, feature = "full", feature = "zookeeper"))]
mod manual;

mod admission;
mod attempts;
mod backoff;
mod call;
mod circuit;
mod clock;
mod command;
mod error;
mod outcome;
mod pool;
mod recycled;
mod registry;
mod replay;
mod reuse;
mod shared;
mod standard;
mod sync;
mod timer;

pub use self::adaptive::AdaptiveLimitLayer;
pub use self::blocking::Blocking;
pub use self::cache::CacheLayer;
pub use self::call::{Guarded, ResponseFuture};
pub use self::circuit_breaker::CircuitBreakerLayer;
pub use self::collapser::Collapser;
pub use self::command::Command;
pub use self::context::{RequestContext, RequestContextLayer};
pub use self::error::{Error, ErrorKind, Panicked, UseFallback};
pub use self::fallback::{FallbackError, FallbackLayer};
pub use self::hedge::HedgeLayer;
pub use self::keyed::KeyedLayer;
pub use self::metrics::{CircuitState, Event, Snapshot};
pub use self::outcome::{Action, Outcome, Verdict};
pub use self::priority::Priority;
pub use self::protocol::Protocol;
pub use self::rate_limit::RateLimitLayer;
pub use self::registry::Registry;
pub use self::request_cache::RequestCacheLayer;
pub use self::retry::RetryLayer;
pub use self::semaphore::SemaphoreLayer;
pub use self::shared::Shared;
pub use self::span::SpanLayer;
pub use self::standard::{Standard, StandardLayer};
pub use self::thread_pool::{ThreadPool, ThreadPoolBuilder, ThreadPoolLayer, blocking_fn, is_cancelled};
pub use self::timeout::TimeoutLayer;
