//! Where a quota's calls are counted: in this process, or in a store that several share.

use std::fmt;

use tokio::sync::watch;

use super::Key;
use super::log::{Log, Rate};
use super::table::Table;
use crate::command::State;
use crate::runtime::clock::Tick;

/// One call's request for room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// A hash of the key, under a secret of this process.
    pub(crate) id: u64,
    pub(crate) now: Tick,
    pub(crate) rate: Rate,
    /// The part of the rate's limit that the call's priority may fill.
    pub(crate) allowed: u64,
    /// How many calls with the same key are waiting ahead of this one.
    pub(crate) ahead: u64,
    pub(crate) max_keys: u64,
    /// The call has waited for the store as long as it may, so the ledger must decide without it.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    pub(crate) is_late: bool,
}

pub(crate) enum Decision {
    Admitted,
    /// There is no room for this many nanoseconds.
    Refused(u64),
    /// Claim again when the store has answered, or after this many nanoseconds.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Pending(watch::Receiver<()>, u64),
}

pub(crate) trait Ledger: Send + Sync {
    /// Returns `None` if there is no room for another key.
    fn take(&self, key: &Key, claim: &Claim) -> Option<Decision>;

    /// Refunds a call that was admitted at this time.
    fn refund(&self, id: u64, at: Tick, rate: Rate);
}

/// Something outside the process that keeps ledgers.
pub(crate) trait Store: fmt::Debug + Send + Sync {
    /// Quotas in different namespaces are different quotas.
    fn namespace(&self) -> &str;

    /// `limit` tells the quotas of one command apart, and is the same in every process.
    fn open(&self, command: &State, limit: &str, is_keyed: bool) -> Box<dyn Ledger>;
}

impl Ledger for Table<Log> {
    fn take(&self, _: &Key, claim: &Claim) -> Option<Decision> {
        let &Claim { id, now, rate, allowed, ahead, max_keys, .. } = claim;
        let taken =
            self.visit(id, max_keys, |log| log.is_idle(now, rate), |log| log.take(now, rate, allowed, ahead))?;
        Some(taken.map_or_else(Decision::Refused, |()| Decision::Admitted))
    }

    fn refund(&self, id: u64, at: Tick, rate: Rate) {
        self.update(id, |log| log.refund(at, rate));
    }
}
