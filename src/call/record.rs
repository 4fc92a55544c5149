//! What the layers of one call share.
//!
//! Layers that are called within one `call` share one record. A part of the call that starts later gets a child record:
//! an attempt of a retry or a hedge, a job on a pool, or the layers behind async middleware. The first child continues
//! its parent's attempt, and each further child is a new attempt. Every attempt is counted once.

use std::iter;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use super::body::BodyState;
use super::report::Report;
use super::sharing::Shares;
use super::verdict::Ending;
use crate::command::circuit::CallId;
use crate::command::{LayerTag, State};
use crate::context::deadline::{self, Deadline};
use crate::error::Error;
use crate::metrics::{Received, Sample};
use crate::outcome::Outcome;
use crate::protocol::Upload;
use crate::runtime::clock::Tick;
use crate::runtime::sync::{Mutex, MutexGuard};

/// The most layers that can share a record. A layer past that starts another record.
const MAX_LAYERS: usize = 8;

const UNCLAIMED: u64 = 0;
const CLAIMED: u64 = 1;

/// Whether a report is the one that is counted for its attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Count {
    Due,
    Done,
    /// Another record of the attempt reported first, as when the caller has left.
    TooLate,
}

#[derive(Default)]
struct Slot {
    report: Option<(Report, Count)>,
}

/// Details that are written only when something has failed.
#[derive(Default)]
pub(super) struct Notes {
    /// The other command whose call last failed inside this one.
    pub(super) failed_inside: Option<Arc<str>>,
    /// The error of the latest attempt that failed.
    pub(super) earlier_error: Option<Box<Error>>,
}

struct Parent {
    record: Arc<Record>,
    is_same_attempt: bool,
}

pub(super) struct Record {
    pub(super) command: Arc<State>,
    pub(super) started: Tick,
    /// The deadline around the call, or that of its remote caller.
    pub(super) deadline: Option<Deadline>,
    pub(super) upload: Option<Arc<dyn Upload>>,
    /// When the service got the call. It is `Tick::NEVER` while the call waits in a queue.
    pub(super) reached: AtomicU64,
    /// The tick at which the call left a queue, or zero.
    pub(super) dequeued: AtomicU64,
    /// The length of the command's own timeout, or zero.
    pub(super) timeout: AtomicU64,
    pub(super) was_polled: AtomicBool,
    /// Whether a call inside this one has been rejected during the current poll.
    pub(super) rejected_inside: AtomicBool,
    /// Whether a call of another command has failed during the current poll.
    pub(super) has_failed_inside: AtomicBool,
    /// Whether the latest report is the service's success.
    pub(super) has_succeeded: AtomicBool,
    /// The [`Received`] that the caller will get, unless something else goes wrong.
    pub(super) received: AtomicU8,
    notes: Mutex<Notes>,
    pub(super) shares: Shares,
    pub(super) body: BodyState,
    #[cfg(feature = "balance")]
    pub(super) replicas_tried: AtomicU64,
    /// The first `depth` entries are the layers that the call is inside now, outermost first.
    layers: [AtomicU32; MAX_LAYERS],
    depth: AtomicUsize,
    parent: OnceLock<Parent>,
    has_child: AtomicBool,
    /// Whether the call has made more than one attempt inside this record.
    pub(super) is_repeated: AtomicBool,
    /// Whether a report has been chosen to count for this record's attempt. It is `UNCLAIMED`, `CLAIMED`, or the time
    /// of a success that has not been moved to `slot`. Most calls end with such a success, and so never take the lock.
    claim: AtomicU64,
    /// Whether there is any report. Outer layers read this without the lock, and then need not report the same answer.
    has_report: AtomicBool,
    is_closed: AtomicBool,
    slot: Mutex<Slot>,
    /// Zero until a probe or the request's log needs one.
    id: AtomicU64,
}

impl Record {
    pub(super) fn new(command: &Arc<State>, started: Tick, upload: Option<Arc<dyn Upload>>) -> Arc<Self> {
        Arc::new(Self {
            command: command.clone(),
            started,
            deadline: deadline::current(),
            upload,
            reached: AtomicU64::new(started.0),
            dequeued: AtomicU64::new(0),
            timeout: AtomicU64::new(0),
            was_polled: AtomicBool::new(false),
            rejected_inside: AtomicBool::new(false),
            has_failed_inside: AtomicBool::new(false),
            has_succeeded: AtomicBool::new(false),
            received: AtomicU8::new(Received::Answer as u8),
            notes: Mutex::default(),
            shares: Shares::default(),
            body: BodyState::default(),
            #[cfg(feature = "balance")]
            replicas_tried: AtomicU64::new(0),
            layers: Default::default(),
            depth: AtomicUsize::new(0),
            parent: OnceLock::new(),
            has_child: AtomicBool::new(false),
            is_repeated: AtomicBool::new(false),
            claim: AtomicU64::new(UNCLAIMED),
            has_report: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            slot: Mutex::default(),
            id: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(super) fn parent(&self) -> Option<&Self> {
        self.parent.get().map(|parent| &*parent.record)
    }

    pub(super) fn and_parents(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |record| record.parent())
    }

    /// The record of the whole call.
    pub(super) fn root(&self) -> &Self {
        self.and_parents().last().unwrap_or(self)
    }

    /// The call's id, which all of its records share.
    pub(super) fn id(&self) -> CallId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = &self.root().id;
        let _ = id.fetch_update(Relaxed, Relaxed, |id| (id == 0).then(|| NEXT.fetch_add(1, Relaxed)));
        CallId(id.load(Relaxed))
    }

    fn layers(&self) -> impl Iterator<Item = LayerTag> {
        self.layers[..self.depth.load(Relaxed)].iter().map(|tag| LayerTag(tag.load(Relaxed)))
    }

    fn is_inside(&self, layer: LayerTag) -> bool {
        self.layers().any(|tag| tag == layer) || self.parent().is_some_and(|parent| parent.is_inside(layer))
    }

    /// Lets a layer share this record, and returns the layer's depth. Returns `None` if the layer needs a record of its
    /// own: because this attempt has ended, or because the call is already inside that layer and this is not a server.
    #[inline]
    pub(super) fn enter(&self, layer: LayerTag, is_server: bool) -> Option<usize> {
        let depth = self.depth.load(Relaxed);
        let place = self.layers.get(depth).filter(|_| !self.has_report() && (is_server || !self.is_inside(layer)))?;
        place.store(layer.0, Relaxed);
        self.depth.store(depth + 1, Relaxed);
        Some(depth)
    }

    #[inline]
    pub(super) fn leave(&self, depth: usize) {
        self.depth.store(depth.min(self.depth.load(Relaxed)), Relaxed);
    }

    /// Whether this record has entered a layer that `enclosing` is already inside.
    pub(super) fn is_nested_call(&self, enclosing: &Self) -> bool {
        self.layers().any(|layer| enclosing.is_inside(layer))
    }

    /// Makes this a part of the enclosing call.
    pub(super) fn attach(&self, enclosing: Arc<Self>) {
        let is_same_attempt = !enclosing.has_child.swap(true, Relaxed) && !enclosing.has_report();
        if let id @ 1.. = self.id.swap(0, Relaxed) {
            self.command.circuit().rename(CallId(id), enclosing.id());
        }
        if !is_same_attempt {
            enclosing.and_parents().for_each(|record| record.is_repeated.store(true, Relaxed));
        } else if self.claim.load(Relaxed) != UNCLAIMED {
            enclosing.claim();
        }
        self.parent.get_or_init(|| Parent { record: enclosing, is_same_attempt });
        self.set_reached(Tick(self.reached.load(Relaxed)));
    }

    pub(super) fn set_reached(&self, at: Tick) {
        self.and_parents().for_each(|record| record.reached.store(at.0, Relaxed));
    }

    /// Claims the right to count the attempt. Only the first claim succeeds.
    fn claim(&self) -> bool {
        match self.parent.get() {
            Some(Parent { record, is_same_attempt: true }) => record.claim(),
            _ => self.claim.compare_exchange(UNCLAIMED, CLAIMED, Relaxed, Relaxed).is_ok(),
        }
    }

    #[inline]
    fn has_report(&self) -> bool {
        self.has_report.load(Relaxed)
    }

    /// Takes the time of a success that has not been moved to the slot. Only one caller gets it.
    #[inline]
    fn take_success(&self) -> Option<Tick> {
        self.claim.fetch_update(AcqRel, Acquire, |claim| (claim > CLAIMED).then_some(CLAIMED)).ok().map(Tick)
    }

    /// Locks the slot, and first moves a success there that has skipped it.
    fn slot(&self) -> MutexGuard<'_, Slot> {
        let mut slot = self.slot.lock();
        if let Some(at) = self.take_success() {
            self.store(&mut slot, self.judge_success(at), Count::Due);
        }
        slot
    }

    pub(super) fn latest(&self) -> Option<Report> {
        self.slot().report.map(|(report, _)| report)
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock()
    }

    /// Takes in what a layer saw. Returns the sample if this report is now the one that will be counted.
    #[inline]
    pub(super) fn report(&self, ending: Ending) -> Option<Sample> {
        if ending.is_failure() || !self.has_report() { self.keep(ending, || self.judge(ending)) } else { None }
    }

    /// Takes in the service's success, unless a layer further in has reported already.
    #[inline]
    pub(super) fn report_success(&self, now: impl FnOnce() -> Tick) {
        if self.has_report() {
            return;
        }
        let at = now();
        if self.parent().is_none() && self.claim.compare_exchange(UNCLAIMED, at.0, Relaxed, Relaxed).is_ok() {
            self.has_report.store(true, Relaxed);
            self.has_succeeded.store(true, Relaxed);
        } else {
            self.keep(Ending::Returned(Outcome::Success), || self.judge_success(at));
        }
    }

    /// Stores a report, unless an earlier report stands. `judge` runs only if the report is stored.
    pub(super) fn keep(&self, ending: Ending, judge: impl FnOnce() -> Report) -> Option<Sample> {
        let mut slot = self.slot();
        let count = match slot.report {
            Some((earlier, Count::Due)) if ending.replaces(earlier.ending) => Count::Due,
            Some((_, Count::Due)) => return None,
            _ if self.claim() => Count::Due,
            Some(_) => return None,
            None => Count::TooLate,
        };
        let report = judge();
        self.store(&mut slot, report, count);
        (count == Count::Due).then_some(report.sample)
    }

    fn store(&self, slot: &mut Slot, report: Report, count: Count) {
        slot.report = Some((report, count));
        self.has_report.store(true, Relaxed);
        self.has_succeeded.store(report.ending == Ending::Returned(Outcome::Success), Relaxed);
    }

    /// Counts a reported failure now, instead of at the end of the call.
    #[inline]
    pub(super) fn count_failure(&self) {
        let due = self.has_report().then(|| self.slot().take_due(|report| report.ending.is_failure()));
        if let Some(report) = due.flatten() {
            self.count(&report.sample);
        }
    }

    /// Ends the record. Its report goes to the parent, where layers further out can still replace it. If there is no
    /// parent to take it, it is returned to be counted.
    #[inline]
    pub(super) fn close(&self) -> Option<Report> {
        // This comes first, so that a late child which finds the success gone also finds the record closed.
        self.is_closed.store(true, Relaxed);
        // The success of a call that has only this record needs no lock.
        if self.parent().is_none()
            && !self.has_child.load(Relaxed)
            && let Some(at) = self.take_success()
        {
            return Some(self.judge_success(at));
        }
        let mut slot = self.slot();
        let last = slot.report;
        let due = slot.take_due(|_| true);
        drop(slot);
        self.parent().zip(last).map_or(due, |(parent, (report, count))| parent.adopt(report, count))
    }

    /// Takes in a child's report. Returns a report that no longer has a place here, which the caller must count.
    fn adopt(&self, mut report: Report, count: Count) -> Option<Report> {
        let mut slot = self.slot();
        match (slot.report, count) {
            (_, Count::Due) if self.is_closed.load(Relaxed) => return Some(report),
            // The child is a hedge that lost to the attempt which has the answer.
            (Some((winner, Count::Due)), Count::Due) if report.ending == Ending::Dropped && winner.is_answer() => {
                (report.sample.outcome, report.sample.error, report.sample.slow) = (Outcome::Cancelled, false, false);
                return Some(report);
            }
            (_, Count::TooLate) | (Some((_, Count::Due)), Count::Done) => return None,
            _ => {}
        }
        let earlier = slot.take_due(|_| true);
        self.store(&mut slot, report, count);
        earlier
    }

    /// Takes a report that came after its caller had left, so that another caller can count it.
    pub(super) fn take_uncounted(&self) -> Option<Report> {
        self.slot().report.take_if(|(_, count)| *count == Count::TooLate).map(|(report, _)| report)
    }
}

impl Slot {
    fn take_due(&mut self, wanted: impl FnOnce(&Report) -> bool) -> Option<Report> {
        let (report, count) = self.report.as_mut().filter(|(report, count)| *count == Count::Due && wanted(report))?;
        *count = Count::Done;
        Some(*report)
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // Work that outlived its caller may have become a probe. It will never report now, so its place must be freed.
        if let id @ 1.. = *self.id.get_mut() {
            self.command.circuit().end_lease(CallId(id));
        }
    }
}
