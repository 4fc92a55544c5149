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
//! Options make the limit a [token bucket](RateLimitLayer::burst), let calls [wait](RateLimitLayer::max_wait), and give
//! [each key](RateLimitLayer::per_key) a quota. With the feature `redis`, several processes can share a quota.
//! [The manual](crate::manual::quotas) has the details.
//!
//! Layers of one command that describe the same limit share one quota. Layers with different limits each keep their
//! own, so you can stack a limit per second with a limit per hour. [Name](RateLimitLayer::named) such limits, so that
//! settings can tell them apart. If an inner layer of the same command rejects a call, the call is refunded.
//!
//! **Defaults.** The limit is 100 calls a second. The window slides, so no span of one period holds more than the
//! quota. Further calls are rejected at once.
//!
//! **Reports.** A rejected call is [`Outcome::RateLimited`](crate::Outcome::RateLimited), which never counts as an
//! error. The error's [`retry_after`](crate::Error::retry_after) is the time until there is room for a call of that
//! priority.
//!
//! **Place.** Put the limit inside the breaker, the caches and a retry, so that it counts the calls that
//! reach the service. Put it outside the timeout of one attempt, so that waiting for a turn does not count against the
//! service.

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
