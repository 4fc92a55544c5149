//! One process's view of one shared quota. It is given the time and the server's replies, and does no I/O.

use std::mem;

use tokio::sync::watch;

use super::demand::Demand;
use super::script::{LEASE, LeaseReply, LeaseRequest, Reservation};
use super::server::RECOVERY;
use super::share::Share;
use crate::layers::limit::rate_limit::ledger::Claim;
use crate::layers::limit::rate_limit::log::{Log, Rate};
use crate::runtime::clock::{MAX_NANOS, Tick};

#[derive(Debug, Default)]
pub(super) struct LeaseState {
    pub(super) share: Share,
    /// How many leased calls may still be made.
    tokens: u64,
    /// When the lease ends. After that, `tokens` and `level` are out of date.
    expires: Tick,
    /// How much of the limit the whole fleet was using at the last reply.
    level: u64,
    /// When the server expects the quota to have room again.
    available_at: Tick,
    /// Leased calls that may not start yet. They move to `tokens` at `available_at`.
    delayed_tokens: u64,
    reservation: Reservation,
    /// The creation time of the server's key, as of the last reply. A different value means that the key was lost.
    created: u64,
    /// The calls that the server has not been told about.
    unreported: Log,
    /// How many of the unreported calls had no lease.
    unleased: u64,
    pub(super) demand: Demand,
    /// When the last request was made.
    pub(super) requested_at: Tick,
    /// While a request is under way, the time after which it counts as lost.
    pub(super) request_deadline: Tick,
    /// Wakes the calls that wait for a reply, and counts them.
    pub(super) replies: Option<watch::Sender<()>>,
    /// The furthest position in the rate limit's queue, counted from 1, of any call that waits for a reply.
    queued: u64,
    /// After the server lost the key, the time until which this process also stays within its share.
    pub(super) recovered_at: Tick,
}

impl LeaseState {
    pub(super) fn is_idle(&self, now: Tick, rate: Rate) -> bool {
        now >= self.expires.max(self.request_deadline) + LEASE
            && self.share.made.is_idle(now, Rate { burst: 0, ..rate })
    }

    /// Decides a call from the last reply. Returns `Ok` if it may be made, `Err` with the nanoseconds to wait if not,
    /// or `None` if the server has to be asked.
    pub(super) fn check(&mut self, claim: &Claim) -> Option<Result<(), u64>> {
        let &Claim { now, rate, allowed, ahead, .. } = claim;
        self.release_delayed_tokens(now);
        if now >= self.expires {
            None
        } else if allowed < rate.limit() && self.level.saturating_sub(self.tokens + self.delayed_tokens) >= allowed {
            Some(Err(self.expires.max(self.available_at).since(now)))
        } else if self.tokens > ahead {
            Some(Ok(()))
        } else {
            (now < self.available_at).then(|| Err(self.min_wait(claim)))
        }
    }

    fn release_delayed_tokens(&mut self, now: Tick) {
        if now >= self.available_at {
            self.tokens += mem::take(&mut self.delayed_tokens);
        }
    }

    /// Returns a lower bound on the call's wait, in nanoseconds. A process only knows when the next call has room.
    pub(super) fn min_wait(&self, &Claim { now, rate, ahead, .. }: &Claim) -> u64 {
        let ahead = ahead.saturating_sub(self.tokens);
        let queue = match rate.burst {
            0 => (ahead / rate.calls).saturating_mul(rate.period),
            _ => rate.time_to_earn(u128::from(ahead) * u128::from(rate.period)),
        };
        queue.saturating_add(self.available_at.since(now)).clamp(1, MAX_NANOS)
    }

    /// Returns whether a recent reply showed 90% of the quota in use, so that a call with no lease would likely
    /// exceed it.
    pub(super) fn is_nearly_spent(&self, claim: &Claim) -> bool {
        claim.now < self.expires && self.level * 10 >= claim.rate.limit() * 9
    }

    pub(super) fn await_reply(&mut self, claim: &Claim) -> watch::Receiver<()> {
        self.queued = self.queued.max(claim.ahead + 1);
        self.replies.get_or_insert_default().subscribe()
    }

    pub(super) fn spend(&mut self, &Claim { now, rate, .. }: &Claim, is_leased: bool) {
        for log in [&mut self.share.made, &mut self.unreported] {
            log.expire(now, rate.period);
            log.record(now, 1, rate.period);
        }
        if is_leased {
            self.tokens -= 1;
        } else {
            self.unleased += 1;
        }
    }

    /// Takes back the call that was made at `at`, unless it has been reported to the server already.
    pub(super) fn refund(&mut self, at: Tick, rate: Rate) {
        if at > self.requested_at {
            self.share.made.refund(at, Rate { burst: 0, ..rate });
            self.unreported.refund(at, Rate { burst: 0, ..rate });
            match self.unleased {
                0 => self.tokens += 1,
                _ => self.unleased -= 1,
            }
        }
    }

    /// Returns whether to renew the lease now, so that no call has to wait for the next lease.
    pub(super) fn is_running_out(&mut self, &Claim { now, rate, .. }: &Claim) -> bool {
        let batch = self.demand.batch(now, rate);
        batch > 1 && now >= self.available_at && (self.tokens <= batch / 2 || self.expires.since(now) < LEASE / 2)
    }

    pub(super) fn has_unleased(&self) -> bool {
        self.unleased > 0
    }

    /// Returns whether the server's count is so far off that it is worth a request to correct it when the lease ends.
    pub(super) fn needs_settling(&self, rate: Rate) -> bool {
        let is_held_too_long = self.reservation.calls > 0 && rate.burst == 0 && rate.period < 50 * LEASE;
        self.tokens + self.delayed_tokens > 0 || self.has_unleased() || is_held_too_long
    }

    /// Builds the next request, which reports the calls made, returns unused tokens and asks for more.
    pub(super) fn request(&mut self, now: Tick, rate: Rate) -> LeaseRequest {
        self.release_delayed_tokens(now);
        let unused =
            mem::take(&mut self.delayed_tokens) + if now >= self.expires { mem::take(&mut self.tokens) } else { 0 };
        let batch = self.demand.batch(now, rate);
        let waiting = self.replies.as_ref().map_or(0, watch::Sender::receiver_count) as u64;
        self.requested_at = now;
        self.share.made.expire(now, rate.period);
        LeaseRequest {
            // If all of this process's calls have expired, the key may have expired too. That is not a loss of data.
            created: if self.share.made.total() + self.tokens == 0 { 0 } else { self.created },
            release: mem::take(&mut self.reservation),
            made: mem::take(&mut self.unreported).runs().map(|(at, calls)| (now.since(at), calls)).collect(),
            kept: self.tokens,
            wanted: (waiting.max(mem::take(&mut self.queued)) + batch).saturating_sub(self.tokens),
            max_delay: if batch > 0 { LEASE / 2 } else { 0 },
            unleased: mem::take(&mut self.unleased).cast_signed() - unused.cast_signed(),
        }
    }

    /// Applies the reply to the last request. Returns this process's fraction of the fleet's calls, if the reply
    /// shows it.
    pub(super) fn receive(&mut self, sent: &LeaseRequest, reply: LeaseReply, now: Tick) -> Option<f64> {
        self.created = reply.created;
        if sent.created != 0 && sent.created != reply.created {
            // The server has lost the key, so every call of the last period has to be reported again.
            self.unreported = self.share.made.clone();
            (self.tokens, self.unleased) = (0, self.unreported.total());
            (self.expires, self.recovered_at) = (now, now + RECOVERY);
            return None;
        }
        self.reservation = Reservation { slot: reply.slot, calls: sent.kept + reply.granted };
        *if reply.delay > 0 { &mut self.delayed_tokens } else { &mut self.tokens } += reply.granted;
        (self.expires, self.level, self.available_at) = (self.requested_at + LEASE, reply.level, now + reply.wait);
        let reported = self.share.made.total().saturating_sub(self.unreported.total());
        (reply.used > 0).then(|| ((reported + self.reservation.calls) as f64 / reply.used as f64).min(1.0))
    }

    /// Handles a request that got no reply, and that the server may or may not have run. Its calls are reported
    /// again, because counting them twice is safer than not counting them.
    pub(super) fn fail(&mut self, sent: &LeaseRequest, rate: Rate) {
        let earlier = sent.made.iter().map(|&(age, calls)| (Tick(self.requested_at.0 - age), calls));
        let later = mem::take(&mut self.unreported);
        for (at, calls) in earlier.chain(later.runs()) {
            self.unreported.record(at, calls, rate.period);
        }
        self.unleased += sent.unleased.max(0).cast_unsigned();
    }
}
