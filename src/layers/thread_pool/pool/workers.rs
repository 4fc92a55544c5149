//! The hand-off of jobs to a pool's threads.

use std::hint;
use std::sync::Arc;
use std::time::Duration;

use super::crew::Crew;
use super::meter::PoolMeter;
use super::pace::{BRIEF_JOB, Lingering};
use super::queue::{Job, JobId};
use super::worker;
use crate::metrics::PoolSnapshot;
use crate::runtime::clock::Tick;
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::thread::{self, Thread};
use crate::runtime::sync::{self, Mutex, MutexGuard};
use crate::settings::{Arg, Setting, Tuning};

pub(super) struct Workers {
    pub(super) name: Arc<str>,
    pub(super) tuning: Tuning,
    pub(super) meter: PoolMeter,
    pub(super) crew: Mutex<Crew>,
    /// What a spinning thread watches. It is only a hint: the thread looks again under the lock before it sleeps.
    pub(super) submissions: AtomicU64,
    lingering: Lingering,
}

/// A running job's place in the pool. Nothing that can block may run between its drop and the job's end.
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
        let mut crew = self.workers.crew.lock();
        crew.queue.finish(self.id);
        crew.pace.finished(now, self.started);
        if self.has_thread {
            crew.seeking += 1;
        } else {
            self.workers.staff(crew);
        }
    }
}

/// A caller's claim on an admitted job.
pub(crate) struct Ticket {
    workers: Arc<Workers>,
    id: JobId,
    /// The job is alone in a hurried pool, and a thread is awake for it.
    is_imminent: bool,
}

impl Ticket {
    /// Spins, once, for an answer that is likely to come sooner than the caller could sleep and wake.
    pub(crate) fn linger(&mut self, is_answered: impl FnMut() -> bool) {
        if std::mem::take(&mut self.is_imminent) {
            self.workers.lingering.attempt(|| sync::spin(BRIEF_JOB, hint::spin_loop, is_answered));
        }
    }

    /// A waiting job never starts, and a running one counts as abandoned.
    pub(crate) fn withdraw(&self) {
        let job = self.workers.crew.lock().queue.withdraw(self.id);
        drop(job);
    }
}

impl Workers {
    pub(super) fn new(name: Arc<str>) -> Self {
        let tuning = Tuning::new();
        tuning.mount(Setting::PoolThreads);
        tuning.mount(Setting::MetricsWindow);
        let meter = PoolMeter::new(tuning.get(Setting::MetricsWindow, Arg::NONE));
        Self {
            name,
            tuning,
            meter,
            crew: Mutex::default(),
            submissions: AtomicU64::new(0),
            lingering: Lingering::default(),
        }
    }

    pub(super) fn setting(&self, setting: Setting) -> u64 {
        self.tuning.get(setting, Arg::NONE)
    }

    pub(super) fn configure(&self, inline: bool, stack_size: Option<usize>) {
        let mut crew = self.crew.lock();
        crew.inline |= inline;
        crew.stack_size = stack_size.or(crew.stack_size);
    }

    pub(super) fn submit(self: &Arc<Self>, job: Job, may_queue: bool) -> Option<Ticket> {
        let room = self.setting(Setting::PoolThreads) + if may_queue { self.setting(Setting::PoolQueue) } else { 0 };
        let mut crew = self.crew.lock();
        let admitted = crew.queue.admitted();
        if admitted >= room {
            drop(crew);
            self.meter.rejected(job.submitted);
            return None;
        }
        crew.pace.submitted(job.submitted);
        let is_imminent = admitted == 0 && crew.seeking > 0 && crew.pace.is_hurried();
        let id = crew.queue.push(job);
        self.staff(crew);
        self.submissions.fetch_add(1, Relaxed);
        Some(Ticket { workers: self.clone(), id, is_imminent })
    }

    /// Has every thread take in new settings, if they bear on it.
    pub(super) fn resize(self: &Arc<Self>) {
        let mut crew = self.crew.lock();
        let terms = [Setting::PoolThreads, Setting::PoolKeepAlive].map(|setting| self.setting(setting));
        let is_news = std::mem::replace(&mut crew.terms, terms) != terms;
        let sleepers = if is_news || crew.closed { crew.rouse_all() } else { Vec::new() };
        self.staff(crew);
        sleepers.iter().for_each(Thread::unpark);
    }

    pub(super) fn close(self: &Arc<Self>) {
        self.crew.lock().closed = true;
        self.resize();
    }

    /// Starts or wakes the threads that the waiting jobs need.
    fn staff(self: &Arc<Self>, mut crew: MutexGuard<'_, Crew>) {
        #[cfg(feature = "testing")]
        if crew.inline {
            drop(crew);
            return self.spawn_tasks();
        }
        let limit = self.setting(Setting::PoolThreads);
        let (hired, stack_size) = (crew.hire(limit), crew.stack_size);
        let sleeper = crew.rouse(limit);
        drop(crew);
        sleeper.iter().for_each(Thread::unpark);
        (0..hired).for_each(|_| self.spawn_thread(stack_size));
    }

    fn spawn_thread(self: &Arc<Self>, stack_size: Option<usize>) {
        let mut builder = thread::Builder::new().name(self.name.replace('\0', " "));
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let workers = self.clone();
        let spawned = builder.spawn(move || worker::work(&workers));

        let mut crew = self.crew.lock();
        let is_news = std::mem::replace(&mut crew.cannot_spawn, spawned.is_err()) != spawned.is_err();
        let Err(error) = spawned else {
            crew.peak_threads = crew.peak_threads.max(crew.threads);
            return;
        };
        crew.dismiss();
        // These might wait for ever, so their callers are told that the pool is full.
        let (threads, sleepers) = (crew.threads, crew.rouse_all());
        let stranded = crew.queue.shed_beyond(threads);
        drop(crew);
        sleepers.iter().for_each(Thread::unpark);
        for (_, job) in stranded {
            self.meter.rejected(job.submitted);
        }
        if is_news {
            tracing::error!(pool = ?self.name, %error, "cannot start a thread");
        }
    }

    #[cfg(feature = "testing")]
    fn spawn_tasks(self: &Arc<Self>) {
        use tokio::runtime::RuntimeFlavor::CurrentThread;
        loop {
            let next = self.crew.lock().queue.start_next(self.setting(Setting::PoolThreads));
            let Some((id, job)) = next else { return };
            let slot = Slot::new(self, id, job.submitted, false);
            let runtime = job.runtime.filter(|runtime| runtime.runtime_flavor() == CurrentThread);
            let runtime = runtime.expect("an inline pool needs a current-thread tokio runtime");
            runtime.spawn(async move { send_wrapper::SendWrapper::new((job.start)(slot)).await });
        }
    }

    pub(super) fn snapshot(&self) -> PoolSnapshot {
        let max_threads = self.setting(Setting::PoolThreads);
        let crew = self.crew.lock();
        // A job on its way to a free thread is not queued.
        let active = crew.queue.admitted().min(max_threads).max(crew.queue.running());
        let (queued, abandoned) = (crew.queue.admitted() - active, crew.queue.abandoned());
        let (threads, peak_threads) = (crew.threads, crew.peak_threads.max(crew.threads));
        drop(crew);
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
