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
//! **Defaults.** Each endpoint has a command, named `users:a` and in the group `users`, and always has a circuit.
//! tower's [`Balance`](tower::balance::p2c::Balance) picks the less busy of two replicas. One whose circuit is open is
//! left out until it is time for a probe. Five errors in a row open it, if another replica is answering.
//!
//! `docs/replicas.md` has the details.
//!
//! **Reports.** Each call in its replica's command, and in the service's. With no replica left, the latter reports
//! [`Outcome::CircuitOpen`](crate::Outcome::CircuitOpen).
//!
//! **Place.** Innermost. Put limits and timeouts in each replica's stack, and a fallback, a retry or a hedge of the
//! service's command around it. Their further attempts go to a replica that the call has not tried.

mod candidate;
mod chosen;
mod discovery;
mod replica;
mod service;
mod set;
mod step;

pub use self::service::Replicas;
