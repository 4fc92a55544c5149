//! Detects a stream of jobs so brief that waking a thread for each would cost more than running it.

use std::time::Duration;

use crate::runtime::clock::{self, Tick};

/// About what it costs to put a thread to sleep and wake it.
const BRIEF_JOB: Duration = Duration::from_micros(10);

/// Long enough for a caller to wake up and call again.
const BRIEF_PAUSE: Duration = Duration::from_micros(50);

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

    /// Whether brief jobs are coming one after another.
    pub(super) fn is_rapid(&self) -> bool {
        self.job_was_brief && self.pause_was_brief
    }
}

#[cfg(all(test, not(tower_hystrix_shuttle)))]
mod tests {
    use super::*;

    fn is_rapid_after(job: Duration, pause: Duration) -> bool {
        let (mut pace, started) = (Pace::default(), Tick(1 << 40));
        let finished = started + clock::nanos(job);
        pace.finished(finished, started);
        pace.submitted(finished + clock::nanos(pause));
        pace.is_rapid()
    }

    #[test]
    fn the_pace_is_rapid_only_after_a_brief_job_and_a_brief_pause() {
        let less = |span: Duration| span.saturating_sub(Duration::from_nanos(1));
        assert!(is_rapid_after(less(BRIEF_JOB), less(BRIEF_PAUSE)));
        assert!(!is_rapid_after(BRIEF_JOB, Duration::ZERO));
        assert!(!is_rapid_after(Duration::ZERO, BRIEF_PAUSE));
        assert!(!Pace::default().is_rapid());
    }
}
