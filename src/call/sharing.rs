//! Lets nested calls use the enclosing call's permit or probe, so that nesting cannot deadlock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::record::Record;
use super::{Call, scope};

#[derive(Default)]
pub(super) struct Shares {
    /// How many limits that share this record have let the call in.
    limits: AtomicU32,
    /// How many limits, of any record, use the permit that was taken for this record.
    permit_users: AtomicU32,
    /// How many of the command's permits were in use just after that permit was taken.
    taken_then: AtomicU64,
    has_probe: AtomicBool,
}

/// One limit's use of one of the command's permits. The permit goes back when its last user is dropped.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Permit {
    user: Arc<Record>,
    /// The record that the permit was taken for, if that is not `user`.
    owner: Option<Arc<Record>>,
}

impl Permit {
    /// Wraps a permit that has just been taken from the command.
    pub(crate) fn taken(call: &Call) -> Self {
        call.record.shares.permit_users.fetch_add(1, Relaxed);
        call.record.shares.taken_then.store(call.command().permits.taken(), Relaxed);
        Self::new(call, None)
    }

    /// Shares the permit that a limit further out holds, unless another call inside that limit is already using it.
    pub(crate) fn shared(call: &Call) -> Option<Self> {
        let owner = scope::with(|entries| {
            let mut around = 0;
            let owner = scope::records(entries, call.command()).find(|record| {
                around += record.shares.limits.load(Relaxed);
                record.shares.permit_users.load(Relaxed) > 0
            })?;
            let is_free = |users| (users > 0 && users == around).then_some(users + 1);
            owner.shares.permit_users.fetch_update(Relaxed, Relaxed, is_free).is_ok().then(|| owner.clone())
        })?;
        Some(Self::new(call, Some(owner)))
    }

    /// Whether the permit is within this limit now, or was when it was taken. Later calls must not crowd it out.
    pub(crate) fn is_within(&self, limit: u64) -> bool {
        let Record { command, shares, .. } = self.owner();
        command.permits.taken().min(shares.taken_then.load(Relaxed)) <= limit
    }

    fn owner(&self) -> &Record {
        self.owner.as_ref().unwrap_or(&self.user)
    }

    fn new(call: &Call, owner: Option<Arc<Record>>) -> Self {
        call.record.shares.limits.fetch_add(1, Relaxed);
        Self { user: call.record.clone(), owner }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.user.shares.limits.fetch_sub(1, Relaxed);
        let Record { command, shares, .. } = self.owner();
        if shares.permit_users.fetch_sub(1, AcqRel) == 1 && command.permits.release() {
            command.permits.serve(&command.tuning);
        }
    }
}

impl Call {
    /// Notes that the circuit has admitted this call as a probe.
    pub(crate) fn become_probe(&self) {
        self.record.shares.has_probe.store(true, Relaxed);
    }

    /// Whether this call is inside a probe, and so may pass a half-open circuit. There is no limit on such calls,
    /// because a probe that needs two nested calls at once could otherwise never succeed.
    pub(crate) fn share_probe(&self) -> bool {
        scope::with(|entries| {
            scope::records(entries, self.command()).any(|record| record.shares.has_probe.load(Relaxed))
        })
    }
}
