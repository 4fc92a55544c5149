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
//! Entries live in the [`RequestContext`](crate::RequestContext), and belong to the layer value and its
//! clones. Concurrent calls with one key share one inner call, which survives its first caller's leaving.
//! With no context, calls pass through, with one warning in the log.
//!
//! **Defaults.** 1,024 keys for each request. Only successes are kept.
//!
//! **Reports.** [`Outcome::CacheHit`](crate::Outcome::CacheHit), also for a caller that shared another's call.
//!
//! **Place.** Outermost, so that a hit meets no other layer.

mod layer;
mod step;

pub use self::layer::RequestCacheLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`RequestCacheLayer`].
pub type RequestCache<S, F, K, P = Plain> = Guarded<RequestCacheLayer<F, K, P>, S>;
