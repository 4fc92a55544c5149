//! The threads of a pool, and the hand-off of jobs to them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::executor::Executor;
use super::meter::PoolMeter;
use super::queue::{Job, JobId, Queue};
use crate::clock::Tick;
use crate::metrics::PoolSnapshot;
use crate::settings::{Arg, Setting, Tuning};
use crate::sync::{Condvar, Mutex, MutexGuard, thread};

#[derive(Default)]
struct Crew {
    queue: Queue,
    /// Threads that exist or are being started.
    threads: u64,
    peak_threads: u64,
    sleeping: u64,
    closed: bool,
    inline: bool,
    stack_size: Option<usize>,
    /// The last attempt to start a thread failed, which has been logged.
    cannot_spawn: bool,
}

pub(super) struct Workers {
    pub(super) name: Arc<str>,
    pub(super) tuning: Tuning,
    pub(super) meter: PoolMeter,
    crew: Mutex<Crew>,
    work: Condvar,
}

/// A running job's place in the pool.
pub(crate) struct Slot {
    workers: Arc<Workers>,
    id: JobId,
    started: Tick,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.workers.meter.completed(Tick::now(), self.started);
        let mut crew = self.workers.crew.lock();
        crew.queue.finish(self.id);
        if crew.inline {
            self.workers.staff(crew);
        }
    }
}

/// A caller's claim on an admitted job.
pub(crate) struct Ticket {
    workers: Arc<Workers>,
    id: JobId,
}

impl Ticket {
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
        Self { name, tuning, meter, crew: Mutex::default(), work: Condvar::new() }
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
        if crew.queue.admitted() >= room {
            drop(crew);
            self.meter.rejected(job.submitted);
            return None;
        }
        let id = crew.queue.push(job);
        let wake = crew.sleeping > 0;
        self.staff(crew);
        if wake {
            self.work.notify_one();
        }
        Some(Ticket { workers: self.clone(), id })
    }

    pub(super) fn resize(self: &Arc<Self>) {
        self.staff(self.crew.lock());
        self.work.notify_all();
    }

    pub(super) fn close(&self) {
        self.crew.lock().closed = true;
        self.work.notify_all();
    }

    /// Starts threads until each admitted job has one, or the pool is at its size.
    fn staff(self: &Arc<Self>, mut crew: MutexGuard<'_, Crew>) {
        #[cfg(feature = "testing")]
        if crew.inline {
            drop(crew);
            return self.spawn_tasks();
        }
        let missing = crew.queue.admitted().min(self.setting(Setting::PoolThreads)).saturating_sub(crew.threads);
        crew.threads += missing;
        let stack_size = crew.stack_size;
        drop(crew);
        (0..missing).for_each(|_| self.spawn_thread(stack_size));
    }

    fn spawn_thread(self: &Arc<Self>, stack_size: Option<usize>) {
        let mut builder = thread::Builder::new().name(self.name.replace('\0', " "));
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let workers = self.clone();
        let spawned = builder.spawn(move || workers.work());

        let mut crew = self.crew.lock();
        let is_news = std::mem::replace(&mut crew.cannot_spawn, spawned.is_err()) != spawned.is_err();
        let Err(error) = spawned else {
            crew.peak_threads = crew.peak_threads.max(crew.threads);
            return;
        };
        crew.threads -= 1;
        // With no thread at all, nobody would ever take these. Their callers are told that the pool is full.
        let stranded = (crew.threads == 0).then(|| crew.queue.take_waiting());
        drop(crew);
        stranded.into_iter().flatten().for_each(|(_, job)| self.meter.rejected(job.submitted));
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
            let slot = self.slot(id, job.submitted);
            let runtime = job.runtime.filter(|runtime| runtime.runtime_flavor() == CurrentThread);
            let runtime = runtime.expect("an inline pool needs a current-thread tokio runtime");
            runtime.spawn(async move { send_wrapper::SendWrapper::new((job.start)(slot)).await });
        }
    }

    fn slot(self: &Arc<Self>, id: JobId, submitted: Tick) -> Slot {
        let started = Tick::now();
        self.meter.started(started, submitted);
        Slot { workers: self.clone(), id, started }
    }

    fn work(self: Arc<Self>) {
        let executor = Executor::new();
        while let Some((id, Job { runtime, submitted, start })) = self.next_job() {
            let _entered = runtime.as_ref().map(tokio::runtime::Handle::enter);
            // A job reports its own panics. This is for one in a destructor, which must not end the thread.
            let _ = catch_unwind(AssertUnwindSafe(|| executor.block_on(start(self.slot(id, submitted)).as_mut())));
        }
    }

    /// Waits for a job, or takes this thread off the books.
    fn next_job(&self) -> Option<(JobId, Job)> {
        let mut crew = self.crew.lock();
        let mut idled_out = false;
        loop {
            let limit = self.setting(Setting::PoolThreads);
            if crew.threads <= limit
                && let Some(next) = crew.queue.start_next(limit)
            {
                return Some(next);
            }
            if crew.threads > limit || crew.closed || idled_out {
                crew.threads -= 1;
                if !idled_out {
                    // This thread may have used up a wake-up that was meant to start a job.
                    self.work.notify_one();
                }
                return None;
            }
            let keep_alive = Duration::from_nanos(self.setting(Setting::PoolKeepAlive));
            crew.sleeping += 1;
            let (woken, wait) = self.work.wait_timeout(crew, keep_alive).unwrap_or_else(PoisonError::into_inner);
            crew = woken;
            crew.sleeping -= 1;
            idled_out = wait.timed_out();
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
