//! Puts any future through a stack of layers: a query, a Redis command, an HTTP request.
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
//! The layers are those of a plain command, and the future is the request that goes through them. So they decide and
//! report as they do around a service. Every run is a call of its own, even inside another of the same command.
//!
//! A timeout drops the future, but cannot take back what it has sent. See [`time_left`].

mod fits;
mod future;
mod runner;

use std::fmt;
use std::time::Duration;

use tower_layer::Layer;

pub use self::fits::{RunsClosure, RunsFuture};
pub use self::future::Run;
pub use self::runner::{Once, Repeat, Runner};
use crate::context::deadline;
pub use crate::error::InnerError;
use crate::layers::standard::StandardLayer;
use crate::runtime::clock::Tick;

/// Guards futures with the layers `L`. See the [module](self).
///
/// One guard serves futures of every type. Clones share their state, and cost what a clone of the stack does.
pub struct Guard<L: Layer<Runner> = StandardLayer> {
    stack: L::Service,
}

impl<L: Layer<Runner, Service: Clone>> Guard<L> {
    /// A guard of these layers: one layer, a tuple of them, or a `ServiceBuilder`. The first is the outermost.
    #[must_use]
    pub fn new(layers: L) -> Self {
        Self { stack: layers.layer(Runner) }
    }

    /// Runs the future as one call, which starts when the result is first polled.
    ///
    /// The future may borrow. Its value and its error may not, since classifiers find them by their types.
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
    /// Using this says that the work is safe to do twice.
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

/// The time until the nearest timeout or deadline around the code that is running, if there is one.
///
/// Call it inside a guarded future or service, and pass it on, so that the dependency gives up when the caller does.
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
