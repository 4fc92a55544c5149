//! The calls that ended while one limit was in force.

/// How a call ended, with its latency in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Answered(u64),
    TimedOut(u64),
    /// Its caller left, so it would have taken at least this long.
    Dropped(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) calls: u64,
    pub(super) timeouts: u64,
    /// The most calls seen to run at once.
    pub(super) peak: u64,
    /// Whether the limit rejected a call.
    pub(super) has_rejected: bool,
    sum: f64,
    squares: f64,
}

impl Round {
    pub(super) fn push(&mut self, latency: f64, timed_out: bool, running: u64) {
        self.calls += 1;
        self.timeouts += u64::from(timed_out);
        self.peak = self.peak.max(running);
        self.sum += latency;
        self.squares += latency * latency;
    }

    pub(super) fn latency(&self) -> f64 {
        self.sum / self.calls as f64
    }

    /// The variance of the latencies, divided by the square of their mean.
    pub(super) fn spread(&self) -> f64 {
        (self.squares * self.calls as f64 / (self.sum * self.sum) - 1.0).max(0.0)
    }

    /// The relative standard error of the mean, for latencies with this `spread`.
    pub(super) fn error(&self, spread: f64) -> f64 {
        (spread / self.calls as f64).sqrt()
    }

    /// Calls per nanosecond, by Little's law.
    pub(super) fn throughput(&self) -> f64 {
        self.peak as f64 / self.latency()
    }
}
