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
//! **Defaults.** The span is named `call`, and has the level `INFO` and the target `tower_hystrix::span`. If no
//! subscriber enables it, the layer creates no span and allocates nothing.
//!
//! **Reports.** The span has the field `command`, and gets the field `outcome` when the call ends. That is the
//! [name](crate::Outcome::name) of the last attempt's outcome, even if a fallback answered. If a response's head is a
//! success, the span lasts until the body ends.
//!
//! **Place.** Outermost, because the span sees only the layers inside it. Inside a timeout, it records a call that
//! runs out of time as `cancelled`. Inside a retry, each attempt gets its own span.

mod layer;
mod step;

pub use self::layer::SpanLayer;
use crate::call::Guarded;
use crate::protocol::Plain;

/// The service of [`SpanLayer`].
pub type Span<S, P = Plain> = Guarded<SpanLayer<P>, S>;
