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
//! Entries belong to the layer value and its clones, not to the command. Concurrent calls with one key
//! share one inner call, which survives its first caller's leaving and runs with no caller's
//! [`RequestContext`](crate::RequestContext) or deadline. The key must hold everything that the answer
//! depends on, such as who is asking.
//!
//! **Defaults.** 1,024 entries in at most 64 MiB, and no stale answers. Expired entries are freed while the cache is
//! in use. Only successes are kept, and a bad request, such as "not found", removes the key's earlier answer. An
//! answer that any fallback had a part in is neither kept nor handed to another caller. An HTTP response is kept
//! only if it states its freshness, unless the layer is told to `assume_public`.
//!
//! **Reports.** [`Outcome::CacheHit`](crate::Outcome::CacheHit), also for a caller that shared another's
//! call, and [`Action::StaleServed`](crate::Action::StaleServed).
//!
//! **Place.** Inside the fallback and outside the rest, so that hits take no permit and a stale entry can
//! answer a timeout or an open circuit.

mod layer;

pub use self::layer::CacheLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`CacheLayer`].
pub type Cache<S, F, K, P = Plain> = Guarded<CacheLayer<F, K, P>, S>;
