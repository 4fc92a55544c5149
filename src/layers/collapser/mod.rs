//! Combines the calls that arrive within a time window into one call to a batch service.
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
//! The batch service gets each key once, in order of arrival, and answers with pairs of key and value in any order.
//! If the batch fails, all of its callers fail. If the answer leaves a key out, only that key's callers fail, with
//! [`NoAnswer::Missing`]. An [item's own error](Collapser::with_item_errors) also fails only that key's callers.
//!
//! A caller that leaves does not affect the others. A key is not sent if nobody waits for it, and a running batch is
//! dropped once all of its callers have left.
//!
//! Each batch runs as a task on the runtime of its first caller. No caller's deadline applies to it.
//!
//! **Defaults.** Only calls from the same [`RequestContext`](crate::RequestContext) share a batch, which runs in that
//! context. Without a context, each call is sent alone, and one warning is logged. Use [`global`](Collapser::global)
//! to batch across requests. A batch is sent every 10 ms, counted from the first call, or as soon as it has 1,000
//! keys.
//!
//! **Reports.** Each batch counts as one call of the command, and missing or failed items do not change its outcome.
//! Each caller counts as an [`Action::Collapsed`](crate::Action::Collapsed). The number of keys in each batch is
//! recorded in [`batch_sizes`](crate::metrics::CommandSnapshot::batch_sizes).
//!
//! **Place.** Put the command's layers around the batch service, where a timeout does not include the wait for the
//! window. Layers around the collapser see single keys. Give those layers a separate command, or keys and batches
//! will be counted together.

mod batch;
mod error;
mod future;
mod queue;
mod service;

pub use self::error::NoAnswer;
pub use self::future::ResponseFuture;
pub use self::service::Collapser;
