//! Starts a second attempt beside a slow one, and takes the first answer.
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
//! **Defaults.** The second attempt starts at the 95th percentile of the command's latest 1,000 answers, and
//! not before there are 50. It comes from the budget that retries use. None starts past a deadline or while the
//! circuit is not closed.
//!
//! A plain request is cloned. An HTTP or gRPC request is hedged only if its method is safe, as `GET` is, or it is
//! marked [`Idempotent`](crate::retry::Idempotent).
//!
//! If one attempt fails, the call waits for the other. A first attempt that fails before the delay is
//! not hedged: that is a retry's job.
//!
//! **Reports.** [`Action::Hedged`](crate::Action::Hedged), [`BudgetSpent`](crate::Action::BudgetSpent) or
//! [`NotReplayable`](crate::Action::NotReplayable), and an outcome for each attempt. The loser is dropped and
//! counts as cancelled.
//!
//! **Place.** Inside the retry, and outside the limits and the thread pool, so that each attempt takes room
//! of its own. Put a balancer inside it, so that the second attempt can reach another server.

mod latencies;
mod layer;
mod step;

pub use self::layer::HedgeLayer;
use crate::call::Guarded;
use crate::layers::retry::replay::ByProtocol;
use crate::protocol::Plain;

/// The service of [`HedgeLayer`].
pub type Hedge<S, P = Plain, C = ByProtocol> = Guarded<HedgeLayer<P, C>, S>;
