//! Hands jobs over to a pool's threads.

use std::sync::Arc;
use std::time::Duration;

use super::meter::PoolMeter;
use super::queue::{Job, JobId};
use super::threads::Threads;
use super::worker;
use crate::metrics::PoolSnapshot;
use crate::runtime::clock::Tick;
use crate::runtime::sync::thread::{self, Thread};
use crate::runtime::sync::{Mutex, MutexGuard};
use crate::settings::{Arg, Setting, Tuning};

pub(super) struct Workers {
    pub(super) name: Arc<str>,
    pub(super) tuning: Tuning,
    pub(super) meter: PoolMeter,
    pub(super) state: Mutex<Threads>,
}

/// A running job's place in the pool. Once it is dropped the thread counts as free, so the job must not block again.
pub(crate) struct Slot {
    workers: Arc<Workers>,
    id: JobId,
    started: Tick,
    has_thread: bool,
}

impl Slot {
    pub(super) fn new(workers: &Arc<Workers>, id: JobId, submitted: Tick, has_thread: bool) -> Self {
        let started = Tick::now();
        workers.meter.started(started, submitted);
        Self { workers: workers.clone(), id, started, has_thread }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let now = Tick::now();
        self.workers.meter.completed(now, self.started);
        let mut state = self.workers.state.lock();
        state.queue.finish(self.id);
        state.pace.finished(now, self.started);
        if self.has_thread {
            state.searching += 1;
        } else {
            self.workers.dispatch(state);
        }
    }
}

/// Why a pool has no room.
pub(crate) enum Full {
    Busy,
    /// Most of the running jobs have no caller any more.
    Abandoned,
}

/// A caller's handle on an admitted job.
pub(crate) struct JobHandle {
    workers: Arc<Workers>,
    id: JobId,
}

impl JobHandle {
    /// Says that the caller has left. A waiting job will never start, and a running one counts as abandoned.
    pub(crate) fn withdraw(&self) {
        let job = self.workers.state.lock().queue.withdraw(self.id);
        drop(job);
    }
}

impl Workers {
    pub(super) fn new(name: Arc<str>) -> Self {
        let tuning = Tuning::new();
        tuning.mount(Setting::PoolThreads);
        tuning.mount(Setting::MetricsWindow);
        let meter = PoolMeter::new(tuning.get(Setting::MetricsWindow, Arg::NONE));
        Self { name, tuning, meter, state: Mutex::default() }
    }

    pub(super) fn setting(&self, setting: Setting) -> u64 {
        self.tuning.get(setting, Arg::NONE)
    }

    pub(super) fn configure(&self, inline: bool, stack_size: Option<usize>) {
        let mut state = self.state.lock();
        state.inline |= inline;
        state.stack_size = stack_size.or(state.stack_size);
    }

    pub(super) fn submit(self: &Arc<Self>, job: Job, may_queue: bool) -> Result<JobHandle, Full> {
        let room = self.setting(Setting::PoolThreads) + if may_queue { self.setting(Setting::PoolQueue) } else { 0 };
        let mut state = self.state.lock();
        let admitted = state.queue.admitted();
        if admitted >= room {
            let full = if state.queue.abandoned() * 2 > state.queue.running() { Full::Abandoned } else { Full::Busy };
            drop(state);
            self.meter.rejected(job.submitted);
            return Err(full);
        }
        state.pace.submitted(job.submitted);
        let id = state.queue.push(job);
        self.dispatch(state);
        Ok(JobHandle { workers: self.clone(), id })
    }

    /// Wakes the parked threads if the size or the keep-alive has changed, or if the pool is closed.
    pub(super) fn resize(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let settings = [Setting::PoolThreads, Setting::PoolKeepAlive].map(|setting| self.setting(setting));
        let has_changed = std::mem::replace(&mut state.settings, settings) != settings;
        let parked = if has_changed || state.closed { state.unpark_all() } else { Vec::new() };
        self.dispatch(state);
        parked.iter().for_each(Thread::unpark);
    }

    pub(super) fn close(self: &Arc<Self>) {
        self.state.lock().closed = true;
        self.resize();
    }

    /// Starts or wakes the threads that the waiting jobs need.
    fn dispatch(self: &Arc<Self>, mut state: MutexGuard<'_, Threads>) {
        #[cfg(feature = "testing")]
        if state.inline {
            drop(state);
            return self.spawn_tasks();
        }
        let limit = self.setting(Setting::PoolThreads);
        let (reserved, stack_size) = (state.reserve(limit), state.stack_size);
        let parked_thread = state.next_to_unpark(limit);
        drop(state);
        parked_thread.iter().for_each(Thread::unpark);
        (0..reserved).for_each(|_| self.spawn_thread(stack_size));
    }

    fn spawn_thread(self: &Arc<Self>, stack_size: Option<usize>) {
        let mut builder = thread::Builder::new().name(self.name.replace('\0', " "));
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let workers = self.clone();
        let spawned = builder.spawn(move || worker::work(&workers));

        let mut state = self.state.lock();
        let has_changed = std::mem::replace(&mut state.cannot_spawn, spawned.is_err()) != spawned.is_err();
        let Err(error) = spawned else {
            state.peak = state.peak.max(state.alive);
            return;
        };
        state.remove();
        // Jobs with no thread might wait for ever, so they are dropped. Their callers hear that the pool is full.
        let (threads, parked) = (state.alive, state.unpark_all());
        let stranded = state.queue.remove_beyond(threads);
        drop(state);
        parked.iter().for_each(Thread::unpark);
        for (_, job) in stranded {
            self.meter.rejected(job.submitted);
        }
        if has_changed {
            tracing::error!(pool = ?self.name, %error, "cannot start a thread");
        }
    }

    #[cfg(feature = "testing")]
    fn spawn_tasks(self: &Arc<Self>) {
        use tokio::runtime::RuntimeFlavor::CurrentThread;
        loop {
            let next = self.state.lock().queue.start_next(self.setting(Setting::PoolThreads));
            let Some((id, job)) = next else { return };
            let slot = Slot::new(self, id, job.submitted, false);
            let runtime = job.runtime.filter(|runtime| runtime.runtime_flavor() == CurrentThread);
            let runtime = runtime.expect("an inline pool needs a current-thread tokio runtime");
            runtime.spawn(async move { send_wrapper::SendWrapper::new((job.start)(slot)).await });
        }
    }

    pub(super) fn snapshot(&self) -> PoolSnapshot {
        let max_threads = self.setting(Setting::PoolThreads);
        let state = self.state.lock();
        // A job on its way to a free thread is not queued.
        let active = state.queue.admitted().min(max_threads).max(state.queue.running());
        let (queued, abandoned) = (state.queue.admitted() - active, state.queue.abandoned());
        let (threads, peak_threads) = (state.alive, state.peak.max(state.alive));
        drop(state);
        let (lifetime, rolling) = self.meter.read(Tick::now());
        PoolSnapshot {
            name: self.name.clone(),
            threads,
            peak_threads,
            max_threads,
            active,
            abandoned,
            queued,
            max_queued: self.setting(Setting::PoolQueue),
            window: Duration::from_nanos(self.setting(Setting::MetricsWindow)),
            rolling: rolling.counts,
            lifetime: lifetime.counts,
            queue_time: rolling.queue_time,
            lifetime_queue_time: lifetime.queue_time,
            run_time: rolling.run_time,
            lifetime_run_time: lifetime.run_time,
            settings: self.tuning.mounted(),
        }
    }
}
