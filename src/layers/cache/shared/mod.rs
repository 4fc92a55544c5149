//! Remembers answers for a while, for all callers.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{CacheLayer, Outcome, Registry};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let users = Registry::new().command("users");
//! let cache = CacheLayer::new(&users, Duration::from_secs(60), |id: &u32| Some(*id));
//! let service = ServiceBuilder::new()
//!     .layer(cache.clone())
//!     .service_fn(|id: u32| async move { std::io::Result::Ok(format!("user {id}")) });
//!
//! service.clone().oneshot(7).await?;
//! service.clone().oneshot(7).await?;
//! assert_eq!(users.snapshot().lifetime[Outcome::CacheHit], 1);
//! cache.invalidate(&7);
//! # Ok(()) }
//! ```
//!
//! A layer and its clones share their entries. Two layers that were built separately do not, even on one command.
//! The key must include everything that the answer depends on, such as who is asking.
//!
//! Concurrent calls with the same key share one call to the service, which goes on if the first caller is dropped.
//! Since that call serves them all, it runs without any caller's [`RequestContext`](crate::RequestContext) or deadline.
//!
//! **Defaults.**
//! - The cache holds up to 1,024 entries and 64 MiB, and serves no stale answers. Expired entries are freed while it is
//!   in use.
//! - Only successes are stored. A bad request, such as "not found", removes the key's earlier answer.
//! - If a fallback supplied any part of an answer, that answer is neither stored nor given to another caller.
//! - An HTTP response is stored only if it says how long it stays fresh, unless you call `assume_public` on the layer.
//!
//! **Reports.** [`Outcome::CacheHit`](crate::Outcome::CacheHit) for a hit, and for a caller that shared another's call.
//! [`Action::StaleServed`](crate::Action::StaleServed) when an expired entry replaces a failure.
//!
//! **Place.** Put it inside the fallback and outside the other layers. A hit then takes no permit, and a stale entry
//! can answer a timeout or an open circuit.

mod layer;

pub use self::layer::CacheLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`CacheLayer`].
pub type Cache<S, F, K, P = Plain> = Guarded<CacheLayer<F, K, P>, S>;
