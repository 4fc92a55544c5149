//! Named OS threads with exact admission. The layer that sends calls here is in `thread_pool`.

mod builder;
mod directory;
mod executor;
mod meter;
mod pace;
mod queue;
mod threads;
mod worker;
mod workers;

use std::fmt;
use std::sync::Arc;

pub use self::builder::ThreadPoolBuilder;
pub(crate) use self::directory::Directory;
pub(crate) use self::executor::Executor;
pub(crate) use self::queue::Job;
use self::workers::Workers;
pub(crate) use self::workers::{Full, Slot, Ticket};
use crate::metrics::PoolSnapshot;
use crate::settings::{InForce, Scope, Setting, Stack, Tuning};

/// Threads that run one call each, for [`ThreadPoolLayer`](crate::ThreadPoolLayer)s to share.
///
/// Build one with [`Registry::thread_pool`](crate::Registry::thread_pool). Threads start on demand and
/// leave after the keep-alive. Those of a pool that no setting names also leave once it and its registry are gone.
#[derive(Clone)]
pub struct ThreadPool(Arc<Owner>);

/// Threads hold the workers but not this, so its drop tells them to leave.
struct Owner(Arc<Workers>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl ThreadPool {
    fn workers(&self) -> &Arc<Workers> {
        &self.0.0
    }

    /// The pool's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.workers().name
    }

    /// The pool's metrics now.
    #[must_use]
    pub fn snapshot(&self) -> PoolSnapshot {
        self.workers().snapshot()
    }

    /// The value that a setting has for this pool now, and where it comes from.
    #[must_use]
    pub fn setting(&self, setting: Setting) -> InForce {
        self.workers().tuning.in_force(setting)
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.workers().tuning
    }

    /// Tells this pool from every other that is alive.
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(self.workers()).addr()
    }

    /// Admits a job, or rejects it at once. With `may_queue` false, it needs a free thread.
    pub(crate) fn submit(&self, job: Job, may_queue: bool) -> Result<Ticket, Full> {
        self.workers().submit(job, may_queue)
    }

    /// Takes in the settings. The caller calls `resize` once it holds no lock.
    pub(crate) fn retune(&self, settings: &Stack) {
        let workers = self.workers();
        workers.tuning.set_levels(settings.levels(&Scope::Pool(workers.name.clone()), None));
        workers.meter.set_span(workers.setting(Setting::MetricsWindow));
    }

    pub(crate) fn resize(&self) {
        self.workers().resize();
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadPool").field(&self.name()).finish()
    }
}
