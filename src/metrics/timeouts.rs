//! What ends a command's slow calls: its own timeout, one around it, or callers who give up.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::advice::rounded_up;
use super::peak::Peak;
use super::{Advice, Latency, Sample};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;

/// Fewer callers who give up can be chance.
const MIN_CALLERS: u64 = 10;
/// A caller who leaves sooner has not waited, as when another branch of its fan-out fails at once.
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
    /// Holds each length's complement, so that the highest stands for the shortest.
    shortest_fired: Peak,
    longest_wait: Peak,
    given_up: Mutex<GivenUp>,
    enclosing: Mutex<Option<Advice>>,
    next_check: AtomicU64,
}

impl TimeoutMeter {
    /// Also forgets the warnings, since new settings may have mended what they were about.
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

    /// Notes a caller who left, or whose deadline came. `timeout` is the call's own.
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

    /// Compares a timeout with the one around it, which `enclosing` finds. It does so only now and then.
    pub(crate) fn compare(&self, now: Tick, timeout: u64, enclosing: impl FnOnce() -> Option<(Arc<str>, u64)>) {
        if now.0 < self.next_check.load(Relaxed) {
            return;
        }
        self.next_check.store((now + CHECK_INTERVAL).0, Relaxed);
        if let Some((command, enclosing)) = enclosing().filter(|(_, enclosing)| *enclosing < timeout) {
            let [timeout, enclosing] = [timeout, enclosing].map(Duration::from_nanos);
            *self.enclosing.lock() = Some(Advice::EnclosingIsShorter { timeout, enclosing, command });
        }
    }

    /// The shortest and longest timeout that fired in the window, unless something else has cut a call too.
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
        // Callers who leave sooner than answers come say nothing of how long they would have waited.
        let were_kept_waiting = longest_wait > answered.percentile(99.0).unwrap_or_default() * 2;
        let leave_first = (callers >= MIN_CALLERS && were_kept_waiting && longest_wait < timeout)
            .then(|| Advice::CallersLeaveFirst { timeout, callers, longest_wait: rounded_up(longest_wait) });
        leave_first.into_iter().chain(self.enclosing.lock().clone())
    }
}
