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
//! **Defaults.** Ten calls, and the rest are rejected at once. A permit is held until the response's head
//! comes. All semaphore layers of a command share one count, and each applies its own limit.
//!
//! On a server whose handlers compute, it also sheds the calls that have waited too long to be polled.
//! `docs/overload.md` has the rule.
//!
//! With a [`queue`](SemaphoreLayer::queue), calls wait their turn instead. Only a command's outermost limit
//! can wait, since a call that has passed that one already holds its permit.
//!
//! **Reports.** [`Outcome::SemaphoreFull`](crate::Outcome::SemaphoreFull), which is no error of the service's
//! unless [`Command::count_rejections`](crate::Command::count_rejections) says so.
//!
//! **Place.** Inside the fallback, so that a fallback holds no permit. It does not bound blocking work
//! that outlives its timeout: a thread pool does.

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
