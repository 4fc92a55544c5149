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
//! Everything runs on tokio's clock, so pause it. A thread pool needs
//! [`inline`](crate::ThreadPoolBuilder::inline) for that.

mod checks;
mod circuit;
pub mod fault;
mod gate;
#[cfg(all(test, tower_hystrix_shuttle))]
pub(crate) mod interleavings;
#[cfg(all(doctest, feature = "full", feature = "zookeeper", feature = "redis"))]
mod manual;
mod mock;
mod reply;

pub use self::checks::{assert_actions, assert_counts, assert_idle, wait_for_event};
pub use self::circuit::set_circuit;
pub use self::fault::FaultLayer;
pub use self::gate::Gate;
pub use self::mock::Mock;
pub use self::reply::{MockError, Reply};
