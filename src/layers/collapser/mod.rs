//! Turns the calls that come within a window into one call to a batch service.
//!
//! ```
//! use std::collections::HashMap;
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Collapser, Outcome, Registry, RequestContext, StandardLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower::BoxError> {
//! let users = Registry::new().command("users");
//! let load_many = ServiceBuilder::new()
//!     .layer(StandardLayer::new(&users, 8, Duration::from_millis(200)))
//!     .service_fn(|ids: Vec<u32>| async {
//!         std::io::Result::Ok(ids.into_iter().map(|id| (id, format!("user {id}"))).collect::<HashMap<_, _>>())
//!     });
//! let load = Collapser::new(&users, load_many).max_batch(100);
//!
//! let both = async { tokio::try_join!(load.clone().oneshot(7), load.clone().oneshot(8)) };
//! assert_eq!(RequestContext::new().scope(both).await?, ("user 7".into(), "user 8".into()));
//! assert_eq!(users.snapshot().lifetime[Outcome::Success], 1);
//! # Ok(()) }
//! ```
//!
//! The batch service gets each key once, in order of arrival, and answers with pairs in any order. A failed
//! batch fails all of its callers. A key that it leaves out fails only the callers of that key, with
//! [`NoAnswer::Missing`], and so does an [item's own error](Collapser::with_item_errors). A caller that
//! leaves harms nobody: its key is not sent, and a batch is dropped once nobody waits for it.
//!
//! Each batch is a task on the runtime of its first caller, bound by no caller's deadline.
//!
//! **Defaults.** Only the calls of one [`RequestContext`](crate::RequestContext) share a batch, which runs
//! in that context. With no context, each call is sent alone, with one warning in the log.
//! [`global`](Collapser::global) batches across requests. Batches leave every 10 ms, counted from the first
//! call, or at once with 1,000 keys.
//!
//! **Reports.** Each batch is one call of the command, whatever its items say. Each caller is an
//! [`Action::Collapsed`](crate::Action::Collapsed), and the numbers of keys are the snapshot's
//! [`batch_sizes`](crate::metrics::CommandSnapshot::batch_sizes).
//!
//! **Place.** The command's layers go around the batch service, so a timeout leaves the window out. Layers
//! around the collapser see single keys. Give them a command of their own, or keys and batches are counted
//! together.

mod batch;
mod error;
mod future;
mod queue;
mod service;

pub use self::error::NoAnswer;
pub use self::future::ResponseFuture;
pub use self::service::Collapser;
