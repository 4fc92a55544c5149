//! Decides each call from a lease where it can, and sends the requests that keep leases coming.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::sleep_until;

use super::RedisStore;
use super::account::Account;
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
    accounts: Table<Account>,
    /// The bits of a moving average of this process's share over all keys, or zero before the first.
    usual_share: AtomicU64,
}

impl SharedLedger {
    pub(super) fn new(store: RedisStore, command: &State, limit: &str, is_keyed: bool) -> Self {
        Self {
            store,
            command: command.name().clone(),
            environment: command.environment.clone(),
            limit: limit.into(),
            accounts: Table::new(is_keyed),
            usual_share: 0.into(),
        }
    }

    /// Also says whether a request is needed.
    fn decide(&self, account: &mut Account, claim: &Claim) -> (Decision, bool) {
        let is_away = self.store.link.is_away();
        let known = account.check(claim).filter(|_| !is_away);
        let is_alone = known.is_none() && (is_away || claim.is_late);
        let usual = self.usual_share().unwrap_or(1.0);
        let keeps_to_share = is_alone || self.is_recovering(account, claim.now);
        let room = match known {
            Some(Err(wait)) => Err(wait),
            None if is_alone && !is_away && account.is_tight(claim) => {
                Err(account.time_to_turn(claim).max(self.store.max_wait))
            }
            _ if keeps_to_share => account.share.check(claim, usual),
            _ => Ok(()),
        };
        if let Err(wait) = room {
            // Calls that were made alone must be reported even if no more can be made.
            return (Decision::Refused(wait), !is_away && account.has_unleased());
        }
        if known.is_none() && !is_alone {
            return (Decision::Pending(account.await_reply(claim), self.store.max_wait), true);
        }
        if keeps_to_share {
            account.share.spend(claim, usual);
        }
        account.spend(claim, !is_alone);
        (Decision::Admitted, !is_alone && account.is_running_out(claim))
    }

    fn announce(&self, error: Option<String>) {
        let hub = &self.environment.hub;
        hub.enter(ChangeKind::SharedQuota { command: self.command.clone(), error: error.map(Into::into) });
        hub.deliver();
    }

    fn is_recovering(&self, account: &Account, now: Tick) -> bool {
        now < account.recovered_at || self.store.link.is_recovering(now)
    }

    fn usual_share(&self) -> Option<f64> {
        Some(self.usual_share.load(Relaxed)).filter(|bits| *bits != 0).map(f64::from_bits)
    }

    /// A reply that takes longer than a lease lasts is of no use.
    fn timeout(&self) -> u64 {
        self.store.max_wait.max(LEASE)
    }

    /// Whether the caller is the one to send a request. The mark lapses, in case its task is dropped with its runtime.
    fn begin_request(&self, account: &mut Account, now: Tick) -> bool {
        let is_free = now >= account.asking_until;
        if is_free {
            account.asking_until = now + 4 * self.timeout();
        }
        is_free
    }

    /// Renews a lease, and settles it when it is over, unless another request has done so by then.
    async fn renew(self: Arc<Self>, id: u64, name: Arc<str>, rate: Rate) {
        while let Some(asked_at) = self.exchange(id, &name, rate).await {
            sleep_until((asked_at + LEASE).to_instant()).await;
            let is_due = |account: &mut Account| {
                account.asked_at == asked_at && account.needs_settling(rate) && self.begin_request(account, Tick::now())
            };
            if self.store.link.is_away() || self.accounts.update(id, is_due) != Some(true) {
                return;
            }
        }
    }

    /// Gives the time of the request, if it was answered.
    async fn exchange(&self, id: u64, name: &Arc<str>, rate: Rate) -> Option<Tick> {
        let (request, asked_at) =
            self.accounts.update(id, |account| (Arc::new(account.request(Tick::now(), rate)), account.asked_at))?;
        let reply = self
            .store
            .link
            .ask(name.clone(), rate, request.clone(), self.timeout(), |error| self.announce(error))
            .await;
        let replies = self.accounts.update(id, |account| {
            let now = Tick::now();
            match reply.map(|reply| account.receive(&request, reply, now)) {
                // While the others are still reporting, the server's count is too low to tell a share from.
                Some(Some(share)) if !self.is_recovering(account, now) => {
                    account.share.fraction = Some(share);
                    let usual = self.usual_share().map_or(share, |usual| usual + (share - usual) / 16.0);
                    self.usual_share.store(usual.max(f64::MIN_POSITIVE).to_bits(), Relaxed);
                }
                Some(_) => {}
                None => account.fail(&request, rate),
            }
            account.asking_until = now;
            account.replies.take()
        });
        // Closing the channel wakes the calls that wait, here where no lock is held.
        drop(replies);
        reply.map(|_| asked_at)
    }
}

impl Ledger for Arc<SharedLedger> {
    fn take(&self, key: &Key, claim: &Claim) -> Option<Decision> {
        let &Claim { id, now, rate, max_keys, .. } = claim;
        let decide = |account: &mut Account| {
            let (decision, needs_request) = self.decide(account, claim);
            if !matches!(decision, Decision::Pending(..)) {
                account.demand.count(now);
            }
            (decision, needs_request && self.begin_request(account, now))
        };
        let (decision, asks) = self.accounts.visit(id, max_keys, |account| account.is_idle(now, rate), decide)?;
        // Requests are tasks of their own, so that no call waits for one that it does not need.
        let name = || stored_name(&self.store.prefix, &self.command, &self.limit, key).into();
        if asks {
            tokio::spawn(self.clone().renew(id, name(), rate));
        } else if self.store.link.is_away() && self.store.link.take_probe(now) {
            let (this, name) = (self.clone(), name());
            tokio::spawn(async move {
                this.store.link.probe(name, rate, this.timeout(), |error| this.announce(error)).await;
            });
        }
        Some(decision)
    }

    fn refund(&self, id: u64, at: Tick, rate: Rate) {
        self.accounts.update(id, |account| account.refund(at, rate));
    }
}
