//! Balances calls over a service's replicas, and leaves out those that are sick.
//!
//! ```
//! use std::time::Duration;
//! use tower::{Layer, ServiceExt, service_fn};
//! use tower_hystrix::{Registry, Replicas, RetryLayer, StandardLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let registry = Registry::new();
//! let users = registry.command("users");
//! let endpoint = |is_up| service_fn(move |_id: u32| async move { if is_up { Ok("ada") } else { Err("down") } });
//! let endpoints = [("a", endpoint(true)), ("b", endpoint(false))];
//! let stack = |replica| StandardLayer::new(&replica, 32, Duration::from_millis(200));
//! let service = RetryLayer::new(&users).layer(Replicas::fixed(&registry, &users, endpoints, stack));
//!
//! for id in 0..100 {
//!     assert_eq!(service.clone().oneshot(id).await.unwrap(), "ada");
//! }
//! assert!(registry.command("users:b").circuit().state().is_open());
//! # }
//! ```
//!
//! **Defaults.** Each endpoint has a command, such as `users:a`, which is in the group `users` and always has a
//! circuit. tower's [`Balance`](tower::balance::p2c::Balance) draws two replicas and picks the less busy. A replica
//! whose circuit is open gets no calls until it is time for a probe. Five errors in a row open a replica's circuit,
//! provided that another replica is answering. [The manual](crate::manual::replicas) has the details.
//!
//! **Reports.** Each call is counted in its replica's command and in the service's command. If no replica is available,
//! the service's command counts [`Outcome::CircuitOpen`](crate::Outcome::CircuitOpen).
//!
//! **Place.** `Replicas` is the innermost service. Put limits and timeouts in each replica's stack. Put a
//! fallback, a retry or a hedge around `Replicas`, on the service's command. A retry or a hedge then goes to a replica
//! that the call has not tried.

mod candidate;
mod discovery;
mod gate;
mod replica;
mod service;
mod set;
mod step;

pub use self::service::Replicas;
