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
//! | Guard a future, such as a query, in place of a service | [`guard`] |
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
//! | `reqwest` | the layers around reqwest's client or in reqwest-middleware, and its statuses on plain commands |
//! | `balance` | `Replicas`: a command for each endpoint, under tower's balancer |
//! | `config`, `zookeeper` | settings from a watched file, from the environment, or from `ZooKeeper` |
//! | `redis` | one rate limit for many processes |
//! | `dashboard` | a live page, and Hystrix's event stream |
//! | `prometheus`, `opentelemetry`, `metrics` | exporters |
//! | `testing` | mocks, assertions and fault injection |
//! | `full` | all but `zookeeper` and `redis` |
//!
//! The package's `docs` folder is the manual. Start with `docs/layers.md`, on choosing and ordering layers.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod context;
pub mod metrics;
pub mod protocol;
pub mod settings;
#[cfg(feature = "testing")]
pub mod testing;

mod call;
mod command;
mod error;
mod integrations;
mod layers;
mod outcome;
mod runtime;

#[cfg(feature = "config")]
pub use self::integrations::config;
#[cfg(feature = "dashboard")]
pub use self::integrations::dashboard;
#[cfg(feature = "metrics")]
pub use self::integrations::export::metrics_facade;
#[cfg(feature = "opentelemetry")]
pub use self::integrations::export::opentelemetry;
#[cfg(feature = "prometheus")]
pub use self::integrations::export::prometheus;
#[cfg(feature = "tonic")]
pub use self::integrations::grpc;
#[cfg(feature = "http")]
pub use self::integrations::http;
#[cfg(feature = "redis")]
pub use self::integrations::redis;
#[cfg(feature = "reqwest")]
pub use self::integrations::reqwest as reqwest_client;
#[cfg(feature = "zookeeper")]
pub use self::integrations::zookeeper;
pub use self::layers::cache::{request as request_cache, shared as cache};
pub use self::layers::limit::{adaptive, priority, rate_limit, semaphore};
#[cfg(feature = "balance")]
pub use self::layers::replicas::{self, Replicas};
pub use self::layers::retry::{hedge, retry};
pub use self::layers::thread_pool::{blocking, offload as thread_pool};
pub use self::layers::{circuit_breaker, collapser, fallback, guard, keyed, span, timeout};

pub use self::adaptive::AdaptiveLimitLayer;
pub use self::blocking::Blocking;
pub use self::cache::CacheLayer;
pub use self::call::{Guarded, ResponseFuture};
pub use self::circuit_breaker::CircuitBreakerLayer;
pub use self::collapser::Collapser;
pub use self::command::Command;
pub use self::command::registry::Registry;
pub use self::context::{RequestContext, RequestContextLayer};
pub use self::error::{CallError, Error, ErrorKind, Panicked, UseFallback};
pub use self::fallback::{FallbackError, FallbackLayer};
pub use self::guard::{Guard, time_left};
pub use self::hedge::HedgeLayer;
pub use self::keyed::KeyedLayer;
pub use self::layers::rejection::Rejection;
pub use self::layers::shared::Shared;
pub use self::layers::standard::{Standard, StandardLayer};
pub use self::metrics::{CircuitState, Event, Snapshot};
pub use self::outcome::{Action, Outcome, Verdict};
pub use self::priority::Priority;
pub use self::protocol::Protocol;
pub use self::rate_limit::RateLimitLayer;
pub use self::request_cache::RequestCacheLayer;
pub use self::retry::RetryLayer;
pub use self::semaphore::SemaphoreLayer;
pub use self::span::SpanLayer;
pub use self::thread_pool::{ThreadPool, ThreadPoolBuilder, ThreadPoolLayer, blocking_fn, is_cancelled};
pub use self::timeout::TimeoutLayer;
