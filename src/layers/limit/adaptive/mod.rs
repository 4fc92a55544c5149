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
//! Under load, the limit settles where calls queue for 30% of the time that a slow call takes. It halves when most
//! calls time out, and it also falls when an HTTP or gRPC dependency sheds calls. While it is rejecting calls, it
//! sometimes dips below the service's capacity to measure the unloaded latency again. A limit that is not reached grows
//! to at most twice the concurrency in use.
//!
//! The limit measures only successes, timeouts and calls that were dropped late, so fast failures do not make the
//! service look fast. A permit ends at the response's head. A command has one adaptive limit, which counts the same
//! permits as the command's semaphores.
//!
//! On a server whose handlers are CPU-bound, this layer also sheds the calls that have waited too long to be polled, as
//! a semaphore does.
//!
//! **Defaults.** The limit starts at 20, and stays between 3 and 10,000.
//!
//! **Reports.** A rejected call is [`Outcome::SemaphoreFull`](crate::Outcome::SemaphoreFull). The current limit is in
//! [`CommandSnapshot::limit`](crate::metrics::CommandSnapshot::limit).
//!
//! **Place.** Put this layer where a semaphore would be. It sees a timeout whether that is inside or outside
//! it. Put retries outside it, because it would otherwise measure their waits as latency.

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
