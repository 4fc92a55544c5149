//! A kit for testing code that uses these layers.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::testing::{Mock, Reply, assert_counts};
//! use tower_hystrix::{Outcome, Registry, TimeoutLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let users = Registry::new().command("users");
//! let mock = Mock::new(Reply::ok("ada")).script([Reply::hang()]);
//! let service = ServiceBuilder::new().layer(TimeoutLayer::new(&users, Duration::from_secs(1))).service(mock.clone());
//!
//! assert!(service.clone().oneshot(7).await.is_err());
//! assert_eq!(service.oneshot(8).await.unwrap(), "ada");
//! assert_eq!(mock.requests(), [7, 8]);
//! assert_counts(&users, &[(Outcome::Timeout, 1), (Outcome::Success, 1)]);
//! # }
//! ```
//!
//! Mocks and layers use tokio's clock, so pause it to make tests fast and exact. Paused time does not wait for OS
//! threads, so build any thread pool with [`inline`](crate::ThreadPoolBuilder::inline).
//!
//! [`Mock`] is a service with scripted replies, and a [`Gate`] holds its calls until the test releases them.
//! [`set_circuit`] puts a circuit in any state, and [`FaultLayer`] injects failures and delays.

mod checks;
mod circuit;
pub mod fault;
mod gate;
#[cfg(all(test, tower_hystrix_shuttle))]
pub(crate) mod interleavings;
mod mock;
mod reply;

pub use self::checks::{assert_actions, assert_counts, assert_idle, wait_for_event};
pub use self::circuit::set_circuit;
pub use self::fault::FaultLayer;
pub use self::gate::Gate;
pub use self::mock::Mock;
pub use self::reply::{MockError, Reply};
