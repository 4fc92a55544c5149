//! Lets what is inside a call use its permit, one user at a time, and its probe, so that nesting cannot deadlock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::record::Record;
use super::{Call, scope};

#[derive(Default)]
pub(super) struct Shares {
    /// The limits of this record that have let the call in.
    limits: AtomicU32,
    /// If the permit was taken for this record, the limits of any record that use it.
    permit_users: AtomicU32,
    /// If so, how many permits were taken just after it was.
    taken_then: AtomicU64,
    has_probe: AtomicBool,
}

/// One limit's use of one of the command's permits. The permit goes back when its last user is dropped.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Permit {
    user: Arc<Record>,
    /// The record that it was taken for, if that is another.
    owner: Option<Arc<Record>>,
}

impl Permit {
    /// For a permit that has just been taken from the command.
    pub(crate) fn taken(call: &Call) -> Self {
        call.record.shares.permit_users.fetch_add(1, Relaxed);
        call.record.shares.taken_then.store(call.command().permits.taken(), Relaxed);
        Self::new(call, None)
    }

    /// The permit that a limit further out holds, unless another call inside that limit is using it.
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

    /// Whether it is within this limit, or was when it was taken. Calls that have come since must not crowd it out.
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
        if shares.permit_users.fetch_sub(1, AcqRel) == 1 && command.permits.give_back() {
            command.permits.serve(&command.tuning);
        }
    }
}

impl Call {
    /// Notes that the circuit has admitted this call as a probe.
    pub(crate) fn become_probe(&self) {
        self.record.shares.has_probe.store(true, Relaxed);
    }

    /// Whether this call may pass a half-open circuit because it is inside a probe. Any number may,
    /// or a probe that needs two nested calls at once could never pass.
    pub(crate) fn share_probe(&self) -> bool {
        scope::with(|entries| {
            scope::records(entries, self.command()).any(|record| record.shares.has_probe.load(Relaxed))
        })
    }
}
