//! Timeouts, circuit breakers, concurrency limits and fallbacks for tower, so that one sick dependency cannot take your
//! service down.
//!
//! The [guide](manual::guide) takes a plain axum service to production in about ten minutes, and the [manual] covers
//! the rest.
//!
//! # Guard a query
//!
//! A [`Guard`] protects any future, such as a database query or an HTTP request, and gives its own error back.
//!
//! ```
//! use std::time::Duration;
//! use tower_hystrix::{Guard, Registry, StandardLayer};
//!
//! # async fn fetch_name(_: &(), _id: u32) -> std::io::Result<String> { Ok("ada".to_owned()) }
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! # let pool = ();
//! let registry = Registry::new();
//! // A circuit breaker, at most 20 calls at once, and a timeout of 1 s.
//! let db = Guard::new(StandardLayer::new(&registry.command("db"), 20, Duration::from_secs(1)));
//!
//! let name = db.run(fetch_name(&pool, 7)).await?;
//! # assert_eq!(name, "ada");
//! # Ok(()) }
//! ```
//!
//! # Guard a route
//!
//! With the feature `axum`, the same layer mounts on a route. It answers 503 when the limit is full or the circuit is
//! open, and 504 on a timeout.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use std::time::Duration;
//! use axum::{Router, routing::get};
//! use tower_hystrix::{Registry, StandardLayer};
//!
//! let registry = Registry::new();
//! let layers = StandardLayer::new(&registry.http_server("search"), 200, Duration::from_secs(2));
//! let app: Router = Router::new().route("/search", get(async || "results").layer(layers));
//! # }
//! ```
//!
//! # Choose your own layers
//!
//! A [`Command`] is a name for one dependency or route, and a [`Registry`] holds an application's commands. All layers
//! built from a command share its counts, its circuit and its concurrency limit. They wrap any tower service in
//! [any order](manual::layers), and count each call once.
//!
//! | To | Use |
//! |---|---|
//! | Get a breaker, a limit and a timeout in one line | [`StandardLayer`] |
//! | Guard a future, such as a query, in place of a service | [`guard`] |
//! | Give up on slow calls | [`timeout`] |
//! | Stop calling what keeps failing | [`circuit_breaker`] |
//! | Give a default answer when a call fails | [`fallback`] |
//! | Limit how many calls run at once | [`semaphore`], [`adaptive`], [`priority`] |
//! | Limit how many calls start in a period | [`rate_limit`] |
//! | Run blocking code, or make calls from it | [`thread_pool`], [`blocking`] |
//! | Try a failed or slow call again | [`retry`], [`hedge`] |
//! | Make fewer calls | [`request_cache`], [`cache`], [`collapser`] |
//! | Give each route, method or host its own layers | [`keyed`] |
//! | Watch and retune | [`metrics`], [`span`], [`context`], [`settings`] |
//!
//! # Features
//!
//! The layers above need no cargo feature. Each integration is a feature:
//!
//! | Feature | Adds |
//! |---|---|
//! | `http`, `axum` | commands for HTTP servers and clients; `axum` lets fallbacks and errors be `IntoResponse` |
//! | `tonic` | commands for gRPC servers and clients |
//! | `reqwest` | layers around reqwest's client or in reqwest-middleware; a [`Guard`] judges reqwest's statuses |
//! | `balance` | `Replicas`, which balances over endpoints and leaves out the sick ones |
//! | `config`, `zookeeper` | settings from a watched file, from the environment, or from `ZooKeeper` |
//! | `redis` | one rate limit for many processes |
//! | `dashboard` | a live page, and Hystrix's event stream |
//! | `prometheus`, `opentelemetry`, `metrics` | exporters |
//! | `testing` | mocks, assertions and fault injection |
//! | `full` | all but `zookeeper` and `redis` |

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod context;
#[cfg(doc)]
pub mod manual;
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
pub use self::integrations::redis as redis_store;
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
