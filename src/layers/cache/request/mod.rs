//! Remembers answers for the length of one incoming request.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Outcome, Registry, RequestCacheLayer, RequestContext};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(RequestCacheLayer::new(&users, |id: &u32| Some(*id)))
//!     .service_fn(|id: u32| async move { std::io::Result::Ok(format!("user {id}")) });
//!
//! let request = RequestContext::new();
//! request.scope(service.clone().oneshot(7)).await?;
//! request.scope(service.clone().oneshot(7)).await?;
//! assert_eq!(users.snapshot().lifetime[Outcome::CacheHit], 1);
//! # Ok(()) }
//! ```
//!
//! Entries are stored in the current [`RequestContext`](crate::RequestContext). A layer and its clones share them, and
//! two layers that were built separately do not. Concurrent calls with the same key share one call to the service,
//! which goes on if the first caller is dropped. If there is no context, nothing is cached and one warning is logged.
//!
//! **Defaults.** Each request stores up to 1,024 keys. Only successes are stored.
//!
//! **Reports.** [`Outcome::CacheHit`](crate::Outcome::CacheHit) for a hit, and for a caller that shared another's call.
//!
//! **Place.** Put it outermost, so that a hit skips every other layer.

mod layer;
mod step;

pub use self::layer::RequestCacheLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`RequestCacheLayer`].
pub type RequestCache<S, F, K, P = Plain> = Guarded<RequestCacheLayer<F, K, P>, S>;
