//! Estimates a server's backlog of calls that wait for a runtime thread.

mod forecast;
mod lag;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::forecast::Forecast;
use self::lag::Lag;
pub(crate) use self::lag::Wait;
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

/// Calls are costly if they hold their thread this long on average. Shedding cheaper calls saves too little.
const COSTLY: u64 = MILLISECOND / 5;
/// Roughly how many calls the moving average of the cost covers.
const AVERAGED_CALLS: u64 = 16;
/// One call counts as at most this many times the mean, because the OS may have paused its thread.
const MAX_OUTLIER: u64 = 12;
/// While calls are cheap, only one is timed in each interval of this length.
const SAMPLE_EVERY: u64 = MILLISECOND;

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Calls that start before this tick are not timed.
    timed_from: AtomicU64,
    /// The mean time for which a call holds its thread. It is only an estimate, so losing an update to a race is fine.
    cost: AtomicU64,
    /// Only costly calls take this lock.
    queue: Mutex<(Lag, Forecast)>,
}

impl Backlog {
    #[inline]
    pub(crate) fn is_timed(&self, started: Tick) -> bool {
        started.0 >= self.timed_from.load(Relaxed)
    }

    pub(crate) fn cost(&self) -> u64 {
        self.cost.load(Relaxed)
    }

    pub(crate) fn is_costly(&self) -> bool {
        self.cost() >= COSTLY
    }

    /// Records how long a call held its thread, summed over all of its polls.
    pub(crate) fn record_cost(&self, spent: u64, now: Tick) {
        let mean = self.cost();
        let mean = mean - mean / AVERAGED_CALLS + spent.min(mean.max(COSTLY) * MAX_OUTLIER) / AVERAGED_CALLS;
        self.cost.store(mean, Relaxed);
        self.timed_from.store(if mean.max(spent) < COSTLY { (now + SAMPLE_EVERY).0 } else { 0 }, Relaxed);
        if mean >= COSTLY {
            self.queue.lock().1.record_work(spent);
        }
    }

    /// Estimates how long a call that is read now has waited in its socket.
    pub(crate) fn socket_time(&self, now: Tick) -> u64 {
        self.queue.lock().0.socket_time(now)
    }

    /// Returns a call's expected total wait and its allowed wait, or `None` if the server is too far behind.
    ///
    /// The allowed wait comes from the call's `own` timeout. Whether the server is behind depends on the command's
    /// `timeout`, so that one call with a short deadline cannot get other calls shed.
    pub(crate) fn judge(&self, wait: Wait, timeout: u64, own: u64, workers: u64) -> Option<(u64, u64)> {
        let (cost, (lag, forecast)) = (self.cost(), &mut *self.queue.lock());
        let wait = Wait { until: forecast.start_time(wait.until, cost, workers), ..wait };
        (!lag.is_behind(wait, cost, timeout)).then(|| (wait.length(), lag.allowed(wait, cost, own)))
    }

    /// Records that a call has finished waiting and has a permit.
    pub(crate) fn record_start(&self, now: Tick) {
        self.queue.lock().1.record_start(now, self.cost());
    }
}
