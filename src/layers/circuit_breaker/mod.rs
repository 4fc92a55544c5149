//! Stops calling a service that keeps failing, and finds out when it is well again.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{CircuitBreakerLayer, ErrorKind, Registry};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(CircuitBreakerLayer::new(&users).min_calls(2))
//!     .service_fn(|_id: u32| async { Err::<String, _>("down") });
//!
//! for kind in [ErrorKind::Failure, ErrorKind::Failure, ErrorKind::CircuitOpen] {
//!     assert_eq!(service.clone().oneshot(7).await.unwrap_err().kind(), kind);
//! }
//! # }
//! ```
//!
//! **Defaults.** The circuit opens on the call that makes at least 20 calls in 10 s, of which 50% are
//! errors, or on the 20th error in a row if the last 10 s had no success. After 5 s it is half open: one probe
//! goes through, and its outcome closes or reopens the circuit.
//!
//! A probe that ends with no verdict (dropped, a bad request, a cache hit, a rejection by any command) is replaced at
//! once. One that hangs is replaced when its 5 s lease ends, and its result then changes no state. If it
//! turns out to have been a slow success, the lease doubles. A stream that is still healthy
//! when its lease ends has passed.
//!
//! A command has one circuit. Each breaker layer opens it by its own options, and the one that opened it
//! decides how it recovers. A breaker inside another of the same command starts a nested call, which has a count of
//! its own, except on a server. [`Command::circuit`](crate::Command::circuit) steers it by hand.
//!
//! **Reports.** [`Outcome::CircuitOpen`](crate::Outcome::CircuitOpen), with
//! [`retry_after`](crate::Error::retry_after) on the error, and each change of state as a
//! [`Change`](crate::metrics::Change).
//!
//! **Place.** Anywhere: it reads the command's health, not its own results, so it also sees a timeout
//! outside it and failures that a fallback inside it hides. Only a fallback outside it answers an open circuit.

mod layer;

pub use self::layer::CircuitBreakerLayer;
pub(crate) use self::layer::admit;
use crate::call::Guarded;
pub use crate::command::Circuit;
use crate::protocol::Plain;

/// The service of [`CircuitBreakerLayer`].
pub type CircuitBreaker<S, P = Plain> = Guarded<CircuitBreakerLayer<P>, S>;
