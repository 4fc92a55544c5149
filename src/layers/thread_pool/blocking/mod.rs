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
//! If the stack has a thread pool inside its timeout, the caller gets the timeout or the fallback at the deadline.
//! Without a pool, blocking work runs on the caller's own thread, so the caller waits until that work returns.
//!
//! A service, a fallback or a pool's job may itself use [`Blocking`]. Async code must `.await` instead.
//! A [`Collapser`](crate::Collapser)'s batch is async code, so give it a thread pool if its work blocks.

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

/// Gives blocking code the timers and sockets that its calls need. See the [module](self).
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

    /// The runtime. Use it to build an async client, or to spawn a source of settings.
    ///
    /// Do not block in a task on it, since that delays every timeout.
    #[must_use]
    pub fn runtime(&self) -> &runtime::Handle {
        &self.runtime
    }

    /// Makes a call, and blocks until it has an answer. The layers and the fallback run on this thread.
    ///
    /// # Errors
    ///
    /// If the service returns one.
    ///
    /// # Panics
    ///
    /// If it is called from async code, which must not block, or if the service panics.
    #[track_caller]
    pub fn execute<S, Request>(&self, service: &S, request: Request) -> Result<S::Response, S::Error>
    where
        S: Service<Request> + Clone,
    {
        // An enclosing timeout cannot drop a call that blocks, so the timeouts inside must enforce its deadline.
        let _deadline = deadline::enter(deadline::current().map(Deadline::unenforced));
        self.block_on(|| service.clone().oneshot(request))
    }

    /// Starts a call in the background, and returns a handle to wait for its answer with.
    ///
    /// The call is admitted or rejected before this returns, and runs on this thread until it first waits.
    /// The rest of it, including any later fallback, runs on other threads with the current [`RequestContext`],
    /// deadline and span.
    ///
    /// # Panics
    ///
    /// If the service panics before it first waits.
    pub fn queue<S, Request>(&self, service: &S, request: Request) -> Queued<Result<S::Response, S::Error>>
    where
        S: Service<Request, Future: Send, Response: Send, Error: Send> + Clone + Send + 'static,
        Request: Send + 'static,
    {
        let _runtime = self.runtime.enter();
        let call = RequestContext::carry(service.clone().oneshot(request)).in_current_span();
        let mut call = Box::pin(Scope::of_caller().run(call));
        // If the call is pending, the next poll registers a real waker.
        let first = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        Queued::new(self.clone(), call, first)
    }

    /// Unlike tokio's `block_on`, this can be nested. A fallback that calls another command needs that.
    #[track_caller]
    fn block_on<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        // This makes tokio panic in async code, where blocking could stall the task that is to wake this thread.
        self.runtime.block_on(std::future::ready(()));
        let _runtime = self.runtime.enter();
        Executor::new().block_on(pin!(start()))
    }
}
