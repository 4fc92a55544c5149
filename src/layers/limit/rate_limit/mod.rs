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
//!     .layer(RateLimitLayer::new(&mail, 10, Duration::from_secs(1)).burst(1))
//!     .service_fn(|_to: &str| async { std::io::Result::Ok(()) });
//!
//! service.clone().oneshot("ada").await.unwrap();
//! let error = service.oneshot("grace").await.unwrap_err();
//! assert_eq!(error.retry_after(), Some(Duration::from_millis(100)));
//! # }
//! ```
//!
//! **Defaults.** 100 calls a second. Calls are earned evenly, one period's worth can be saved up, and that
//! much is there at the start. The rest are rejected at once.
//!
//! Layers of one command with the same rate share what has been earned. Layers with different rates keep
//! their own, so a limit for each second can be stacked with one for each hour.
//!
//! **Reports.** [`Outcome::RateLimited`](crate::Outcome::RateLimited), which never counts as an error. The
//! error's [`retry_after`](crate::Error::retry_after) is the time until a call of that priority is earned.
//!
//! **Place.** Inside the breaker and the caches, so that only calls which reach the service use the rate up.
//! Inside a retry, which then waits for just that long.

mod bucket;
mod layer;

pub use self::layer::RateLimitLayer;
use crate::call::Guarded;
use crate::layers::limit::priority::Unranked;
use crate::protocol::Plain;

/// The service of [`RateLimitLayer`].
pub type RateLimit<S, P = Plain, R = Unranked> = Guarded<RateLimitLayer<P, R>, S>;
