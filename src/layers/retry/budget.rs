//! Limits retries and hedges to a share of a command's calls, so that they cannot make an outage worse.
//!
//! The budget reads what calls have earned from the command's counts, and only when it is about to spend. A successful
//! call therefore does no work here, and a call that crosses several retry or hedge layers earns only once.

use crate::command::State;
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;
use crate::settings::{Arg, Setting};

/// This much time earns one attempt, so that a command with few calls does not lose its retries for ever.
const REFILL: u64 = 60_000 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct Budget {
    /// What has been spent and not yet earned again, in hundredths of an attempt.
    owed: u64,
    /// How many attempts had reached the service when `owed` was last updated.
    counted: u64,
    /// The time up to which refills have been credited.
    refilled: Tick,
}

impl Budget {
    pub(super) fn spend(command: &State) -> bool {
        if !command.is(Setting::BudgetEnabled) {
            return true;
        }
        let [percent, reserve] =
            [Setting::BudgetPercent, Setting::BudgetReserve].map(|setting| command.tuning.get(setting, Arg::NONE));
        let now = Tick::now();
        let (lifetime, _) = command.meter.counts(now);
        let counted = lifetime.outcomes().filter(|(outcome, _)| outcome.has_latency()).map(|(_, count)| count).sum();
        command.extension::<Mutex<Self>>().lock().take(now, counted, percent, reserve)
    }

    fn take(&mut self, now: Tick, counted: u64, percent: u64, reserve: u64) -> bool {
        // The attempt will itself be counted and earn `percent`, so its price includes that amount.
        let price = 100 + percent;
        let earned = counted.saturating_sub(self.counted).saturating_mul(percent);
        self.counted = self.counted.max(counted);
        let refills = now.since(self.refilled) / REFILL;
        self.owed = self.owed.min(reserve * price).saturating_sub(earned).saturating_sub(refills * price);
        self.refilled = if self.owed == 0 { now } else { self.refilled + refills * REFILL };
        let is_affordable = self.owed + price <= reserve * price;
        if is_affordable {
            self.owed += price;
        }
        is_affordable
    }
}
