//! Decides each call from the current lease where possible, and sends the requests that renew leases.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep_until;

use super::RedisStore;
use super::lease_state::LeaseState;
use super::script::{LEASE, stored_name};
use crate::command::{Environment, State};
use crate::layers::limit::rate_limit::Key;
use crate::layers::limit::rate_limit::ledger::{Claim, Decision, Ledger};
use crate::layers::limit::rate_limit::log::Rate;
use crate::layers::limit::rate_limit::table::Table;
use crate::metrics::ChangeKind;
use crate::runtime::clock::Tick;

pub(super) struct SharedLedger {
    store: RedisStore,
    command: Arc<str>,
    environment: Arc<Environment>,
    limit: Box<str>,
    states: Table<LeaseState>,
    /// A moving average of this process's share over all keys, as `f64` bits. It is zero until a share is known.
    average_share: AtomicU64,
}

impl SharedLedger {
    pub(super) fn new(store: RedisStore, command: &State, limit: &str, is_keyed: bool) -> Self {
        Self {
            store,
            command: command.name().clone(),
            environment: command.environment.clone(),
            limit: limit.into(),
            states: Table::new(is_keyed),
            average_share: 0.into(),
        }
    }

    /// Decides a call, and also returns whether a request to the server is needed.
    fn decide(&self, state: &mut LeaseState, claim: &Claim) -> (Decision, bool) {
        let is_away = self.store.server.is_away();
        let known = state.check(claim).filter(|_| !is_away);
        let decides_locally = known.is_none() && (is_away || claim.is_late);
        let average = self.average_share().unwrap_or(1.0);
        let is_limited_to_share = decides_locally || self.is_recovering(state, claim.now);
        let room = match known {
            Some(Err(wait)) => Err(wait),
            None if decides_locally && !is_away && state.is_nearly_spent(claim) => {
                Err(state.min_wait(claim).max(self.store.max_wait))
            }
            _ if is_limited_to_share => state.share.check(claim, average),
            _ => Ok(()),
        };
        if let Err(wait) = room {
            // Calls that were made without a lease must be reported, even if no more can be made.
            return (Decision::Refused(wait), !is_away && state.has_unleased());
        }
        if known.is_none() && !decides_locally {
            return (Decision::Pending(state.await_reply(claim), self.store.max_wait), true);
        }
        if is_limited_to_share {
            state.share.spend(claim, average);
        }
        state.spend(claim, !decides_locally);
        (Decision::Admitted, !decides_locally && state.is_running_out(claim))
    }

    /// Reports the start of an outage with its error, or the end of the outage with `None`.
    fn report_outage(&self, error: Option<String>) {
        let event_bus = &self.environment.event_bus;
        event_bus.record(ChangeKind::SharedQuota { command: self.command.clone(), error: error.map(Into::into) });
        event_bus.deliver();
    }

    fn is_recovering(&self, state: &LeaseState, now: Tick) -> bool {
        now < state.recovered_at || self.store.server.is_recovering(now)
    }

    fn average_share(&self) -> Option<f64> {
        Some(self.average_share.load(Relaxed)).filter(|bits| *bits != 0).map(f64::from_bits)
    }

    /// Returns a request's timeout in nanoseconds. A reply is useful while a call still waits or the lease still
    /// lasts.
    fn timeout(&self) -> u64 {
        self.store.max_wait.max(LEASE)
    }

    /// Marks a request as under way, and returns `false` if one already is. The mark expires, in case the request's
    /// task is dropped with its runtime.
    fn begin_request(&self, state: &mut LeaseState, now: Tick) -> bool {
        let is_free = now >= state.request_deadline;
        if is_free {
            state.request_deadline = now + 4 * self.timeout();
        }
        is_free
    }

    /// Renews a lease. When the lease ends, this reports how much of it was used, unless a later request has done so.
    async fn renew(self: Arc<Self>, id: u64, name: Arc<str>, rate: Rate) {
        while let Some(requested_at) = self.send_request(id, &name, rate).await {
            sleep_until((requested_at + LEASE).to_instant()).await;
            let is_due = |state: &mut LeaseState| {
                state.requested_at == requested_at
                    && state.needs_settling(rate)
                    && self.begin_request(state, Tick::now())
            };
            if self.store.server.is_away() || self.states.update(id, is_due) != Some(true) {
                return;
            }
        }
    }

    /// Sends one request and applies its reply. Returns when the request was made, or `None` if it got no reply.
    async fn send_request(&self, id: u64, name: &Arc<str>, rate: Rate) -> Option<Tick> {
        let (request, requested_at) =
            self.states.update(id, |state| (Arc::new(state.request(Tick::now(), rate)), state.requested_at))?;
        let reply = self
            .store
            .server
            .send(name.clone(), rate, request.clone(), self.timeout(), |error| self.report_outage(error))
            .await;
        let replies = self.states.update(id, |state| {
            let now = Tick::now();
            match reply.map(|reply| state.receive(&request, reply, now)) {
                // During recovery other processes are still reporting, so the server's count is too low to compute a
                // share from.
                Some(Some(share)) if !self.is_recovering(state, now) => {
                    state.share.fraction = Some(share);
                    let average = self.average_share().map_or(share, |average| average + (share - average) / 16.0);
                    self.average_share.store(average.max(f64::MIN_POSITIVE).to_bits(), Relaxed);
                }
                Some(_) => {}
                None => state.fail(&request, rate),
            }
            state.request_deadline = now;
            state.replies.take()
        });
        // Closing the channel wakes the waiting calls, so do it after the lock is released.
        drop(replies);
        reply.map(|_| requested_at)
    }
}

impl Ledger for Arc<SharedLedger> {
    fn take(&self, key: &Key, claim: &Claim) -> Option<Decision> {
        let &Claim { id, now, rate, max_keys, .. } = claim;
        let decide = |state: &mut LeaseState| {
            let (decision, needs_request) = self.decide(state, claim);
            if !matches!(decision, Decision::Pending(..)) {
                state.demand.count(now);
            }
            (decision, needs_request && self.begin_request(state, now))
        };
        let (decision, sends_request) = self.states.visit(id, max_keys, |state| state.is_idle(now, rate), decide)?;
        // Each request runs in its own task, so that a call waits only if it needs the reply.
        let name = || stored_name(&self.store.prefix, &self.command, &self.limit, key).into();
        if sends_request {
            tokio::spawn(self.clone().renew(id, name(), rate));
        } else if self.store.server.is_away() && self.store.server.claim_probe(now) {
            let (this, name) = (self.clone(), name());
            tokio::spawn(async move {
                this.store.server.probe(name, rate, this.timeout(), |error| this.report_outage(error)).await;
            });
        }
        Some(decision)
    }

    fn refund(&self, id: u64, at: Tick, rate: Rate) {
        self.states.update(id, |state| state.refund(at, rate));
    }
}
