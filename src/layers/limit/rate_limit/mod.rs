//! Limits how many calls start in a period of time.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{RateLimitLayer, Registry};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let mail = Registry::new().command("mail");
//! let service = ServiceBuilder::new()
//!     .layer(RateLimitLayer::new(&mail, 1, Duration::from_secs(1)))
//!     .service_fn(|_to: &str| async { std::io::Result::Ok(()) });
//!
//! service.clone().oneshot("ada").await.unwrap();
//! let error = service.oneshot("grace").await.unwrap_err();
//! assert_eq!(error.retry_after(), Some(Duration::from_secs(1)));
//! # }
//! ```
//!
//! **Defaults.** 100 calls a second. No period holds more than the quota, wherever it starts, and the rest are
//! rejected at once. Options make it a [token bucket](RateLimitLayer::burst), let calls
//! [wait](RateLimitLayer::max_wait), and give [each key](RateLimitLayer::per_key) a quota. With the feature `redis`,
//! several processes can share one. `docs/quotas.md` has the details.
//!
//! Layers of one command that describe the same limit share it. Others keep their own, so a limit for each second
//! can be stacked with one for each hour. Give those [names](RateLimitLayer::named), for settings to tell them apart.
//! A call that a layer of the command further in rejects is refunded.
//!
//! **Reports.** [`Outcome::RateLimited`](crate::Outcome::RateLimited), which never counts as an error. The
//! error's [`retry_after`](crate::Error::retry_after) is the time until there is room for a call of that priority.
//!
//! **Place.** Inside the breaker, the caches and a retry, so that it counts the calls which reach the service.
//! Outside the timeout of one attempt, so that the wait for a turn is not held against the service.

mod admit;
mod key;
mod layer;
pub(crate) mod ledger;
pub(crate) mod log;
mod queue;
mod quota;
mod spec;
mod step;
pub(crate) mod table;

pub use self::key::{Key, PerKey, Unkeyed};
pub use self::layer::RateLimitLayer;
use crate::call::Guarded;
use crate::layers::limit::priority::Unranked;
use crate::protocol::Plain;

/// The service of [`RateLimitLayer`].
pub type RateLimit<S, P = Plain, R = Unranked, K = Unkeyed> = Guarded<RateLimitLayer<P, R, K>, S>;
