//! Describes a call's error for the dashboard, and finds the other command that caused it, if any.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::record::Record;
use super::verdict::Ending;
use crate::error::Error;
use crate::metrics::{ErrorLine, Sample, causes, rounded_up};
use crate::outcome::Outcome;
use crate::protocol::Judge;

impl Record {
    /// Takes in what a layer saw. If the call is now an error, `describe` may be asked to put that into words.
    #[inline]
    pub(super) fn report_with(&self, ending: Ending, describe: impl FnOnce(&mut ErrorLine) -> Option<Arc<str>>) {
        if let Some(sample) = self.report(ending)
            && (sample.error || sample.outcome.is_fault())
        {
            self.keep_error(ending, &sample, describe);
        }
    }

    #[cold]
    fn keep_error(&self, ending: Ending, sample: &Sample, describe: impl FnOnce(&mut ErrorLine) -> Option<Arc<str>>) {
        self.command.meter.errors.record(sample.at, |line| {
            let waited = rounded_up(Duration::from_nanos(sample.latency));
            match ending {
                Ending::Expired(length) => line.add(format_args!("timed out after {:?}", Duration::from_nanos(length))),
                Ending::GivenUp => line.add(format_args!("no answer in {waited:?}, when the caller's time was up")),
                Ending::Dropped => line.add(format_args!("no answer in {waited:?}, when the caller gave up")),
                _ => return describe(line).or_else(|| self.failed_inside()),
            }
            self.failed_inside()
        });
    }

    /// Writes a failed answer's status and causes, and returns the nearest other command among them.
    pub(super) fn describe<P: Judge<Answer>, Answer>(&self, answer: &Answer, line: &mut ErrorLine) -> Option<Arc<str>> {
        P::status(answer).inspect(|status| line.add(status));
        self.describe_error(P::error(answer)?, line)
    }

    pub(super) fn describe_error(
        &self,
        error: &(dyn std::error::Error + 'static),
        line: &mut ErrorLine,
    ) -> Option<Arc<str>> {
        let mut other = None;
        for cause in causes(error) {
            match cause.downcast_ref::<Error>() {
                Some(own) if self.command.rules.owns(own) && cause.source().is_some() => {}
                Some(own) if self.command.rules.owns(own) => line.add(own.kind()),
                known => {
                    other = other.or(known);
                    line.add(cause);
                }
            }
        }
        other.map(|other| other.command().into())
    }

    /// Notes an error that came after a good head.
    pub(super) fn keep_body_error(&self, sample: &Sample) {
        self.keep_error(Ending::Returned(sample.outcome), sample, |line| {
            line.add(match sample.outcome {
                Outcome::Timeout => "the response's body came too slowly",
                _ => "the response's body ended in an error",
            });
            None
        });
    }

    /// Notes that a call of another command failed inside this call. A handler often replaces that error with its own,
    /// so the chain of sources is not enough.
    pub(super) fn mark_failed_inside(&self, command: &Arc<str>) {
        self.notes().failed_inside = Some(command.clone());
        self.has_failed_inside.store(true, Relaxed);
    }

    fn failed_inside(&self) -> Option<Arc<str>> {
        self.has_failed_inside.load(Relaxed).then(|| self.notes().failed_inside.clone())?
    }
}
