//! A pool of named OS threads that admits an exact number of jobs. The layer that submits them is in `offload`.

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
pub(crate) use self::workers::{Full, JobHandle, Slot};
use crate::metrics::PoolSnapshot;
use crate::settings::{InForce, Scope, Setting, Stack, Tuning};

/// A pool of threads that each run one call at a time. [`ThreadPoolLayer`](crate::ThreadPoolLayer)s can share it.
///
/// Build one with [`Registry::thread_pool`](crate::Registry::thread_pool). Threads start on demand, and exit when they
/// have been idle for the keep-alive. If no setting names the pool, they also exit once it and its registry are
/// dropped.
#[derive(Clone)]
pub struct ThreadPool(Arc<CloseOnDrop>);

/// The threads hold `Workers` but not this, so it is dropped with the last [`ThreadPool`] and tells them to exit.
struct CloseOnDrop(Arc<Workers>);

impl Drop for CloseOnDrop {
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

    /// An identifier that no other live pool has.
    pub(crate) fn key(&self) -> usize {
        Arc::as_ptr(self.workers()).addr()
    }

    /// Admits a job, or rejects it at once. If `may_queue` is false, it is admitted only if a thread is free.
    pub(crate) fn submit(&self, job: Job, may_queue: bool) -> Result<JobHandle, Full> {
        self.workers().submit(job, may_queue)
    }

    /// Applies the settings. Call `resize` afterwards, when no lock is held.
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
