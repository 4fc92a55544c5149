//! What belongs to one incoming request, and follows it across tasks and threads.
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
//! On a server, [`RequestContextLayer`] gives each request a fresh context. It holds the request cache's
//! entries, the [`RequestLog`] and your own values, and is there on pool threads and in fallbacks. A
//! spawned task has it only through [`RequestContext::carry`]. For a thread-local or a task-local of your
//! own, see [`ThreadPoolLayer::carry`](crate::ThreadPoolLayer::carry).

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
pub use self::log::{LogEntry, RequestLog};
pub(crate) use self::log::{Logged, Records};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;

tokio::task_local! {
    static CURRENT: Option<RequestContext>;
}

/// Stands for one layer value, whose clones share their state in a context.
#[derive(Clone, Debug, Default)]
pub(crate) struct LayerId(Arc<()>);

type Shared = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
struct Inner {
    values: Mutex<BTreeMap<TypeId, Shared>>,
    /// Holding the id keeps a later layer from being given the same address.
    layers: Mutex<Vec<(LayerId, Shared)>>,
    log: Mutex<Records>,
}

/// The state of one incoming request. Clones are handles to the same context.
#[derive(Clone, Default)]
pub struct RequestContext(Arc<Inner>);

impl RequestContext {
    /// A fresh context.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// The context that this code runs in, if any.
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

    /// Lets a future take the current context and deadline along, such as into a spawned task.
    ///
    /// Timeouts inside it end no later than the timeout that encloses this call. For work that is meant to
    /// outlive the caller, see [`carry_without_deadline`](Self::carry_without_deadline).
    pub fn carry<F: Future>(future: F) -> Scoped<F> {
        Scoped::new(Self::current(), deadline::current().map(deadline::Deadline::unenforced), future)
    }

    /// Lets a future take only the current context along.
    pub fn carry_without_deadline<F: Future>(future: F) -> Scoped<F> {
        Scoped::new(Self::current(), None, future)
    }

    /// The time left until the nearest enclosing timeout or gRPC deadline, if there is one.
    ///
    /// This needs no context. Blocking code can pass it on as its client's own timeout.
    #[must_use]
    pub fn time_remaining() -> Option<Duration> {
        deadline::current().map(|deadline| Duration::from_nanos(deadline.at.since(Tick::now())))
    }

    /// Stores a value, in place of any other of its type.
    pub fn insert<T: Send + Sync + 'static>(&self, value: T) {
        let replaced = self.0.values.lock().insert(TypeId::of::<T>(), Arc::new(value));
        drop(replaced);
    }

    /// A clone of the value of this type, if one is stored. Store an `Arc` where that costs too much.
    #[must_use]
    pub fn get<T: Clone + 'static>(&self) -> Option<T> {
        let value = self.0.values.lock().get(&TypeId::of::<T>())?.clone();
        value.downcast_ref().cloned()
    }

    /// Forgets the value of this type, and returns whether there was one.
    #[allow(clippy::must_use_candidate)]
    pub fn remove<T: 'static>(&self) -> bool {
        let removed = self.0.values.lock().remove(&TypeId::of::<T>());
        removed.is_some()
    }

    /// Lets go of what layers keep for this request, as Hystrix's `shutdown` does.
    ///
    /// The request caches are emptied, and collapsed calls whose batch has not left fail with
    /// [`NoAnswer::ContextEnded`](crate::collapser::NoAnswer::ContextEnded). The log and your values stay.
    /// There is no need to call this: a context is freed with its last handle.
    pub fn end(&self) {
        let layers = std::mem::take(&mut *self.0.layers.lock());
        drop(layers);
    }

    /// The commands that have run in this context so far.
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

    /// What one layer keeps for this request, made on first use.
    pub(crate) fn layer_state<T: Send + Sync + 'static>(&self, id: &LayerId, make: impl FnOnce() -> T) -> Arc<T> {
        let mut layers = self.0.layers.lock();
        let mut own = layers.iter().filter(|(known, _)| Arc::ptr_eq(&known.0, &id.0));
        own.find_map(|(_, state)| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::new(make());
            layers.push((id.clone(), state.clone()));
            state
        })
    }

    pub(crate) fn enter_in_log(&self, record: Logged) {
        self.0.log.lock().push(record);
    }

    /// Enters the calls that ran in another context on this request's behalf, unless they are here already.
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
