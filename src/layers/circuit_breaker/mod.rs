//! Stops calling a service that keeps failing, and detects when it has recovered.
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
//! **Defaults.** The circuit opens as soon as the last 10 s have at least 20 calls, and at least 50% of them are
//! errors. It also opens on the 20th error in a row, if the last 10 s had no success. After 5 s it becomes half open
//! and admits one trial call, the probe. The probe's outcome closes or reopens the circuit.
//!
//! A probe is replaced at once if its outcome says nothing about the service: it was dropped, was a bad request or a
//! cache hit, or was rejected by any command. A probe that hangs is replaced when its 5 s lease ends, and its result
//! then no longer opens or closes the circuit. If that result is a slow success, the lease doubles. A streaming probe
//! passes if it is still healthy when its lease ends.
//!
//! A command has one circuit, however many breaker layers it has. Each layer opens the circuit according to its own
//! options, and the layer that opened it decides how it recovers. Except on a server, a breaker inside another breaker
//! of the same command starts a nested call, which is counted separately. Use
//! [`Command::circuit`](crate::Command::circuit) to control the circuit manually.
//!
//! **Reports.** [`Outcome::CircuitOpen`](crate::Outcome::CircuitOpen), with
//! [`retry_after`](crate::Error::retry_after) on the error, and each change of state as a
//! [`Change`](crate::metrics::Change).
//!
//! **Place.** Anywhere. The breaker reads the command's health instead of its own results, so it also sees a timeout
//! outside it, and failures that a fallback inside it hides. To answer calls while the circuit is open, a fallback must
//! be outside the breaker.

mod layer;

pub use self::layer::CircuitBreakerLayer;
pub(crate) use self::layer::admit;
use crate::call::Guarded;
pub use crate::command::Circuit;
use crate::protocol::Plain;

/// The service of [`CircuitBreakerLayer`].
pub type CircuitBreaker<S, P = Plain> = Guarded<CircuitBreakerLayer<P>, S>;
