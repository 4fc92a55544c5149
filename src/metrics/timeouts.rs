//! Tracks what ends a command's slow calls: its own timeout, an enclosing timeout, or callers who give up.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::advice::rounded_up;
use super::peak::Peak;
use super::{Advice, Latency, Sample};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

/// If fewer callers than this give up, it may be chance.
const MIN_CALLERS: u64 = 10;
/// A caller who leaves sooner than this did not give up waiting. For example, another branch of its fan-out failed at
/// once.
const MIN_WAIT: u64 = 10 * MILLISECOND;
const CHECK_INTERVAL: u64 = 1_000 * MILLISECOND;

/// The callers who have given up since the timeout last fired.
#[derive(Clone, Copy, Default)]
struct GivenUp {
    callers: u64,
    longest_wait: u64,
    timeout: u64,
}

#[derive(Default)]
pub(crate) struct TimeoutMeter {
    longest_fired: Peak,
    /// Stores the bitwise complement of each length, so that the peak is the shortest timeout.
    shortest_fired: Peak,
    longest_wait: Peak,
    given_up: Mutex<GivenUp>,
    enclosing: Mutex<Option<Advice>>,
    next_check: AtomicU64,
}

impl TimeoutMeter {
    /// Sets the window's length. This also clears the warnings, because the new settings may have fixed their cause.
    pub(super) fn retune(&self, span: u64) {
        for peak in [&self.longest_fired, &self.shortest_fired, &self.longest_wait] {
            peak.set_span(span);
        }
        *self.given_up.lock() = GivenUp::default();
        *self.enclosing.lock() = None;
        self.next_check.store(0, Relaxed);
    }

    pub(super) fn record_timeout(&self, sample: &Sample) {
        self.longest_fired.note(sample.at, sample.expired);
        self.shortest_fired.note(sample.at, !sample.expired);
        if sample.expired > 0 {
            *self.given_up.lock() = GivenUp::default();
        }
    }

    /// Records a caller who left, or whose deadline passed. `timeout` is the call's own timeout, if it has one.
    pub(crate) fn record_given_up(&self, now: Tick, waited: u64, timeout: Option<u64>) {
        if waited < MIN_WAIT {
            return;
        }
        self.longest_wait.note(now, waited);
        if let Some(timeout) = timeout {
            let mut given_up = self.given_up.lock();
            *given_up =
                GivenUp { callers: given_up.callers + 1, longest_wait: given_up.longest_wait.max(waited), timeout };
        }
    }

    /// Records a warning if the enclosing timeout is shorter than `timeout`. This checks at most once a second.
    pub(crate) fn check_enclosing(&self, now: Tick, timeout: u64, enclosing: impl FnOnce() -> Option<(Arc<str>, u64)>) {
        if now.0 < self.next_check.load(Relaxed) {
            return;
        }
        self.next_check.store((now + CHECK_INTERVAL).0, Relaxed);
        if let Some((command, enclosing)) = enclosing().filter(|(_, enclosing)| *enclosing < timeout) {
            let [timeout, enclosing] = [timeout, enclosing].map(Duration::from_nanos);
            *self.enclosing.lock() = Some(Advice::EnclosingIsShorter { timeout, enclosing, command });
        }
    }

    /// Returns the shortest and the longest timeout that fired in the window, or `None` if any call timed out for
    /// another reason.
    pub(crate) fn fired(&self, now: Tick) -> Option<RangeInclusive<Duration>> {
        let (shortest, longest) = (!self.shortest_fired.in_window(now)?, self.longest_fired.in_window(now)?);
        (shortest > 0).then(|| Duration::from_nanos(shortest)..=Duration::from_nanos(longest))
    }

    pub(crate) fn longest_wait(&self, now: Tick) -> Option<Duration> {
        self.longest_wait.in_window(now).map(Duration::from_nanos)
    }

    pub(crate) fn warnings(&self, answered: &Latency) -> impl Iterator<Item = Advice> + use<> {
        let GivenUp { callers, longest_wait, timeout } = *self.given_up.lock();
        let [longest_wait, timeout] = [longest_wait, timeout].map(Duration::from_nanos);
        // Callers who leave within the time of a normal answer do not show how long they would have waited for a slow
        // one.
        let were_kept_waiting = longest_wait > answered.percentile(99.0).unwrap_or_default() * 2;
        let leave_first = (callers >= MIN_CALLERS && were_kept_waiting && longest_wait < timeout)
            .then(|| Advice::CallersLeaveFirst { timeout, callers, longest_wait: rounded_up(longest_wait) });
        leave_first.into_iter().chain(self.enclosing.lock().clone())
    }
}
