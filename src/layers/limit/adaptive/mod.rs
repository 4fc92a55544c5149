//! Limits how many calls run at once, and finds that limit by itself.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{AdaptiveLimitLayer, Registry};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(AdaptiveLimitLayer::new(&users))
//!     .service_fn(|id: u32| async move { std::io::Result::Ok(id) });
//!
//! assert_eq!(service.oneshot(7).await.unwrap(), 7);
//! assert_eq!(users.snapshot().limit, Some(20));
//! # }
//! ```
//!
//! **Defaults.** The limit starts at 20 and stays between 3 and 10,000. Under load it settles where calls
//! queue for 30% of the time that a slow one takes, and it halves when most calls time out. While calls
//! are being turned away, it now and then dips below the service's capacity to measure the unloaded latency
//! again. A limit that is not reached grows to no more than twice what is used.
//!
//! It also falls when an HTTP or gRPC dependency sheds calls. On a server whose handlers compute, it sheds the calls
//! that have waited too long to be polled, as a semaphore does.
//!
//! Only successes, timeouts and calls that were dropped late are measured, so fast failures do not pass for
//! speed. A permit ends at the response's head. A command has one adaptive
//! limit, which shares the count of its semaphores.
//!
//! **Reports.** [`Outcome::SemaphoreFull`](crate::Outcome::SemaphoreFull), and the limit in
//! [`CommandSnapshot::limit`](crate::metrics::CommandSnapshot::limit).
//!
//! **Place.** Where a semaphore would be. It sees a timeout on either side of it. Keep retries outside it, or
//! their waits pass for latency.

mod ceiling;
mod estimator;
mod layer;
mod round;
mod state;
mod step;

pub use self::layer::AdaptiveLimitLayer;
use crate::call::Guarded;
use crate::layers::limit::priority::Unranked;
use crate::protocol::Plain;

/// The service of [`AdaptiveLimitLayer`].
pub type AdaptiveLimit<S, P = Plain, R = Unranked> = Guarded<AdaptiveLimitLayer<P, R>, S>;
