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
//! **Defaults.** One second, from this layer's `call` to the response's head. The wait for the inner
//! service to be ready is part of that time. An HTTP client's body may not [stall](TimeoutLayer::body_idle), and other
//! bodies have no limit. On a gRPC client it covers the whole of a call that is declared unary, and nothing of one that
//! is declared streaming.
//!
//! **Reports.** [`Outcome::Timeout`](crate::Outcome::Timeout). A call that blocks its thread past the
//! deadline, for 10 ms or more, is a timeout when it returns, with one warning in the log. An answer that was ready in time
//! but polled late is delivered.
//!
//! **Place.** Outside the thread pool, or it cannot free a caller from blocking code. Inside the fallback,
//! or the fallback cannot answer a timeout.

mod layer;
mod step;

pub(crate) use self::layer::TimeoutArgs;
pub use self::layer::{Fixed, PerRequest, TimeoutLayer};
pub(crate) use self::step::TimeoutStep;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`TimeoutLayer`].
pub type Timeout<S, P = Plain, D = Fixed> = Guarded<TimeoutLayer<P, D>, S>;
