//! What one process knows of one shared quota. It is given the time and the replies, and does no I/O.

use std::mem;

use tokio::sync::watch;

use super::demand::Demand;
use super::link::RECOVERY;
use super::script::{LEASE, Reply, Request, Reservation};
use super::share::Share;
use crate::layers::limit::rate_limit::ledger::Claim;
use crate::layers::limit::rate_limit::log::{Log, Rate};
use crate::runtime::clock::{MAX_NANOS, Tick};

#[derive(Debug, Default)]
pub(super) struct Account {
    pub(super) share: Share,
    /// Leased calls that are left. They may be made until `expires`, and until then `level` is recent.
    tokens: u64,
    expires: Tick,
    level: u64,
    /// When the server expects room again.
    room_at: Tick,
    /// Leased calls that become tokens at `room_at`.
    booked: u64,
    reservation: Reservation,
    created: u64,
    unreported: Log,
    /// How many of the unreported calls had no lease.
    unleased: u64,
    pub(super) demand: Demand,
    /// When the last request was made.
    pub(super) asked_at: Tick,
    /// While a request is under way, the time by which it must have ended.
    pub(super) asking_until: Tick,
    /// Wakes the calls that wait for a reply, and counts them.
    pub(super) replies: Option<watch::Sender<()>>,
    /// The most calls that one of those had ahead of it in its queue, itself included.
    queued: u64,
    pub(super) recovered_at: Tick,
}

impl Account {
    pub(super) fn is_idle(&self, now: Tick, rate: Rate) -> bool {
        now >= self.expires.max(self.asking_until) + LEASE && self.share.made.is_idle(now, Rate { burst: 0, ..rate })
    }

    /// What the last reply says of a call: that it can be made, that it cannot for so long, or nothing.
    pub(super) fn check(&mut self, claim: &Claim) -> Option<Result<(), u64>> {
        let &Claim { now, rate, allowed, ahead, .. } = claim;
        self.collect_booked(now);
        if now >= self.expires {
            None
        } else if allowed < rate.limit() && self.level.saturating_sub(self.tokens + self.booked) >= allowed {
            Some(Err(self.expires.max(self.room_at).since(now)))
        } else if self.tokens > ahead {
            Some(Ok(()))
        } else {
            (now < self.room_at).then(|| Err(self.time_to_turn(claim)))
        }
    }

    fn collect_booked(&mut self, now: Tick) {
        if now >= self.room_at {
            self.tokens += mem::take(&mut self.booked);
        }
    }

    /// The least that a call can have to wait. Only the server knows more than when the next one has room.
    pub(super) fn time_to_turn(&self, &Claim { now, rate, ahead, .. }: &Claim) -> u64 {
        let ahead = ahead.saturating_sub(self.tokens);
        let queue = match rate.burst {
            0 => (ahead / rate.calls).saturating_mul(rate.period),
            _ => rate.time_to_earn(u128::from(ahead) * u128::from(rate.period)),
        };
        queue.saturating_add(self.room_at.since(now)).clamp(1, MAX_NANOS)
    }

    /// Whether the quota was just now so nearly spent that a call with no lease would likely break it.
    pub(super) fn is_tight(&self, claim: &Claim) -> bool {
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

    /// A call that has been reported stays counted.
    pub(super) fn refund(&mut self, at: Tick, rate: Rate) {
        if at > self.asked_at {
            self.share.made.refund(at, Rate { burst: 0, ..rate });
            self.unreported.refund(at, Rate { burst: 0, ..rate });
            match self.unleased {
                0 => self.tokens += 1,
                _ => self.unleased -= 1,
            }
        }
    }

    /// Whether to renew the lease now, so that no call has to wait for the next.
    pub(super) fn is_running_out(&mut self, &Claim { now, rate, .. }: &Claim) -> bool {
        let batch = self.demand.batch(now, rate);
        batch > 1 && now >= self.room_at && (self.tokens <= batch / 2 || self.expires.since(now) < LEASE / 2)
    }

    pub(super) fn has_unleased(&self) -> bool {
        self.unleased > 0
    }

    /// Whether the server's count is wrong by enough to be worth a request once the lease is over.
    pub(super) fn needs_settling(&self, rate: Rate) -> bool {
        let is_held_too_long = self.reservation.calls > 0 && rate.burst == 0 && rate.period < 50 * LEASE;
        self.tokens + self.booked > 0 || self.has_unleased() || is_held_too_long
    }

    pub(super) fn request(&mut self, now: Tick, rate: Rate) -> Request {
        self.collect_booked(now);
        let unused = mem::take(&mut self.booked) + if now >= self.expires { mem::take(&mut self.tokens) } else { 0 };
        let batch = self.demand.batch(now, rate);
        let waiting = self.replies.as_ref().map_or(0, watch::Sender::receiver_count) as u64;
        self.asked_at = now;
        self.share.made.expire(now, rate.period);
        Request {
            // A key whose calls have all expired may have expired too, and nothing is lost with it.
            created: if self.share.made.total() + self.tokens == 0 { 0 } else { self.created },
            release: mem::take(&mut self.reservation),
            made: mem::take(&mut self.unreported).runs().map(|(at, calls)| (now.since(at), calls)).collect(),
            kept: self.tokens,
            wanted: (waiting.max(mem::take(&mut self.queued)) + batch).saturating_sub(self.tokens),
            max_delay: if batch > 0 { LEASE / 2 } else { 0 },
            unleased: mem::take(&mut self.unleased).cast_signed() - unused.cast_signed(),
        }
    }

    /// Takes in the reply to the last request. Gives the process's part of the fleet's calls, if the reply shows it.
    pub(super) fn receive(&mut self, sent: &Request, reply: Reply, now: Tick) -> Option<f64> {
        self.created = reply.created;
        if sent.created != 0 && sent.created != reply.created {
            self.unreported = self.share.made.clone();
            (self.tokens, self.unleased) = (0, self.unreported.total());
            (self.expires, self.recovered_at) = (now, now + RECOVERY);
            return None;
        }
        self.reservation = Reservation { slot: reply.slot, calls: sent.kept + reply.granted };
        *if reply.delay > 0 { &mut self.booked } else { &mut self.tokens } += reply.granted;
        (self.expires, self.level, self.room_at) = (self.asked_at + LEASE, reply.level, now + reply.wait);
        let reported = self.share.made.total().saturating_sub(self.unreported.total());
        (reply.used > 0).then(|| ((reported + self.reservation.calls) as f64 / reply.used as f64).min(1.0))
    }

    /// The server may or may not have run the request. Its calls are reported again, since twice is safer than never.
    pub(super) fn fail(&mut self, sent: &Request, rate: Rate) {
        let earlier = sent.made.iter().map(|&(age, calls)| (Tick(self.asked_at.0 - age), calls));
        let later = mem::take(&mut self.unreported);
        for (at, calls) in earlier.chain(later.runs()) {
            self.unreported.record(at, calls, rate.period);
        }
        self.unleased += sent.unleased.max(0).cast_unsigned();
    }
}
