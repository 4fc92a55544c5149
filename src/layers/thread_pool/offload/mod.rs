//! Runs calls on threads of their own, so that blocking code cannot stall the runtime.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_hystrix::{Registry, ThreadPoolLayer, TimeoutLayer, blocking_fn};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let registry = Registry::new();
//! let files = registry.command("files");
//! let pool = registry.thread_pool("disk").threads(4).queue(8).build()?;
//! let service = ServiceBuilder::new()
//!     .layer(TimeoutLayer::new(&files, Duration::from_secs(30)))
//!     .layer(ThreadPoolLayer::new(&files, &pool))
//!     .service(blocking_fn(|path: &str| std::fs::metadata(path)));
//!
//! assert!(service.oneshot(".").await?.is_dir());
//! # Ok(()) }
//! ```
//!
//! Readiness, `call` and the future all run on the pool's thread, one call to a thread. The caller's
//! runtime is entered there but not blocked on, so timers, sockets and blocking clients all work. The
//! tracing span, the [`RequestContext`](crate::RequestContext) and whatever
//! [`carry`](ThreadPoolLayer::carry) takes along are there during the call, and gone after.
//!
//! **Defaults.** Ten threads and no queue. Exactly `threads + queue` calls are admitted, and the rest are
//! rejected at once. A call from one of the pool's own threads never queues. A job whose caller has left
//! never starts, and a running one is dropped at its next await. Blocking code holds its thread until it
//! returns, and can ask [`is_cancelled`]. A call for which the system has no thread is rejected too.
//!
//! **Reports.** [`Outcome::PoolFull`](crate::Outcome::PoolFull), and a
//! [`PoolSnapshot`](crate::metrics::PoolSnapshot). A panic becomes an error whose source is
//! [`Panicked`](crate::Panicked).
//!
//! **Place.** Innermost. A timeout outside it frees the caller while the thread is still blocked.

mod blocking_fn;
mod carry;
mod job;
mod layer;
mod mailbox;
mod step;

pub use self::blocking_fn::{BlockingFn, BlockingFuture, blocking_fn};
pub use self::job::is_cancelled;
pub use self::layer::ThreadPoolLayer;
use crate::call::Guarded;
pub use crate::layers::thread_pool::pool::{ThreadPool, ThreadPoolBuilder};
use crate::protocol::Plain;

/// The service of [`ThreadPoolLayer`].
pub type ThreadPoolService<S, P = Plain> = Guarded<ThreadPoolLayer<P>, S>;
