//! Gives each call a [`tracing`] span, with its command and its outcome.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Registry, SpanLayer, TimeoutLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let users = Registry::new().command("users");
//! let service = ServiceBuilder::new()
//!     .layer(SpanLayer::new(&users))
//!     .layer(TimeoutLayer::new(&users, Duration::from_millis(200)))
//!     .service_fn(|id: u32| async move {
//!         tracing::info!(id, "looking up"); // call{command="users"}: looking up id=7
//!         Ok::<_, std::io::Error>(id)
//!     });
//!
//! assert_eq!(service.oneshot(7).await.unwrap(), 7);
//! # }
//! ```
//!
//! **Defaults.** The span is `call`, at level `INFO`, with the target `tower_hystrix::span`. When no
//! subscriber wants it, there is no span and no allocation.
//!
//! **Reports.** `command`, and at the end `outcome`: the [name](crate::Outcome::name) of the last attempt's
//! outcome, which a fallback's answer does not hide. After a good head, the span lasts until the body ends.
//!
//! **Place.** Outermost, since it sees only what is inside it: inside a timeout, a call that runs out of
//! time is `cancelled`. Inside a retry, each attempt has a span.

mod layer;
mod step;

pub use self::layer::SpanLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`SpanLayer`].
pub type Span<S, P = Plain> = Guarded<SpanLayer<P>, S>;
