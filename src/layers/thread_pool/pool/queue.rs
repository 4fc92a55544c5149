//! The jobs that a pool has admitted, both waiting and running. Nothing here knows of threads.

use std::collections::VecDeque;

use futures_util::future::LocalBoxFuture;
use tokio::runtime;

use super::Slot;
use crate::runtime::clock::Tick;

/// Makes a job's future on the thread that polls it. The future drops the slot before it answers.
type Start = Box<dyn FnOnce(Slot) -> LocalBoxFuture<'static, ()> + Send>;

pub(crate) struct Job {
    pub(super) runtime: Option<runtime::Handle>,
    pub(super) submitted: Tick,
    pub(super) start: Start,
}

impl Job {
    pub(crate) fn new(
        submitted: Tick,
        start: impl FnOnce(Slot) -> LocalBoxFuture<'static, ()> + Send + 'static,
    ) -> Self {
        // Shuttle runs all its threads on one OS thread, where tokio's enter guards would be dropped out of order.
        let runtime = runtime::Handle::try_current().ok().filter(|_| !cfg!(tower_hystrix_shuttle));
        Self { runtime, submitted, start: Box::new(start) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobId(u64);

#[derive(Default)]
pub(super) struct Queue {
    last: JobId,
    /// In order of their ids.
    waiting: VecDeque<(JobId, Job)>,
    /// The flag says that the job's caller has left.
    running: Vec<(JobId, bool)>,
}

impl Queue {
    pub(super) fn admitted(&self) -> u64 {
        (self.waiting.len() + self.running.len()) as u64
    }

    pub(super) fn running(&self) -> u64 {
        self.running.len() as u64
    }

    /// How many waiting jobs can start before `limit` are running.
    pub(super) fn startable(&self, limit: u64) -> u64 {
        limit.saturating_sub(self.running()).min(self.waiting.len() as u64)
    }

    pub(super) fn abandoned(&self) -> u64 {
        self.running.iter().filter(|(_, abandoned)| *abandoned).count() as u64
    }

    pub(super) fn push(&mut self, job: Job) -> JobId {
        self.last.0 += 1;
        self.waiting.push_back((self.last, job));
        self.last
    }

    /// The oldest waiting job, if fewer than `limit` are running.
    pub(super) fn start_next(&mut self, limit: u64) -> Option<(JobId, Job)> {
        if self.running() >= limit {
            return None;
        }
        let (id, job) = self.waiting.pop_front()?;
        self.running.push((id, false));
        Some((id, job))
    }

    pub(super) fn finish(&mut self, id: JobId) {
        if let Some(at) = self.running.iter().position(|(running, _)| *running == id) {
            self.running.swap_remove(at);
        }
    }

    /// Marks a running job as abandoned, or removes a waiting one. Drop the returned job after releasing the lock.
    pub(super) fn withdraw(&mut self, id: JobId) -> Option<Job> {
        if let Ok(at) = self.waiting.binary_search_by_key(&id, |(waiting, _)| *waiting) {
            return self.waiting.remove(at).map(|(_, job)| job);
        }
        if let Some((_, abandoned)) = self.running.iter_mut().find(|(running, _)| *running == id) {
            *abandoned = true;
        }
        None
    }

    /// Takes out the waiting jobs that would not start if only `threads` could run.
    pub(super) fn remove_beyond(&mut self, threads: u64) -> VecDeque<(JobId, Job)> {
        self.waiting.split_off(self.startable(threads) as usize)
    }
}
