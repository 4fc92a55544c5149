//! Admits or rejects a call, either at once or after waiting for its turn or for the store's answer.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{sleep_until, timeout_at};

use super::Key;
use super::ledger::{Claim, Decision};
use super::queue::QueueEntry;
use super::quota::Quota;
use crate::command::State;
use crate::context::deadline;
use crate::layers::limit::priority::Priority;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, Setting, Tuning};

/// The first call in a queue checks again this often, since a setting or another process can make room early.
const RECHECK: u64 = 1_000_000_000;

/// The other calls are woken in order. A call also checks by itself this long after its turn, in case a call ahead of
/// it is no longer polled.
const GRACE: u64 = 100_000_000;

/// A shared quota, with the arguments that belong to one layer.
#[derive(Clone, Debug)]
pub(super) struct Limit {
    pub(super) quota: Arc<Quota>,
    pub(super) max_wait: Arg,
    pub(super) max_keys: Arg,
}

/// What is needed to refund an admitted call.
#[derive(Debug)]
pub struct Receipt {
    quota: Arc<Quota>,
    id: u64,
    at: Tick,
}

impl Receipt {
    #[cold]
    pub(super) fn refund(self, command: &State) {
        self.quota.refund(command, self.id, self.at);
    }
}

/// `Ok` admits the call, with a receipt unless the limit is off. `Err` holds the nanoseconds until there is room.
pub(super) type Admission = Result<Option<Receipt>, u64>;

pub(super) enum Admit {
    Now(Admission),
    Later(BoxFuture<'static, Admission>),
}

impl Limit {
    #[inline]
    pub(super) fn admit(&self, command: &Arc<State>, key: Key, priority: Priority, now: Tick) -> Admit {
        let Some(tuning) = self.quota.tuning(command) else { return Admit::Now(Ok(None)) };
        let id = self.quota.id(&key);
        let claim = Claim { id, ahead: self.quota.queues.len(id, now), ..self.claim(command, tuning, priority, now) };
        let decision = self.quota.take(&key, &claim);
        if matches!(decision, Decision::Admitted) {
            return Admit::Now(Ok(Some(self.receipt(&claim))));
        }
        let max_wait =
            if priority == Priority::Normal { tuning.get(Setting::RateLimitMaxWait, self.max_wait) } else { 0 };
        let deadline = deadline::current().map(|deadline| deadline.at);
        // A call that starts at its deadline has no time left.
        let until = deadline.map_or(now + max_wait, |at| Tick(at.0 - 1).min(now + max_wait));
        match decision {
            Decision::Refused(wait) if now + wait > until => Admit::Now(Err(wait)),
            decision => {
                let entry = (max_wait > 0).then(|| self.quota.queues.join(id, until));
                let waiter = Waiter { limit: self.clone(), key, priority, entry, until, deadline };
                let command = command.clone();
                Admit::Later(Box::pin(async move { waiter.wait(&command, claim, decision).await }))
            }
        }
    }

    #[inline]
    fn claim(&self, command: &State, tuning: &Tuning, priority: Priority, now: Tick) -> Claim {
        let rate = self.quota.rate(tuning);
        let allowed = priority.share(rate.limit(), &command.tuning);
        let max_keys = tuning.get(Setting::RateLimitMaxKeys, self.max_keys);
        Claim { id: 0, now, rate, allowed, ahead: 0, max_keys, is_late: false }
    }

    #[inline]
    fn receipt(&self, claim: &Claim) -> Receipt {
        Receipt { quota: self.quota.clone(), id: claim.id, at: claim.now }
    }
}

struct Waiter {
    limit: Limit,
    key: Key,
    priority: Priority,
    /// `None` for a call that waits only for the store's answer.
    entry: Option<QueueEntry>,
    /// The latest turn that is worth waiting for.
    until: Tick,
    deadline: Option<Tick>,
}

impl Waiter {
    /// The call is counted when it really starts, and never in advance, so a late wake-up cannot overfill a period.
    async fn wait(self, command: &State, mut claim: Claim, mut decision: Decision) -> Admission {
        let mut late_at = None;
        loop {
            let mut retry_after = 0;
            match decision {
                Decision::Admitted => return Ok(Some(self.limit.receipt(&claim))),
                Decision::Refused(wait) if claim.now + wait > self.until => return Err(wait),
                Decision::Refused(wait) => {
                    (late_at, retry_after) = (None, wait);
                    self.sleep(claim.now + if claim.ahead == 0 { wait.min(RECHECK) } else { wait + GRACE }).await;
                }
                Decision::Pending(mut answer, store_wait) => {
                    let late_at = *late_at.get_or_insert(claim.now + store_wait);
                    let give_up = self.deadline.map_or(late_at, |deadline| deadline.min(late_at));
                    let _ = timeout_at(give_up.to_instant(), answer.changed()).await;
                }
            }
            let now = Tick::now();
            if self.deadline.is_some_and(|deadline| now >= deadline) {
                return Err(retry_after);
            }
            let Some(tuning) = self.limit.quota.tuning(command) else { return Ok(None) };
            claim = Claim {
                id: claim.id,
                ahead: self.entry.as_ref().map_or(0, |entry| entry.ahead(now)),
                is_late: late_at.is_some_and(|late_at| now >= late_at),
                ..self.limit.claim(command, tuning, self.priority, now)
            };
            decision = self.limit.quota.take(&self.key, &claim);
        }
    }

    async fn sleep(&self, until: Tick) {
        let until = until.min(self.until).to_instant();
        match &self.entry {
            Some(entry) => drop(timeout_at(until, entry.woken()).await),
            None => sleep_until(until).await,
        }
    }
}
