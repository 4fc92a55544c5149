//! Gathers the facts about an ending, and enters the verdict in the command's metrics.

use std::sync::atomic::Ordering::Relaxed;

use super::record::Record;
use super::verdict::{self, Ending, Facts};
use crate::command::Timeouts;
use crate::context::{LogRecord, RequestContext, deadline};
use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::protocol::{DelayedBy, Extent};
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// An ending, with the outcome that it was judged to have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Report {
    pub(super) ending: Ending,
    pub(super) sample: Sample,
}

impl Report {
    pub(super) fn is_answer(&self) -> bool {
        !self.ending.is_failure() && self.ending != Ending::Dropped
    }
}

impl Record {
    /// Judges an ending that comes now, before or with the response's head.
    pub(super) fn judge(&self, ending: Ending) -> Report {
        let at = Tick::now();
        let at_deadline = self.deadline.is_some_and(|deadline| {
            deadline.set_by != self.command.key() && at >= deadline::shortly_before(deadline.at, self.started)
        });
        self.judge_at(ending, at, at_deadline)
    }

    #[inline]
    pub(super) fn judge_success(&self, at: Tick) -> Report {
        let (ending, waited) = (Ending::Returned(Outcome::Success), self.waited(at));
        self.conclude(ending, at, &Facts { waited, ..Facts::default() })
    }

    pub(super) fn judge_at(&self, ending: Ending, at: Tick, at_deadline: bool) -> Report {
        let mut facts = Facts { waited: self.waited(at), at_deadline, ..Facts::default() };
        if ending.is_failure() || ending == Ending::Dropped {
            self.gather(&mut facts, ending, at);
        }
        self.conclude(ending, at, &facts)
    }

    /// A stream may be silent for any time, so its wait says nothing of the service.
    #[inline]
    pub(super) fn may_be_silent(&self) -> bool {
        self.extent() == Extent::Stream
    }

    /// How long the service has kept the call waiting.
    #[inline]
    fn waited(&self, at: Tick) -> u64 {
        if self.may_be_silent() { 0 } else { at.since(Tick(self.reached.load(Relaxed))) }
    }

    #[inline]
    fn conclude(&self, ending: Ending, at: Tick, facts: &Facts) -> Report {
        let (outcome, error) = verdict::decide(ending, facts);
        let slow = (outcome == Outcome::Success || (error && outcome.is_fault()))
            && self.command.circuit().is_slow(facts.waited)
            && self.delay(Outcome::Success, at) == DelayedBy::Service;
        let expired = if let Ending::Expired(length) = ending { length } else { 0 };
        let (latency, waited) = (at.since(self.started), facts.waited);
        Report { ending, sample: Sample { outcome, at, latency, waited, expired, error, slow } }
    }

    fn gather(&self, facts: &mut Facts, ending: Ending, at: Tick) {
        let (command, health) = (&self.command, &self.command.health);
        facts.is_timing_out = health.is_timing_out();
        let was_polled = self.was_polled.load(Relaxed);
        // While the service is timing out, it is also to blame for the time that calls spend in a queue.
        let since = if facts.is_timing_out { self.root().started } else { Tick(self.reached.load(Relaxed)) };
        // A fallback gives up a tenth early, so the time is scaled up to what the caller would have waited.
        let waited = if ending == Ending::GivenUp { at.since(since) / 8 * 9 } else { at.since(since) };
        facts.is_overdue =
            was_polled && !self.may_be_silent() && health.is_overdue(since, waited, self.timeouts(), &command.tuning);
        facts.others_succeed = health.has_succeeded_since(since);
        facts.delay = self.delay(if let Ending::Returned(outcome) = ending { outcome } else { Outcome::Timeout }, at);
        let remote = self.deadline.and_then(|deadline| deadline.remote);
        facts.at_remote_deadline = remote.is_some_and(|remote| at >= deadline::shortly_before(remote, self.started));
        facts.at_deadline |= facts.at_remote_deadline;
        facts.count_rejections = command.is(Setting::HealthCountRejections);
    }

    pub(super) fn own_timeout(&self) -> Option<u64> {
        self.and_parents().map(|record| record.timeout.load(Relaxed)).find(|timeout| *timeout > 0)
    }

    fn timeouts(&self) -> Timeouts {
        let enclosing = self.deadline.filter(|deadline| deadline.set_by != 0);
        Timeouts { own: self.own_timeout(), enclosing: enclosing.map(|deadline| deadline.at.since(self.started)) }
    }

    fn delay(&self, outcome: Outcome, at: Tick) -> DelayedBy {
        let upload = self.and_parents().find_map(|record| record.upload.as_ref());
        // Nothing reads the body while the call is in a queue.
        let since = self.started.max(Tick(self.dequeued.load(Relaxed)));
        upload.map_or(DelayedBy::Service, |upload| upload.delay(outcome, since, at))
    }

    #[inline]
    pub(super) fn count(&self, sample: &Sample) {
        self.command.count(sample, || self.id());
        self.log_outcome(sample);
    }

    #[inline]
    pub(super) fn log_outcome(&self, sample: &Sample) {
        self.log(|| LogRecord::Outcome(self.id(), self.command.name().clone(), sample.outcome, sample.latency));
    }

    pub(super) fn log(&self, entry: impl FnOnce() -> LogRecord) {
        RequestContext::with_current(|context| {
            if self.command.is(Setting::RequestLogEnabled) {
                context.push_log(entry());
            }
        });
    }
}
