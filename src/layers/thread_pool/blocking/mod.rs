//! Calls a guarded service from code that has no async runtime: Hystrix's `execute` and `queue`.
//!
//! ```
//! use std::time::Duration;
//! use tower::ServiceBuilder;
//! use tower_hystrix::{Blocking, Registry, StandardLayer, blocking_fn};
//!
//! # fn main() -> Result<(), tower::BoxError> {
//! let registry = Registry::new();
//! let files = registry.command("files");
//! let pool = registry.thread_pool("disk").threads(4).build()?;
//! let is_dir = ServiceBuilder::new()
//!     .layer(StandardLayer::new(&files, 8, Duration::from_secs(30)).thread_pool(&pool))
//!     .service(blocking_fn(|path: &str| std::fs::metadata(path).map(|metadata| metadata.is_dir())));
//!
//! let blocking = Blocking::new()?;
//! let queued = blocking.queue(&is_dir, "..");
//! assert!(blocking.execute(&is_dir, ".")?);
//! assert!(queued.wait()?);
//! # Ok(()) }
//! ```
//!
//! With a thread pool inside the timeout, the caller has its timeout or its fallback at the deadline.
//! Without one, blocking work runs on the caller's own thread, and nothing can free that before it returns.
//!
//! A service, a fallback or a pool's job may itself use [`Blocking`]. Async code must `.await` instead.
//! That includes a [`Collapser`](crate::Collapser)'s batch, which needs a thread pool for work that blocks.

mod queued;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::{io, thread};

use tokio::runtime;
use tokio::sync::oneshot;
use tower::{Service, ServiceExt};
use tracing::Instrument;

pub use self::queued::Queued;
use crate::call::Scope;
use crate::context::RequestContext;
use crate::context::deadline::{self, Deadline};
use crate::layers::thread_pool::pool::Executor;

/// Lends blocking code the timers and sockets that its calls need. See the [module](self).
///
/// It has one thread, which runs a tokio runtime until the last clone and the last queued call are gone.
/// Make one for the program and clone it.
#[derive(Clone, Debug)]
pub struct Blocking {
    runtime: runtime::Handle,
    _keeps_running: Arc<oneshot::Sender<()>>,
}

impl Blocking {
    /// Starts the thread.
    ///
    /// # Errors
    ///
    /// If the operating system refuses the runtime or its thread.
    pub fn new() -> io::Result<Self> {
        const NAME: &str = "tower-hystrix";
        let runtime = runtime::Builder::new_current_thread().enable_all().thread_name(NAME).build()?;
        let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel());
        thread::Builder::new().name(NAME.into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { runtime: handle, _keeps_running: Arc::new(running) })
    }

    /// The runtime, to build an async client in or to spawn a source of settings on. A task that blocks
    /// there holds up every timeout.
    #[must_use]
    pub fn runtime(&self) -> &runtime::Handle {
        &self.runtime
    }

    /// Makes a call, and blocks until it has an answer. The layers and the fallback run on this thread.
    ///
    /// # Errors
    ///
    /// As the service.
    ///
    /// # Panics
    ///
    /// In async code, which must not block, or if the service does.
    #[track_caller]
    pub fn execute<S, Request>(&self, service: &S, request: Request) -> Result<S::Response, S::Error>
    where
        S: Service<Request> + Clone,
    {
        // An enclosing timeout cannot drop a call that blocks, so those inside must keep its deadline.
        let _deadline = deadline::enter(deadline::current().map(Deadline::unenforced));
        self.block_on(|| service.clone().oneshot(request))
    }

    /// Starts a call, which goes on by itself, and returns the handle that collects its answer.
    ///
    /// The call is admitted or rejected before this returns, and runs on this thread until it first waits.
    /// The rest of it, a late fallback included, runs on others, with the current [`RequestContext`],
    /// deadline and span.
    ///
    /// # Panics
    ///
    /// If the service does before it first waits.
    pub fn queue<S, Request>(&self, service: &S, request: Request) -> Queued<Result<S::Response, S::Error>>
    where
        S: Service<Request, Future: Send, Response: Send, Error: Send> + Clone + Send + 'static,
        Request: Send + 'static,
    {
        let _runtime = self.runtime.enter();
        let call = RequestContext::carry(service.clone().oneshot(request)).in_current_span();
        let mut call = Box::pin(Scope::of_caller().run(call));
        // If it is pending, the next poll asks again with a real waker.
        let first = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        Queued::new(self.clone(), call, first)
    }

    /// Tokio's own `block_on` cannot nest, as a fallback that calls another command needs.
    #[track_caller]
    fn block_on<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        // Tokio refuses this in async code, where blocking could keep the very task that wakes us from running.
        self.runtime.block_on(std::future::ready(()));
        let _runtime = self.runtime.enter();
        Executor::new().block_on(pin!(start()))
    }
}
