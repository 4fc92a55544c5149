//! State that belongs to one incoming request and follows it across tasks and threads.
//!
//! ```
//! use tower_hystrix::RequestContext;
//!
//! #[derive(Clone, Debug, PartialEq)]
//! struct Tenant(u32);
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let context = RequestContext::new();
//! context.insert(Tenant(7));
//! let seen = context.scope(async {
//!     let task = tokio::spawn(RequestContext::carry(async { RequestContext::current()?.get::<Tenant>() }));
//!     task.await.unwrap()
//! });
//! assert_eq!(seen.await, Some(Tenant(7)));
//! # }
//! ```
//!
//! A context holds the request cache's entries, the [`RequestLog`] and your own values.
//!
//! **Defaults.** There is no context until [`RequestContextLayer`] or [`RequestContext::scope`] provides one. It is
//! then also current on pool threads and in fallbacks. A spawned task gets it only through [`RequestContext::carry`].
//! To pass a thread-local or task-local of your own to a pool thread, see
//! [`ThreadPoolLayer::carry`](crate::ThreadPoolLayer::carry).
//!
//! **Reports.** [`RequestContext::log`] lists the calls that the request has made. It keeps the first 512 outcomes
//! and actions.
//!
//! **Place.** Make [`RequestContextLayer`] the outermost layer of a server, so that every other layer sees the
//! context.

pub(crate) mod deadline;
mod future;
mod layer;
mod log;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::future::Scoped;
pub use self::layer::{RequestContextLayer, RequestContextService};
pub(crate) use self::log::{LogBuffer, LogRecord};
pub use self::log::{LogEntry, RequestLog};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

tokio::task_local! {
    static CURRENT: Option<RequestContext>;
}

/// Identifies a layer and its clones, which share their state within a context.
#[derive(Clone, Debug, Default)]
pub(crate) struct LayerId(Arc<()>);

type AnyValue = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
struct Inner {
    values: Mutex<BTreeMap<TypeId, AnyValue>>,
    /// Each id is kept alive here, so that a later layer cannot be allocated at the same address.
    layers: Mutex<Vec<(LayerId, AnyValue)>>,
    log: Mutex<LogBuffer>,
}

/// The state of one incoming request. Clones are handles to the same context.
#[derive(Clone, Default)]
pub struct RequestContext(Arc<Inner>);

impl RequestContext {
    /// Creates an empty context.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the context that the calling code runs in, if any.
    #[must_use]
    pub fn current() -> Option<Self> {
        Self::with_current(Self::clone)
    }

    /// Runs a future in this context.
    pub fn scope<F: Future>(&self, future: F) -> Scoped<F> {
        Scoped::new(Some(self.clone()), None, future)
    }

    /// Runs a closure in this context.
    pub fn sync_scope<R>(&self, run: impl FnOnce() -> R) -> R {
        Self::enter(Some(self.clone()), run)
    }

    /// Wraps a future so that it keeps the current context and deadline, for example in a spawned task.
    ///
    /// Timeouts inside the future end no later than the timeout that encloses this call. For work that is meant to
    /// outlive the caller, use [`carry_without_deadline`](Self::carry_without_deadline).
    pub fn carry<F: Future>(future: F) -> Scoped<F> {
        Scoped::new(Self::current(), deadline::current().map(deadline::Deadline::unenforced), future)
    }

    /// Wraps a future so that it keeps the current context, but not the deadline.
    pub fn carry_without_deadline<F: Future>(future: F) -> Scoped<F> {
        Scoped::new(Self::current(), None, future)
    }

    /// Returns the time left until the nearest enclosing timeout or gRPC deadline, if there is one.
    ///
    /// This also works outside a context. Blocking code can use the result as its client's own timeout.
    #[must_use]
    pub fn time_remaining() -> Option<Duration> {
        deadline::current().map(|deadline| Duration::from_nanos(deadline.at.since(Tick::now())))
    }

    /// Stores a value, replacing any earlier value of the same type.
    pub fn insert<T: Send + Sync + 'static>(&self, value: T) {
        let replaced = self.0.values.lock().insert(TypeId::of::<T>(), Arc::new(value));
        // The value's `Drop` is user code, so it must run after the lock is released.
        drop(replaced);
    }

    /// Returns a clone of the stored value of this type, if any. If cloning is expensive, store an `Arc`.
    #[must_use]
    pub fn get<T: Clone + 'static>(&self) -> Option<T> {
        let value = self.0.values.lock().get(&TypeId::of::<T>())?.clone();
        value.downcast_ref().cloned()
    }

    /// Removes the value of this type, and returns whether there was one.
    #[allow(clippy::must_use_candidate)]
    pub fn remove<T: 'static>(&self) -> bool {
        let removed = self.0.values.lock().remove(&TypeId::of::<T>());
        removed.is_some()
    }

    /// Drops the state that layers keep for this request, as Hystrix's `shutdown` does.
    ///
    /// The request caches are emptied, and collapsed calls whose batch has not been sent fail with
    /// [`NoAnswer::ContextEnded`](crate::collapser::NoAnswer::ContextEnded). The log and your values stay. Calling
    /// this is optional, because a context is freed when its last handle is dropped.
    pub fn end(&self) {
        let layers = std::mem::take(&mut *self.0.layers.lock());
        drop(layers);
    }

    /// Returns the calls that have been made in this context so far.
    #[must_use]
    pub fn log(&self) -> RequestLog {
        self.0.log.lock().read()
    }

    #[inline]
    pub(crate) fn with_current<R>(read: impl FnOnce(&Self) -> R) -> Option<R> {
        CURRENT.try_with(|context| context.as_ref().map(read)).ok().flatten()
    }

    pub(crate) fn enter<R>(context: Option<Self>, run: impl FnOnce() -> R) -> R {
        CURRENT.sync_scope(context, run)
    }

    /// Returns the state that one layer keeps for this request, creating it on first use.
    pub(crate) fn layer_state<T: Send + Sync + 'static>(&self, id: &LayerId, make: impl FnOnce() -> T) -> Arc<T> {
        let mut layers = self.0.layers.lock();
        let mut own = layers.iter().filter(|(known, _)| Arc::ptr_eq(&known.0, &id.0));
        own.find_map(|(_, state)| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::new(make());
            layers.push((id.clone(), state.clone()));
            state
        })
    }

    pub(crate) fn push_log(&self, record: LogRecord) {
        self.0.log.lock().push(record);
    }

    /// Copies the log of a context that ran calls on this request's behalf, unless it has been copied already.
    pub(crate) fn copy_log_of(&self, other: &Self) {
        let records = other.0.log.lock().clone();
        self.0.log.lock().append_once(records);
    }
}

impl fmt::Debug for RequestContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestContext").field("log", &self.log()).finish_non_exhaustive()
    }
}
