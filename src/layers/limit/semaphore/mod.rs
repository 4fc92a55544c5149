//! Limits how many calls run at once.
//!
//! ```
//! use tower::{Service, ServiceBuilder};
//! use tower_hystrix::{ErrorKind, Registry, SemaphoreLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let users = Registry::new().command("users");
//! let mut service = ServiceBuilder::new()
//!     .layer(SemaphoreLayer::new(&users, 1))
//!     .service_fn(|_id: u32| std::future::pending::<std::io::Result<String>>());
//!
//! let _first = service.call(7);
//! assert_eq!(service.call(8).await.unwrap_err().kind(), ErrorKind::SemaphoreFull);
//! # }
//! ```
//!
//! **Defaults.** Ten calls may run at once, and further calls are rejected immediately. A call holds its permit until
//! the response's head arrives. All semaphore layers of a command share one count, and each applies its own limit to
//! it.
//!
//! On a server with CPU-heavy handlers, the layer also sheds calls that have waited too long to be polled.
//! `docs/overload.md` gives the rule.
//!
//! With a [`queue`](SemaphoreLayer::queue), calls wait for a permit instead of being rejected. They can wait only at a
//! command's outermost limit, because a call that has passed that limit already holds its permit.
//!
//! **Reports.** [`Outcome::SemaphoreFull`](crate::Outcome::SemaphoreFull). It does not count against the service's
//! health unless you set [`Command::count_rejections`](crate::Command::count_rejections).
//!
//! **Place.** Put it inside the fallback, so that a running fallback holds no permit. A semaphore does not limit
//! blocking work that continues after its timeout. Use a thread pool for that.

mod admit;
mod layer;
mod queue;

pub(crate) use self::admit::{LimitArgs, Next, SemaphoreStep};
pub use self::layer::SemaphoreLayer;
use crate::call::Guarded;
use crate::layers::limit::priority::Unranked;
use crate::protocol::Plain;

/// The service of [`SemaphoreLayer`].
pub type Semaphore<S, P = Plain, R = Unranked> = Guarded<SemaphoreLayer<P, R>, S>;
