use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use crate::call::{Answer, Call, Ending, Step, Unreported};
use crate::command::Warning;
use crate::context::deadline::{self, Deadline};
use crate::protocol::{BodyLimits, Extent, Judge};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::timer::Timer;
use crate::settings::{Arg, Setting};

/// A shorter poll does not count as blocking, even if the deadline passes during it.
const MIN_BLOCK: u64 = 10 * MILLISECOND;

pin_project! {
    pub struct TimeoutStep<F> {
        #[pin]
        inner: Option<F>,
        // `None` if the layer is switched off, or the call is a stream.
        deadline: Option<Deadline>,
        since: Tick,
        length: u64,
        timer: Timer,
        blocked: bool,
        body_limits: [Arg; 2],
    }
}

/// Whether code that ran between these times blocked its thread, either across the deadline or for the whole length of
/// the timeout. If it did not, a late answer was only polled late.
fn has_blocked(from: impl FnOnce() -> Tick, to: Tick, deadline: Tick, length: u64) -> bool {
    let from = (to > deadline).then(from);
    from.is_some_and(|from| to.since(from) >= if from <= deadline { length.min(MIN_BLOCK) } else { length })
}

/// The limits of a body whose head has come `now`.
fn body_limits([idle, total]: [Arg; 2], deadline: Option<Deadline>, length: u64, now: Tick, call: &Call) -> BodyLimits {
    let command = call.command();
    let idle = command.tuning.get(Setting::TimeoutBodyIdle, idle);
    let total = command.tuning.get(Setting::TimeoutBodyTotal, total);
    // The body of a whole call is still to come only if it was too large to hold back.
    let left = deadline.filter(|_| call.extent() == Extent::Whole).map_or(0, |deadline| deadline.at.since(now).max(1));
    BodyLimits { idle, total, default_idle: 0 }.and(BodyLimits { idle: 0, total: left, default_idle: length })
}

impl<F> TimeoutStep<F> {
    #[inline]
    pub(super) fn start(
        since: Tick,
        length: Option<u64>,
        body_limits: [Arg; 2],
        call: &Call,
        start: impl FnOnce() -> F,
    ) -> Self {
        let deadline = length.map(|length| {
            call.set_timeout(since, length);
            let own = Deadline::of_timeout(since + length, call.command().key());
            // An earlier deadline that nobody else enforces is this layer's to enforce.
            deadline::current()
                .filter(|enclosing| !enclosing.is_enforced && enclosing.at < own.at)
                .map_or(own, |enclosing| Deadline { is_enforced: true, ..enclosing })
        });
        let (length, _entered) = (length.unwrap_or(0), deadline.map(deadline::enter_nearer));
        Self {
            inner: Some(start()),
            blocked: deadline.is_some_and(|deadline| has_blocked(|| since, Tick::now(), deadline.at, length)),
            deadline,
            since,
            length,
            timer: Timer::default(),
            body_limits,
        }
    }
}

impl<F: Unreported> Step for TimeoutStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let this = self.as_mut().project();
        let (deadline, length) = (*this.deadline, *this.length);
        let _entered = deadline.map(deadline::enter_nearer);
        if *this.blocked {
            return Poll::Ready(self.expire(call));
        }
        let inner = this.inner.as_pin_mut().expect("a step is not polled after it is ready");
        let before = Instant::now();
        let mut poll = inner.poll_unreported(cx, call);
        let now = Tick::now();
        *this.blocked = deadline.is_some_and(|deadline| has_blocked(|| Tick::of(before), now, deadline.at, length));
        match (&mut poll, deadline) {
            _ if *this.blocked => {}
            (Poll::Ready(answer), _) => {
                call.observe::<F::Protocol, _>(answer, || now);
                if deadline.is_some() || call.command().is(Setting::TimeoutEnabled) {
                    F::Protocol::limit_body(answer, || body_limits(*this.body_limits, deadline, length, now, call));
                }
                return poll;
            }
            (Poll::Pending, Some(Deadline { at, .. })) if this.timer.poll(cx, at, at.since(*this.since)).is_ready() => {
            }
            (Poll::Pending, _) => return poll,
        }
        drop(poll);
        Poll::Ready(self.expire(call))
    }
}

impl<F: Step> TimeoutStep<F> {
    /// Ends the call as a timeout. This runs under the deadline, so the layers inside can tell what dropped them.
    #[cold]
    #[inline(never)]
    fn expire(self: Pin<&mut Self>, call: &Call) -> Answer<F> {
        let mut this = self.project();
        this.inner.set(None);
        let command = call.command();
        let is_own = this.deadline.is_some_and(|deadline| deadline.at == *this.since + *this.length);
        if *this.blocked && is_own && command.is_first(Warning::Blocked) {
            tracing::warn!(
                command = ?command.name(),
                "a call blocked its thread past the timeout; put a ThreadPoolLayer inside the TimeoutLayer to free the caller in time",
            );
        }
        let ending = if is_own { Ending::Expired(*this.length) } else { Ending::GivenUp };
        call.reject_as::<F::Protocol, _>(ending, call.extent().timeout(&command.rules))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_poll_has_blocked() {
        let micros = |micros: u64| Tick(micros * 1_000);
        let blocked = |from, to| has_blocked(|| micros(from), micros(to), micros(30_000), 30 * MILLISECOND);
        assert!(!blocked(0, 30_000), "it ended in time");
        assert!(!blocked(29_950, 30_050), "a brief poll across the deadline");
        assert!(!blocked(31_000, 60_000), "it was polled late");
        assert!(blocked(25_000, 35_000));
        assert!(blocked(31_000, 61_000));
    }
}
