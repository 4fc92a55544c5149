//! The life of one of a pool's threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::crew::Crew;
use super::executor::Executor;
use super::pace::BRIEF_PAUSE;
use super::queue::{Job, JobId};
use super::workers::{Slot, Workers};
use crate::runtime::sync::atomic::Ordering::Relaxed;
use crate::runtime::sync::{self, MutexGuard, thread};
use crate::settings::Setting;

pub(super) fn work(workers: &Arc<Workers>) {
    let executor = Executor::new();
    while let Some((id, Job { runtime, submitted, start })) = next_job(workers) {
        let _entered = runtime.as_ref().map(tokio::runtime::Handle::enter);
        let slot = Slot::new(workers, id, submitted, true);
        // A job reports its own panics. This is for one in a destructor, which must not end the thread.
        let _ = catch_unwind(AssertUnwindSafe(|| executor.block_on(start(slot).as_mut())));
    }
}

/// Waits for a job, or takes this thread off the books.
#[allow(clippy::disallowed_methods, reason = "a sleeping thread has no runtime, so its keep-alive is in real time")]
fn next_job(workers: &Workers) -> Option<(JobId, Job)> {
    let mut crew = workers.crew.lock();
    let (mut may_spin, mut idle_since) = (true, None);
    let (next, limit) = loop {
        let limit = workers.setting(Setting::PoolThreads);
        if crew.threads <= limit
            && let Some(next) = crew.queue.start_next(limit)
        {
            crew.seeking -= 1;
            break (Some(next), limit);
        }
        let keep_alive = Duration::from_nanos(workers.setting(Setting::PoolKeepAlive));
        let stay = keep_alive.saturating_sub(idle_since.get_or_insert_with(Instant::now).elapsed());
        if crew.threads > limit || crew.closed || stay.is_zero() {
            crew.dismiss();
            break (None, limit);
        }
        if may_spin && crew.seeking == 1 && crew.pace.is_hurried() {
            let seen = workers.submissions.load(Relaxed);
            drop(crew);
            may_spin = sync::spin(BRIEF_PAUSE, thread::yield_now, || workers.submissions.load(Relaxed) != seen);
            crew = workers.crew.lock();
        } else {
            crew = sleep(workers, crew, stay);
        }
    };
    let sleeper = crew.rouse(limit);
    drop(crew);
    sleeper.iter().for_each(thread::Thread::unpark);
    next
}

fn sleep<'a>(workers: &'a Workers, mut crew: MutexGuard<'a, Crew>, at_most: Duration) -> MutexGuard<'a, Crew> {
    crew.lie_down(thread::current());
    drop(crew);
    thread::park_timeout(at_most);
    let mut crew = workers.crew.lock();
    crew.get_up(&thread::current());
    if !crew.pace.is_hurried() || crew.queue.running() == 0 {
        return crew;
    }
    // This thread may have taken the core of the one that roused it, which would soon have emptied the queue.
    drop(crew);
    thread::yield_now();
    workers.crew.lock()
}
