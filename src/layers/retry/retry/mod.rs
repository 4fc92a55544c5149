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
//! Failures, timeouts and rejections by a limit are retried. Bad requests, requested fallbacks and open circuits are
//! not, and no attempt starts after a deadline. The caller gets the answer of the last attempt.
//!
//! A plain request is cloned. An HTTP or gRPC request is sent again only if it is marked [`Idempotent`], or if its
//! method is idempotent and it is not a conditional write. Its body must be at most 64 KiB. A stream that fails after a
//! successful head is not retried.
//!
//! **Defaults.** A call gets up to three attempts. The wait starts at 50 ms and doubles up to 5 s, and jitter shortens
//! each wait by up to half.
//!
//! A service can ask for a longer wait with `Retry-After`, gRPC pushback or [`retry_after`](crate::Error::retry_after).
//! The retry then waits for that long, plus up to a quarter of jitter. If the service asks for over 5 s, the call ends.
//!
//! Retries come from a [budget](crate::Command::retry_budget). A hundred calls earn 15 retries, each minute earns one,
//! and 10 can be saved up.
//!
//! **Reports.** Each attempt has an outcome. The actions are [`Retried`](crate::Action::Retried),
//! [`BudgetSpent`](crate::Action::BudgetSpent) and [`NotReplayable`](crate::Action::NotReplayable).
//!
//! **Place.** Put the retry inside the fallback. Put it outside the breaker and the limits, so that a call
//! holds no permit while it waits. A timeout inside the retry covers one attempt, and a timeout outside covers all.

mod config;
mod layer;
mod step;

pub use self::layer::RetryLayer;
use crate::call::Guarded;
pub use crate::layers::retry::replay::{ByProtocol, CopyWith, Idempotent};
use crate::protocol::Plain;

/// The service of [`RetryLayer`].
pub type Retry<S, P = Plain, C = ByProtocol> = Guarded<RetryLayer<P, C>, S>;
