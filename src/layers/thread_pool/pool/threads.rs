//! Tracks what a pool's threads are doing, to decide when one must be started or unparked.
//!
//! A thread is running a job, parked, or searching. A searching thread will look at the queue without being woken. If
//! a job could start and a thread is parked, then some thread must be searching. To keep that true, whoever adds a job
//! or stops searching calls `next_to_unpark`.

use super::pace::Pace;
use super::queue::Queue;
use crate::runtime::sync::thread::Thread;

#[derive(Default)]
pub(super) struct Threads {
    pub(super) queue: Queue,
    pub(super) pace: Pace,
    /// Threads that exist or are being started.
    pub(super) alive: u64,
    pub(super) peak: u64,
    pub(super) searching: u64,
    /// The last to park is the first to be unparked, so that spare threads reach their keep-alive.
    parked: Vec<Thread>,
    /// The size and the keep-alive that the parked threads last saw.
    pub(super) settings: [u64; 2],
    pub(super) closed: bool,
    pub(super) inline: bool,
    pub(super) stack_size: Option<usize>,
    /// The last attempt to start a thread failed, which has been logged.
    pub(super) cannot_spawn: bool,
}

impl Threads {
    /// Counts in enough new threads for each admitted job to have one, up to `limit` in all. Returns how many to start.
    pub(super) fn reserve(&mut self, limit: u64) -> u64 {
        let missing = self.queue.admitted().min(limit).saturating_sub(self.alive);
        self.alive += missing;
        self.searching += missing;
        missing
    }

    /// Removes a searching thread.
    pub(super) fn remove(&mut self) {
        self.alive -= 1;
        self.searching -= 1;
    }

    /// The thread to unpark, if too few are searching.
    pub(super) fn next_to_unpark(&mut self, limit: u64) -> Option<Thread> {
        let startable = self.queue.startable(limit);
        // One thread runs brief jobs faster than others can wake up. In case a job turns out to be slow, the thread
        // unparks another before it starts each one.
        let wanted = if self.pace.is_rapid() { startable.min(1) } else { startable };
        let parked_thread = self.parked.pop_if(|_| self.searching < wanted)?;
        self.searching += 1;
        Some(parked_thread)
    }

    pub(super) fn unpark_all(&mut self) -> Vec<Thread> {
        self.searching += self.parked.len() as u64;
        std::mem::take(&mut self.parked)
    }

    pub(super) fn park(&mut self, thread: Thread) {
        self.searching -= 1;
        self.parked.push(thread);
    }

    /// Counts the thread as searching if it woke by itself. One that was unparked has been counted already.
    pub(super) fn mark_awake(&mut self, thread: &Thread) {
        if let Some(at) = self.parked.iter().rposition(|parked_thread| parked_thread.id() == thread.id()) {
            self.parked.remove(at);
            self.searching += 1;
        }
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use std::thread;

    use super::super::Job;
    use super::*;
    use crate::runtime::clock::Tick;

    fn state(parked: usize, jobs: usize) -> Threads {
        let mut state = Threads { alive: parked as u64, parked: vec![thread::current(); parked], ..Threads::default() };
        for _ in 0..jobs {
            state.queue.push(Job::new(Tick(0), |_| Box::pin(async {})));
        }
        state
    }

    fn unparked(state: &mut Threads, limit: u64) -> usize {
        std::iter::from_fn(|| state.next_to_unpark(limit)).count()
    }

    #[test]
    fn one_thread_is_unparked_for_each_job_that_can_start() {
        assert_eq!(unparked(&mut state(5, 0), 5), 0);
        assert_eq!(unparked(&mut state(5, 3), 5), 3);
        let mut state = state(5, 9);
        state.queue.start_next(3);
        assert_eq!(unparked(&mut state, 3), 2);
    }

    #[test]
    fn one_searching_thread_is_enough_at_a_rapid_pace() {
        let mut state = state(5, 3);
        state.pace.finished(Tick(0), Tick(0));
        state.pace.submitted(Tick(0));
        assert_eq!(unparked(&mut state, 5), 1);
    }

    #[test]
    fn threads_are_reserved_for_admitted_jobs_up_to_the_limit() {
        let mut state = state(1, 4);
        assert_eq!([state.reserve(3), state.reserve(3), state.reserve(9)], [2, 0, 1]);
        state.remove();
        assert_eq!((state.alive, state.searching), (3, 2));
    }

    #[test]
    fn a_parked_thread_counts_as_searching_once_however_it_wakes() {
        let mut state = state(1, 1);
        state.next_to_unpark(1);
        state.mark_awake(&thread::current());
        assert_eq!(state.searching, 1);
        state.park(thread::current());
        assert_eq!(state.searching, 0);
        state.mark_awake(&thread::current());
        assert_eq!((state.searching, state.unpark_all().len()), (1, 0));
    }
}
