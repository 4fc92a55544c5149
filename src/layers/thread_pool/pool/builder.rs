use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::ThreadPool;
use crate::settings::{Setting, SettingsError, Value};

#[derive(Debug)]
pub(crate) struct Spec {
    pub(super) name: Arc<str>,
    pub(super) args: Vec<(Setting, Value)>,
    pub(super) inline: bool,
    pub(super) stack_size: Option<usize>,
}

/// Builds a [`ThreadPool`]. See [`Registry::thread_pool`](crate::Registry::thread_pool).
#[must_use = "call `build` to get the pool"]
pub struct ThreadPoolBuilder {
    spec: Spec,
    build: Box<dyn FnOnce(Spec) -> Result<ThreadPool, SettingsError> + Send + Sync>,
}

impl ThreadPoolBuilder {
    pub(crate) fn new(
        name: &str,
        build: impl FnOnce(Spec) -> Result<ThreadPool, SettingsError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            spec: Spec { name: name.into(), args: Vec::new(), inline: false, stack_size: None },
            build: Box::new(build),
        }
    }

    /// Sets how many jobs run at once. The default is 10.
    pub fn threads(self, threads: usize) -> Self {
        self.arg(Setting::PoolThreads, threads.into())
    }

    /// Sets how many jobs may wait for a thread. The default is none.
    pub fn queue(self, queue: usize) -> Self {
        self.arg(Setting::PoolQueue, queue.into())
    }

    /// Sets how long a thread may be idle before it exits. The default is a minute.
    ///
    /// This is real time, so pausing tokio's clock does not affect it.
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        self.arg(Setting::PoolKeepAlive, keep_alive.into())
    }

    /// Sets the size of each thread's stack in bytes. The default is the standard library's.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.spec.stack_size = Some(bytes);
        self
    }

    /// For tests: runs jobs as tasks of the caller's runtime, so that paused time waits for them.
    ///
    /// The pool admits and rejects jobs as usual. The runtime must be a current-thread one, as every paused one is.
    #[cfg(feature = "testing")]
    pub fn inline(mut self) -> Self {
        self.spec.inline = true;
        self
    }

    /// Builds the pool, or returns the existing one of that name. This needs no runtime and starts no thread.
    ///
    /// # Errors
    ///
    /// If an argument is impossible, or differs from the one that the pool was first built with.
    pub fn build(self) -> Result<ThreadPool, SettingsError> {
        let pool = (self.build)(self.spec)?;
        pool.resize();
        Ok(pool)
    }

    fn arg(mut self, setting: Setting, value: Value) -> Self {
        self.spec.args.retain(|(given, _)| *given != setting);
        self.spec.args.push((setting, value));
        self
    }
}

impl fmt::Debug for ThreadPoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadPoolBuilder").field(&self.spec).finish_non_exhaustive()
    }
}
