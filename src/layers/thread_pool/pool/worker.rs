//! The loop that each of a pool's threads runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::executor::Executor;
use super::queue::{Job, JobId};
use super::workers::{Slot, Workers};
use crate::runtime::sync::thread;
use crate::settings::Setting;

pub(super) fn work(workers: &Arc<Workers>) {
    let executor = Executor::new();
    while let Some((id, Job { runtime, submitted, start })) = next_job(workers) {
        let _entered = runtime.as_ref().map(tokio::runtime::Handle::enter);
        let slot = Slot::new(workers, id, submitted, true);
        // A job reports its own panics. This catches a panic in a destructor, which must not end the thread.
        let _ = catch_unwind(AssertUnwindSafe(|| executor.block_on(start(slot).as_mut())));
    }
}

/// Waits for a job, or removes this thread from the pool.
#[allow(clippy::disallowed_methods, reason = "a parked thread has no runtime, so its keep-alive is in real time")]
fn next_job(workers: &Workers) -> Option<(JobId, Job)> {
    let mut state = workers.state.lock();
    let mut idle_since = None;
    let (next, limit) = loop {
        let limit = workers.setting(Setting::PoolThreads);
        if state.alive <= limit
            && let Some(next) = state.queue.start_next(limit)
        {
            state.searching -= 1;
            break (Some(next), limit);
        }
        let keep_alive = Duration::from_nanos(workers.setting(Setting::PoolKeepAlive));
        let time_left = keep_alive.saturating_sub(idle_since.get_or_insert_with(Instant::now).elapsed());
        if state.alive > limit || state.closed || time_left.is_zero() {
            state.remove();
            break (None, limit);
        }
        state.park(thread::current());
        drop(state);
        thread::park_timeout(time_left);
        state = workers.state.lock();
        state.mark_awake(&thread::current());
    };
    let parked_thread = state.next_to_unpark(limit);
    drop(state);
    parked_thread.iter().for_each(thread::Thread::unpark);
    next
}
