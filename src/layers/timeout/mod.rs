//! Gives up on a call that takes too long.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{ErrorKind, Registry, TimeoutLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(TimeoutLayer::new(&users, Duration::from_millis(200)))
//!     .service_fn(|_id: u32| std::future::pending::<std::io::Result<String>>());
//!
//! assert_eq!(service.oneshot(7).await.unwrap_err().kind(), ErrorKind::Timeout);
//! # }
//! ```
//!
//! **Defaults.** The timeout is one second. It runs from this layer's `call` to the response's head, and includes the
//! wait for the inner service to be ready. On an HTTP client, a response body also times out if it
//! [stalls](TimeoutLayer::body_idle). Other bodies have no limit. On a gRPC client, the timeout covers the whole of a
//! call that is declared unary, and does not apply to a call that is declared streaming.
//!
//! **Reports.** [`Outcome::Timeout`](crate::Outcome::Timeout). If a call blocks its thread for 10 ms or more and passes
//! the deadline, it counts as a timeout when it returns, and one warning is logged. An answer that was ready in time is
//! delivered even if it is polled late.
//!
//! **Place.** Put it outside the thread pool, so that it can free the caller from blocking code. Put it inside the
//! fallback, so that the fallback can answer a timeout.

mod layer;
mod step;

pub(crate) use self::layer::TimeoutArgs;
pub use self::layer::{Fixed, PerRequest, TimeoutLayer};
pub(crate) use self::step::TimeoutStep;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`TimeoutLayer`].
pub type Timeout<S, P = Plain, D = Fixed> = Guarded<TimeoutLayer<P, D>, S>;
