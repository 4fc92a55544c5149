//! What each thread of a pool is doing, and so which must be started or woken.
//!
//! A thread runs a job, sleeps, or seeks: it will look at the queue with no further prompting. While a job
//! could start and a thread sleeps, some thread seeks. So whoever adds a job or stops seeking calls `rouse`.

use super::pace::Pace;
use super::queue::Queue;
use crate::runtime::sync::thread::Thread;

#[derive(Default)]
pub(super) struct Crew {
    pub(super) queue: Queue,
    pub(super) pace: Pace,
    /// Threads that exist or are being started.
    pub(super) threads: u64,
    pub(super) peak_threads: u64,
    pub(super) seeking: u64,
    /// The last to fall asleep is the first to be woken, so that spare threads reach their keep-alive.
    sleepers: Vec<Thread>,
    /// The size and the keep-alive that the sleepers know of.
    pub(super) terms: [u64; 2],
    pub(super) closed: bool,
    pub(super) inline: bool,
    pub(super) stack_size: Option<usize>,
    /// The last attempt to start a thread failed, which has been logged.
    pub(super) cannot_spawn: bool,
}

impl Crew {
    /// Enters as many new threads as it takes for each admitted job to have one, up to `limit` in all.
    pub(super) fn hire(&mut self, limit: u64) -> u64 {
        let missing = self.queue.admitted().min(limit).saturating_sub(self.threads);
        self.threads += missing;
        self.seeking += missing;
        missing
    }

    /// Takes a seeking thread off the books.
    pub(super) fn dismiss(&mut self) {
        self.threads -= 1;
        self.seeking -= 1;
    }

    /// The sleeper to unpark, if too few threads seek.
    pub(super) fn rouse(&mut self, limit: u64) -> Option<Thread> {
        let startable = self.queue.startable(limit);
        // One thread gets through brief jobs faster than others wake. It rouses the next before each, in case.
        let wanted = if self.pace.is_hurried() { startable.min(1) } else { startable };
        let sleeper = self.sleepers.pop_if(|_| self.seeking < wanted)?;
        self.seeking += 1;
        Some(sleeper)
    }

    pub(super) fn rouse_all(&mut self) -> Vec<Thread> {
        self.seeking += self.sleepers.len() as u64;
        std::mem::take(&mut self.sleepers)
    }

    pub(super) fn lie_down(&mut self, thread: Thread) {
        self.seeking -= 1;
        self.sleepers.push(thread);
    }

    /// The thread seeks again, whether it was roused or woke by itself.
    pub(super) fn get_up(&mut self, thread: &Thread) {
        if let Some(at) = self.sleepers.iter().rposition(|sleeper| sleeper.id() == thread.id()) {
            self.sleepers.remove(at);
            self.seeking += 1;
        }
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use std::thread;

    use super::super::Job;
    use super::*;
    use crate::runtime::clock::Tick;

    fn crew(sleepers: usize, jobs: usize) -> Crew {
        let mut crew =
            Crew { threads: sleepers as u64, sleepers: vec![thread::current(); sleepers], ..Crew::default() };
        for _ in 0..jobs {
            crew.queue.push(Job::new(Tick(0), |_| Box::pin(async {})));
        }
        crew
    }

    fn roused(crew: &mut Crew, limit: u64) -> usize {
        std::iter::from_fn(|| crew.rouse(limit)).count()
    }

    #[test]
    fn one_sleeper_is_roused_for_each_job_that_can_start() {
        assert_eq!(roused(&mut crew(5, 0), 5), 0);
        assert_eq!(roused(&mut crew(5, 3), 5), 3);
        let mut crew = crew(5, 9);
        crew.queue.start_next(3);
        assert_eq!(roused(&mut crew, 3), 2);
    }

    #[test]
    fn one_seeker_is_enough_in_a_hurry() {
        let mut crew = crew(5, 3);
        crew.pace.finished(Tick(0), Tick(0));
        crew.pace.submitted(Tick(0));
        assert_eq!(roused(&mut crew, 5), 1);
    }

    #[test]
    fn threads_are_hired_for_admitted_jobs_up_to_the_limit() {
        let mut crew = crew(1, 4);
        assert_eq!([crew.hire(3), crew.hire(3), crew.hire(9)], [2, 0, 1]);
        crew.dismiss();
        assert_eq!((crew.threads, crew.seeking), (3, 2));
    }

    #[test]
    fn a_sleeper_seeks_once_however_it_wakes() {
        let mut crew = crew(1, 1);
        crew.rouse(1);
        crew.get_up(&thread::current());
        assert_eq!(crew.seeking, 1);
        crew.lie_down(thread::current());
        assert_eq!(crew.seeking, 0);
        crew.get_up(&thread::current());
        assert_eq!((crew.seeking, crew.rouse_all().len()), (1, 0));
    }
}
