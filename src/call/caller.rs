//! Counts what a call's caller got in the end, whatever became of the attempts.

use std::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use super::{Ending, scope};
use crate::metrics::{Received, Sample};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

impl Record {
    #[inline]
    fn received(&self) -> Received {
        Received::ALL[usize::from(self.received.load(Relaxed))]
    }

    /// Notes what the caller will receive, unless a later step notes something else.
    pub(super) fn expect(&self, received: Received) {
        self.and_parents().for_each(|record| record.received.store(received as u8, Relaxed));
    }

    /// Notes how the record's owner ended, unless that was with the service's success.
    #[inline(never)]
    pub(super) fn note_received(&self, received: Received) {
        // Work that outlives the call keeps the record alive, and must not keep a share of the caller's error.
        let _earlier = self.notes().earlier_error.take();
        if self.parent().is_some() || received == Received::Answer {
            return;
        }
        self.expect(received);
        let is_timeout = || self.latest().is_some_and(|report| report.sample.outcome == Outcome::Timeout);
        if received == Received::Error || (received == Received::Nothing && is_timeout()) {
            scope::mark_failed(&self.command);
        }
        if received == Received::Nothing {
            self.note_given_up();
        }
    }

    pub(super) fn note_given_up(&self) {
        if self.may_be_silent() {
            return;
        }
        let now = Tick::now();
        self.command.meter.timeouts.record_given_up(now, now.since(self.started), self.own_timeout());
    }

    /// Ends the call for its caller. `last` is the outcome that is about to be counted, if there is one.
    #[inline]
    pub(super) fn finish(&self, last: Option<&Sample>) {
        let success = last.filter(|last| last.outcome == Outcome::Success);
        // Calls pile up while the service hangs, so that peak must not be used to size a limit.
        let is_healthy = success.is_some() && !self.command.health.is_timing_out();
        let now = success.map_or_else(Tick::now, |success| success.at);
        let received = match self.received() {
            // One attempt fell back, but another succeeded.
            Received::Fallback | Received::Stale if success.is_some() => Received::Answer,
            received => received,
        };
        self.command.meter.callers.record(now, self.command.in_flight.leave(), received, is_healthy);
    }

    /// Like `finish`, for a call whose head was a success and whose body has now ended.
    pub(super) fn finish_body(&self, ending: Ending, last: &Sample) {
        match last.outcome {
            Outcome::Success => {}
            _ if ending == Ending::Dropped => self.expect(Received::Nothing),
            Outcome::Cancelled => self.expect(Received::Nothing),
            outcome => self.expect(Received::of(outcome)),
        }
        if last.outcome.is_fault() {
            self.keep_body_error(last);
        }
        self.finish(Some(last));
    }
}
