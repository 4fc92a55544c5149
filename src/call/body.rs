//! Counts a call when it ends. If the response's body is still to come, the call is an open stream until the body ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::record::Record;
use super::{Call, Ending};
use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::protocol::{BodyGuard, BodyGuards, Extent};
use crate::runtime::clock::Tick;

#[derive(Default)]
pub(super) struct BodyState {
    /// Unset for `Extent::Head`.
    extent: OnceLock<Extent>,
    /// Whether the record is among the command's open streams.
    is_open: AtomicBool,
}

impl Record {
    #[inline]
    pub(super) fn extent(&self) -> Extent {
        self.body.extent.get().copied().unwrap_or(Extent::Head)
    }

    #[inline]
    pub(super) fn set_extent(&self, extent: Extent) {
        if extent != Extent::Head {
            self.body.extent.get_or_init(|| extent);
        }
    }

    /// Counts the call among the command's open streams, unless there are `max` others.
    fn open_stream(&self, max: u64) -> bool {
        let is_open = self.body.is_open.load(Relaxed) || self.command.streams.try_take(max);
        self.body.is_open.store(is_open, Relaxed);
        is_open
    }

    #[inline]
    fn close_stream(&self) {
        if self.body.is_open.load(Relaxed) {
            self.body.is_open.store(false, Relaxed);
            self.command.streams.release();
        }
    }

    /// Tells the circuit that the call is streaming. A probe that streams until its lease ends has passed.
    fn note_streaming(&self) {
        self.command.circuit().note_streaming(|| self.id());
    }
}

impl Call {
    /// How much of the call its layers cover.
    #[inline]
    pub(crate) fn extent(&self) -> Extent {
        self.record.extent()
    }

    /// Makes the call an open stream before its head has come, unless there are `max` others.
    pub(crate) fn open_stream(&self, max: u64) -> bool {
        let is_open = self.record.open_stream(max);
        if is_open {
            self.record.note_streaming();
        }
        is_open
    }
}

/// Ends the record. `body` is the answer's body, if that is still to be read.
pub(super) fn close(record: &Arc<Record>, body: Option<&mut BodyGuards>) {
    let mut due = record.close().map(|report| report.sample);
    match body {
        _ if record.parent().is_some() => record.close_stream(),
        Some(body) => OpenBody::hold(record, due.take_if(|head| head.outcome == Outcome::Success), body),
        None => {
            record.close_stream();
            record.finish(due.as_ref());
        }
    }
    if let Some(sample) = &due {
        record.count(sample);
    }
}

/// A call whose head has been answered. The end of its body decides its outcome.
struct OpenBody {
    record: Arc<Record>,
    /// `None` if the head was no success, and so has been counted.
    head: Option<Sample>,
    ending: Ending,
}

impl OpenBody {
    fn hold(record: &Arc<Record>, head: Option<Sample>, body: &mut BodyGuards) {
        record.open_stream(u64::MAX);
        body.hold(Self { record: record.clone(), head, ending: Ending::Returned(Outcome::Success) });
        let Some(head) = head else { return };
        if record.extent() == Extent::Undeclared {
            body.require_frame();
        }
        // A body of known length may have stalled, so lasting long is no sign of health.
        if !body.is_sized() {
            record.note_streaming();
        }
        record.log_outcome(&head);
    }
}

impl BodyGuard for OpenBody {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        self.ending = Ending::Returned(outcome);
    }

    fn cut_short(mut self: Box<Self>, waiting_since: Option<Tick>) {
        let Some(since) = waiting_since else { return self.end(Outcome::Cancelled) };
        // Only the last wait is judged, because a long body takes long in all.
        self.record.set_reached(since);
        self.ending = Ending::Dropped;
    }

    fn note_flowing(&self) {
        if self.head.is_some() {
            self.record.note_streaming();
        }
    }
}

impl Drop for OpenBody {
    fn drop(&mut self) {
        let record = &self.record;
        record.close_stream();
        let Some(head) = self.head else { return record.finish(None) };
        // A timeout around the call covered only its head.
        let Sample { outcome, at, error, .. } = record.judge_at(self.ending, Tick::now(), false).sample;
        let sample = Sample { outcome, at, error, ..head };
        record.finish_body(self.ending, &sample);
        record.command.count(&sample, || record.id());
    }
}
