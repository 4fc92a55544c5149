//! Counts a call when it ends: at once, or when the response's body has.

use std::sync::Arc;

use super::Ending;
use super::record::Record;
use crate::metrics::Sample;
use crate::outcome::Outcome;
use crate::protocol::{BodyGuard, BodyGuards};
use crate::runtime::clock::Tick;

/// `body` is that of the answer, if it is still to come.
pub(super) fn close(record: &Arc<Record>, body: Option<&mut BodyGuards>) {
    let due = record.close().map(|report| report.sample);
    match (body, due) {
        _ if record.parent().is_some() => {}
        (Some(body), Some(head)) if head.outcome == Outcome::Success => {
            body.hold(OpenBody { record: record.clone(), head: Some(head), outcome: Outcome::Success });
            record.command.circuit().note_streaming(|| record.id());
            return record.log_outcome(&head);
        }
        (Some(body), _) => body.hold(OpenBody { record: record.clone(), head: None, outcome: Outcome::Success }),
        (None, _) => record.command.meter.leave(),
    }
    if let Some(sample) = &due {
        record.count(sample);
    }
}

/// A call whose head has been answered, and whose body has the last word.
struct OpenBody {
    record: Arc<Record>,
    /// `None` if the head was no success, and so has been counted.
    head: Option<Sample>,
    outcome: Outcome,
}

impl BodyGuard for OpenBody {
    fn end(mut self: Box<Self>, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for OpenBody {
    fn drop(&mut self) {
        let record = &self.record;
        record.command.meter.leave();
        if let Some(head) = self.head {
            // A timeout around the call covered only its head.
            let Sample { outcome, at, error, .. } =
                record.judge_at(Ending::Returned(self.outcome), Tick::now(), false).sample;
            record.command.count(&Sample { outcome, at, error, ..head }, || record.id());
        }
    }
}
