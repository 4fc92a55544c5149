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
//! The second closure builds a key's stack when the key is first seen. Its command is named `name:key` and
//! starts in the group `name`. Requests with no key, or with a new one when there is no room, share the
//! command `name`, for which the closure gets `None`. Keys with no room share its limits but not a circuit: while
//! there are any, its circuit is forced closed.
//!
//! Keys become names, which metrics and logs show. For a quota for each customer, use
//! [`RateLimitLayer::per_key`](crate::RateLimitLayer::per_key).
//!
//! The stack is kept as a layer and wraps the inner service anew for each call. So a layer from another
//! crate must keep its state in the layer value, as tower's `GlobalConcurrencyLimitLayer` does.
//!
//! **Defaults.** 1,000 keys of up to 256 bytes, each forgotten after ten idle minutes. A key that has had a
//! success never makes way for another. One that has only failed does when there is no room, and of those
//! that have had nothing but bad requests, as a made-up path has, only a few are kept. No key is forgotten
//! while one of its calls still counts against a rate limit.
//!
//! **Reports.** Nothing of its own. A forgotten key's command leaves the registry.
//!
//! **Place.** Wherever its stack belongs.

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
// The keys of the protocols are defined with them, and are listed here only to be found beside their layer.
#[allow(unused_imports, reason = "with no protocol's feature there are none")]
pub use crate::integrations::keys::*;
