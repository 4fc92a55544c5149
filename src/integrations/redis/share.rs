//! The share of a quota that a process stays within when it cannot ask the server.

use crate::layers::limit::rate_limit::ledger::Claim;
use crate::layers::limit::rate_limit::log::{Log, Rate};

/// One process's calls with one key.
#[derive(Debug, Default)]
pub(super) struct Share {
    /// This process's fraction of the fleet's calls, as of the server's last reply.
    pub(super) fraction: Option<f64>,
    /// Every call of the last period, however it was admitted.
    pub(super) made: Log,
    /// A token bucket of the share's size, used only if the rate has a burst.
    bucket: Log,
}

impl Share {
    /// Returns `Ok` if the share has room for the call, or else the nanoseconds until it has. `average` is used if
    /// this key's fraction is not known yet.
    pub(super) fn check(&mut self, claim: &Claim, average: f64) -> Result<(), u64> {
        let (rate, allowed) = self.scale(claim, average);
        match rate.burst {
            0 => self.made.check(claim.now, rate.period, allowed, claim.ahead),
            _ => self.bucket.clone().take(claim.now, rate, allowed, claim.ahead),
        }
    }

    /// Counts a call for which `check` found room. A sliding window needs nothing here, since every call is added to
    /// `made`.
    pub(super) fn spend(&mut self, claim: &Claim, average: f64) {
        let (rate, allowed) = self.scale(claim, average);
        if rate.burst > 0 {
            let _ = self.bucket.take(claim.now, rate, allowed, claim.ahead);
        }
    }

    /// Scales the claim's rate and its allowed number of calls down to this process's share.
    fn scale(&self, &Claim { rate, allowed, .. }: &Claim, average: f64) -> (Rate, u64) {
        let part = |whole: u64| {
            let part = (whole as f64 * self.fraction.unwrap_or(average)) as u64;
            // Leave a margin of 2%, because the processes got their replies at slightly different times.
            (part - part / 50).max(whole.min(1))
        };
        (Rate { calls: part(rate.calls), burst: part(rate.burst), ..rate }, part(allowed))
    }
}
