//! Tries a failed call again, within a budget.
//!
//! ```
//! use std::sync::atomic::{AtomicBool, Ordering};
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Action, Registry, RetryLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let users = Registry::new().command("users");
//! let is_up = AtomicBool::new(false);
//! let service = ServiceBuilder::new()
//!     .layer(RetryLayer::new(&users))
//!     .service_fn(|_id: u32| async { if is_up.swap(true, Ordering::Relaxed) { Ok("ada") } else { Err("down") } });
//!
//! assert_eq!(service.oneshot(7).await.unwrap(), "ada");
//! assert_eq!(users.snapshot().lifetime[Action::Retried], 1);
//! # }
//! ```
//!
//! **Defaults.** Up to three attempts. The wait starts at 50 ms and doubles up to 5 s, less up to half at
//! random. A longer `Retry-After`, gRPC pushback or [`retry_after`](crate::Error::retry_after) is waited out,
//! with up to a quarter more at random, and one over 5 s ends the call. A hundred calls earn 15 retries, a minute
//! earns one, and 10 can be saved up: see [`Command::retry_budget`](crate::Command::retry_budget).
//!
//! Failures, timeouts and full limits are retried. Bad requests, requested fallbacks and open circuits are
//! not, and no attempt starts past a deadline. The caller gets the answer of the last attempt.
//!
//! A plain request is cloned. An HTTP or gRPC request is sent again only if it is marked [`Idempotent`], or
//! if its method is idempotent and it is no conditional write. Its body must be at most 64 KiB. A stream that fails
//! after a good head is not retried.
//!
//! **Reports.** An outcome for each attempt, and [`Action::Retried`](crate::Action::Retried),
//! [`BudgetSpent`](crate::Action::BudgetSpent) or [`NotReplayable`](crate::Action::NotReplayable).
//!
//! **Place.** Inside the fallback, and outside the breaker and the limits, so that a call holds no permit
//! while it waits. A timeout inside it covers one attempt, and a timeout outside covers them all.

mod layer;
mod plan;
mod step;

pub use self::layer::RetryLayer;
use crate::call::Guarded;
pub use crate::layers::retry::replay::{ByProtocol, CopyWith, Idempotent};
use crate::protocol::Plain;

/// The service of [`RetryLayer`].
pub type Retry<S, P = Plain, C = ByProtocol> = Guarded<RetryLayer<P, C>, S>;
