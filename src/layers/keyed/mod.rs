//! Gives each route, method, host or other key a command and a stack of its own.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Command, KeyedLayer, Outcome, Registry, StandardLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let registry = Registry::new();
//! let per_shard = KeyedLayer::new(&registry, "shard", |id: &u32| Some(id % 4), |command: Command, _shard| {
//!     StandardLayer::new(&command, 32, Duration::from_millis(200))
//! });
//! let service = ServiceBuilder::new().layer(per_shard).service_fn(|id: u32| async move { std::io::Result::Ok(id) });
//!
//! service.oneshot(7).await?;
//! assert_eq!(registry.command("shard:3").snapshot().lifetime[Outcome::Success], 1);
//! # Ok(()) }
//! ```
//!
//! The first closure finds a request's key. The second builds a key's stack when the key is first seen. A key's command
//! is named `name:key`, and is in the group `name` unless the closure chooses another.
//!
//! A request with no key uses the shared command `name`, whose stack the closure builds for `None`. A new key that
//! finds the table full also uses the shared command. Such keys share its limits but must not share a circuit, so the
//! shared circuit is forced closed while they use it.
//!
//! Keys become part of command names, which appear in metrics and logs. To give each customer a quota without showing
//! their keys, use [`RateLimitLayer::per_key`](crate::RateLimitLayer::per_key).
//!
//! A key's stack is stored as a layer, which wraps the inner service again for each call. A layer from another crate
//! must therefore keep its state in the layer value, as tower's `GlobalConcurrencyLimitLayer` does.
//!
//! **Invalid arguments.** For a key, the closure runs inside [`Registry::try_build`](crate::Registry::try_build), so a
//! limit of zero from a tenant's data does not panic. The cause is logged, and the key's calls are rejected as
//! [`CircuitOpen`](crate::ErrorKind::CircuitOpen) with the cause as the error's source. Each call runs the closure
//! again until it succeeds. If another crate's layer has given the stack a result type that cannot hold this rejection,
//! the key uses the shared stack. The shared stack is built by the constructor, where an invalid argument panics.
//!
//! **Defaults.** The table holds 1,000 keys of up to 256 bytes, and evicts a key after ten minutes with no call. A key
//! that has had a success is never evicted to make room. A key that has only failed is evicted when the table is full.
//! Only a few keys are kept that have had nothing but bad requests, such as made-up paths. No key is evicted while one
//! of its calls still counts against a rate limit.
//!
//! **Reports.** Each key's layers report to that key's command. An evicted key's command leaves the registry.
//!
//! **Place.** Put this layer where you would put the stack that it builds.

pub(crate) mod key;
mod layer;
mod overflow;
pub(crate) mod reject;
mod service;
mod stack;
mod table;

pub use self::key::ByClosure;
pub use self::layer::KeyedLayer;
pub use self::service::{Keyed, ResponseFuture};
// Each protocol defines its own keys. They are exported here, where users look for them.
#[allow(unused_imports, reason = "with no protocol's feature there are none")]
pub use crate::integrations::keys::*;
