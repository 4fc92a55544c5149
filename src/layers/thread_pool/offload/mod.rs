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
//! The service's `poll_ready`, its `call` and its future all run on a thread of the pool, and each thread runs one call
//! at a time. The thread enters the caller's runtime but does not use its `block_on`, so timers, sockets and blocking
//! clients all work. The call also sees the caller's tracing span, its [`RequestContext`](crate::RequestContext) and
//! any values that you [`carry`](ThreadPoolLayer::carry). The next call on that thread does not.
//!
//! **Defaults.**
//! - A pool has ten threads and no queue. It admits exactly `threads + queue` calls, and rejects the rest at once. It
//!   also rejects a call if the operating system cannot start a thread for it.
//! - A call that is made from one of the pool's own threads never queues.
//! - If a caller stops waiting, its job does not start, or is dropped at its next await if it has started. Blocking
//!   code holds its thread until it returns, but can check [`is_cancelled`].
//!
//! **Reports.** [`Outcome::PoolFull`](crate::Outcome::PoolFull), and a
//! [`PoolSnapshot`](crate::metrics::PoolSnapshot). A panic becomes an error whose source is
//! [`Panicked`](crate::Panicked).
//!
//! **Place.** Put it innermost. A timeout outside it can then release the caller while the thread is still blocked.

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
