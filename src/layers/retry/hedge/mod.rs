//! Starts a second attempt when the first is slow, and takes whichever answer comes first.
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering};
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{HedgeLayer, Registry};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let users = Registry::new().command("users");
//! let next = AtomicU64::new(900);
//! let service = ServiceBuilder::new()
//!     .layer(HedgeLayer::new(&users).delay(Duration::from_millis(20)))
//!     .service_fn(|_id: u32| async {
//!         let millis = next.swap(10, Ordering::Relaxed);
//!         tokio::time::sleep(Duration::from_millis(millis)).await;
//!         std::io::Result::Ok(millis)
//!     });
//!
//! assert_eq!(service.oneshot(7).await.unwrap(), 10);
//! # }
//! ```
//!
//! A plain request is cloned. An HTTP or gRPC request is hedged only if its method is safe, as `GET` is, or if it is
//! marked [`Idempotent`](crate::retry::Idempotent).
//!
//! If one attempt fails, the call waits for the other. If the first attempt fails before the delay has passed, no
//! second attempt starts. Use a retry for that case.
//!
//! **Defaults.** The second attempt starts at the 95th percentile of the latency of the command's latest 1,000 answers.
//! No call is hedged until there have been 50 answers. Hedges spend from the same budget as retries. No second attempt
//! starts after a deadline, or while the circuit is not closed.
//!
//! **Reports.** Each attempt has an outcome. The attempt that loses is dropped, and counts as cancelled. The actions
//! are [`Hedged`](crate::Action::Hedged), [`BudgetSpent`](crate::Action::BudgetSpent) and
//! [`NotReplayable`](crate::Action::NotReplayable).
//!
//! **Place.** Put the hedge inside the retry. Put it outside the limits and the thread pool, so that each
//! attempt takes its own permit. Put a balancer inside the hedge, so that the second attempt can reach another server.

mod latencies;
mod layer;
mod step;

pub use self::layer::HedgeLayer;
use crate::call::Guarded;
use crate::layers::retry::replay::ByProtocol;
use crate::protocol::Plain;

/// The service of [`HedgeLayer`].
pub type Hedge<S, P = Plain, C = ByProtocol> = Guarded<HedgeLayer<P, C>, S>;
