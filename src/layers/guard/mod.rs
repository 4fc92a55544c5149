//! Runs any future, such as a query, a Redis command or an HTTP request, through a stack of layers.
//!
//! ```
//! use std::{io, time::Duration};
//! use tower_hystrix::{CallError, Guard, Registry, StandardLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let files = Guard::new(StandardLayer::new(&Registry::new().command("files"), 20, Duration::from_secs(30)));
//!
//! let path = String::from("no such file");
//! let result = files.run(tokio::fs::read(&path)).await;
//! assert!(matches!(result, Err(CallError::Inner(error)) if error.kind() == io::ErrorKind::NotFound));
//! # }
//! ```
//!
//! **Defaults.** A guard has none of its own. Its layers are built from a plain command, and treat the future as their
//! request, so they behave as they do around a service.
//!
//! A timeout drops the future, but that does not cancel work that the future has already sent to a dependency. Use
//! [`time_left`] to pass the deadline on.
//!
//! **Reports.** Whatever its layers report. Every run is counted as a separate call, even inside another call of the
//! same command.

mod bounds;
mod future;
mod runner;

use std::fmt;
use std::time::Duration;

use tower_layer::Layer;

pub use self::bounds::{RunsClosure, RunsFuture};
pub use self::future::Run;
pub use self::runner::{Once, Repeat, Runner};
use crate::context::deadline;
pub use crate::error::InnerError;
use crate::layers::standard::StandardLayer;
use crate::runtime::clock::Tick;

/// Runs futures through the layers `L`. See the [module](self).
///
/// One guard can run futures of any type. Clones share their state, and cloning costs the same as cloning the stack.
pub struct Guard<L: Layer<Runner> = StandardLayer> {
    stack: L::Service,
}

impl<L: Layer<Runner, Service: Clone>> Guard<L> {
    /// Creates a guard from one layer, a tuple of layers, or a `ServiceBuilder`. The first layer is the outermost.
    #[must_use]
    pub fn new(layers: L) -> Self {
        Self { stack: layers.layer(Runner) }
    }

    /// Runs the future as one call. The call starts when the returned future is first polled.
    ///
    /// The future may borrow. Its value and its error must be `'static`, because classifiers are looked up by type.
    #[inline]
    pub fn run<F, T, E, Kind, Call>(&self, future: F) -> Run<L::Service, Once<F::IntoFuture, E>, Call, T, E>
    where
        F: IntoFuture<Output = Result<T, E>>,
        E: InnerError<Kind>,
        L::Service: RunsFuture<Once<F::IntoFuture, E>, T, Call>,
    {
        Run::new(self.stack.clone(), Once::new(future.into_future()))
    }

    /// Runs the future that `make` returns. A retry or a hedge calls a clone of `make` for each further attempt.
    ///
    /// Use this only for work that is safe to do twice.
    #[inline]
    pub fn run_with<G, F, T, E, Kind, Call>(&self, make: G) -> Run<L::Service, Repeat<G, E>, Call, T, E>
    where
        G: FnOnce() -> F + Clone,
        F: IntoFuture<Output = Result<T, E>>,
        E: InnerError<Kind>,
        L::Service: RunsClosure<Repeat<G, E>, T, Call>,
    {
        Run::new(self.stack.clone(), Repeat::new(make))
    }
}

impl<L: Layer<Runner, Service: Clone>> Clone for Guard<L> {
    fn clone(&self) -> Self {
        Self { stack: self.stack.clone() }
    }
}

impl<L: Layer<Runner>> fmt::Debug for Guard<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}

/// Returns the time until the nearest enclosing timeout or deadline, or `None` if there is none.
///
/// Call it inside a guarded future or service, and pass the result to the dependency, so that the dependency gives up
/// when the caller does.
///
/// ```
/// # use std::time::Duration;
/// # use tower_hystrix::{Guard, Registry, TimeoutLayer, time_left};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let guard = Guard::new(TimeoutLayer::new(&Registry::new().command("db"), Duration::from_secs(2)));
/// let left = guard.run(async { time_left().ok_or("no deadline") }).await;
/// assert_eq!(left.unwrap(), Duration::from_secs(2));
/// # }
/// ```
#[must_use]
pub fn time_left() -> Option<Duration> {
    deadline::current().map(|deadline| Duration::from_nanos(deadline.at.since(Tick::now())))
}
