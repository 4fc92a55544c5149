//! Tells when waking a thread for each job would cost more than the jobs do.

use std::time::Duration;

use crate::runtime::clock::{self, Tick};
use crate::runtime::sync::atomic::AtomicU64;
use crate::runtime::sync::atomic::Ordering::Relaxed;

/// About what it costs to put a thread to sleep and wake it. A caller spins no longer for its answer.
pub(super) const BRIEF_JOB: Duration = Duration::from_micros(10);

/// Enough for a caller to wake up and call again. A thread spins no longer for its next job.
pub(super) const BRIEF_PAUSE: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(super) struct Pace {
    last_event: Tick,
    job_was_brief: bool,
    pause_was_brief: bool,
}

impl Pace {
    pub(super) fn submitted(&mut self, now: Tick) {
        self.pause_was_brief = now.since(self.last_event) < clock::nanos(BRIEF_PAUSE);
        self.last_event = now;
    }

    pub(super) fn finished(&mut self, now: Tick, started: Tick) {
        self.job_was_brief = now.since(started) < clock::nanos(BRIEF_JOB);
        self.last_event = now;
    }

    /// Whether brief jobs are coming one after another. No other pool ever spins.
    pub(super) fn is_hurried(&self) -> bool {
        self.job_was_brief && self.pause_was_brief
    }
}

/// A caller that spins on the core that its job needs only delays it, so spins that fail get ever rarer.
#[derive(Default)]
pub(super) struct Lingering {
    chances_since_success: AtomicU64,
}

impl Lingering {
    const RAREST: u64 = 256;

    pub(super) fn attempt(&self, spin: impl FnOnce() -> bool) {
        let chances = self.chances_since_success.load(Relaxed);
        let is_due = chances.is_power_of_two() || chances.is_multiple_of(Self::RAREST);
        self.chances_since_success.store(if is_due && spin() { 0 } else { chances + 1 }, Relaxed);
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use super::*;

    fn is_hurried_after(job: Duration, pause: Duration) -> bool {
        let (mut pace, started) = (Pace::default(), Tick(1 << 40));
        let finished = started + clock::nanos(job);
        pace.finished(finished, started);
        pace.submitted(finished + clock::nanos(pause));
        pace.is_hurried()
    }

    #[test]
    fn spins_that_fail_get_rarer_until_one_succeeds() {
        let (lingering, mut spun) = (Lingering::default(), Vec::new());
        for chance in 0..772 {
            lingering.attempt(|| {
                spun.push(chance);
                chance >= 768
            });
        }
        assert_eq!(spun, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 769, 770, 771]);
    }

    #[test]
    fn only_a_brief_job_and_a_brief_pause_make_a_hurry() {
        let less = |span: Duration| span.saturating_sub(Duration::from_nanos(1));
        assert!(is_hurried_after(less(BRIEF_JOB), less(BRIEF_PAUSE)));
        assert!(!is_hurried_after(BRIEF_JOB, Duration::ZERO));
        assert!(!is_hurried_after(Duration::ZERO, BRIEF_PAUSE));
        assert!(!Pace::default().is_hurried());
    }
}
