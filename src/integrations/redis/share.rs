//! The part of a quota that a process keeps to when the server cannot decide.

use crate::layers::limit::rate_limit::ledger::Claim;
use crate::layers::limit::rate_limit::log::{Log, Rate};

/// One process's calls with one key, and what part of the fleet's they were at the server's last reply.
#[derive(Debug, Default)]
pub(super) struct Share {
    pub(super) fraction: Option<f64>,
    /// Every call of the last period, however it was admitted.
    pub(super) made: Log,
    /// For a rate with a burst, a bucket of the share's size.
    bucket: Log,
}

impl Share {
    /// Says whether the share has room for the call, or in how many nanoseconds. `usual` stands in for an unknown one.
    pub(super) fn check(&mut self, claim: &Claim, usual: f64) -> Result<(), u64> {
        let (rate, allowed) = self.part_of(claim, usual);
        match rate.burst {
            0 => self.made.check(claim.now, rate.period, allowed, claim.ahead),
            _ => self.bucket.clone().take(claim.now, rate, allowed, claim.ahead),
        }
    }

    /// Follows a `check` that found room. A window needs nothing, since `made` gets every call.
    pub(super) fn spend(&mut self, claim: &Claim, usual: f64) {
        let (rate, allowed) = self.part_of(claim, usual);
        if rate.burst > 0 {
            let _ = self.bucket.take(claim.now, rate, allowed, claim.ahead);
        }
    }

    fn part_of(&self, &Claim { rate, allowed, .. }: &Claim, usual: f64) -> (Rate, u64) {
        let part = |whole: u64| {
            let part = (whole as f64 * self.fraction.unwrap_or(usual)) as u64;
            // The margin is for the processes' replies having come at slightly different times.
            (part - part / 50).max(whole.min(1))
        };
        (Rate { calls: part(rate.calls), burst: part(rate.burst), ..rate }, part(allowed))
    }
}
