use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::call::{Answer, Call, Ending, Step};
use crate::command::Warning;
use crate::context::deadline::{self, Deadline};
use crate::protocol::{BodyLimits, Extent, Judge};
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::timer::Timer;
use crate::settings::{Arg, Setting};

/// A poll that takes less has not blocked, even if the deadline falls inside it.
const MIN_BLOCK: u64 = 10 * MILLISECOND;

pin_project! {
    pub struct TimeoutStep<F> {
        #[pin]
        inner: Option<F>,
        // `None` if the layer is switched off, or the call is a stream.
        deadline: Option<Deadline>,
        length: u64,
        timer: Timer,
        blocked: bool,
        body_limits: [Arg; 2],
    }
}

/// Whether code that ran between these times blocked its thread: through the deadline, or for the whole timeout.
/// If not, it was only polled late.
fn has_blocked(from: Tick, to: Tick, deadline: Tick, length: u64) -> bool {
    to > deadline && to.since(from) >= if from <= deadline { length.min(MIN_BLOCK) } else { length }
}

fn body_limits([idle, total]: [Arg; 2], call: &Call) -> BodyLimits {
    let tuning = &call.command().tuning;
    BodyLimits {
        idle: tuning.get(Setting::TimeoutBodyIdle, idle),
        total: tuning.get(Setting::TimeoutBodyTotal, total),
        default_idle: 0,
    }
}

impl<F> TimeoutStep<F> {
    #[inline]
    pub(super) fn start(length: Option<u64>, body_limits: [Arg; 2], call: &Call, start: impl FnOnce() -> F) -> Self {
        let deadline = length.map(|length| {
            call.set_timeout(length);
            let own = Deadline::of_timeout(call.started() + length, call.command().key());
            // An earlier deadline that nobody else enforces is this layer's to enforce.
            deadline::current()
                .filter(|enclosing| !enclosing.is_enforced && enclosing.at < own.at)
                .map_or(own, |enclosing| Deadline { is_enforced: true, ..enclosing })
        });
        let (length, _entered) = (length.unwrap_or(0), deadline.map(deadline::enter_nearer));
        let inner = Some(start());
        let blocked = deadline.is_some_and(|deadline| has_blocked(call.started(), Tick::now(), deadline.at, length));
        Self { inner, deadline, length, timer: Timer::default(), blocked, body_limits }
    }
}

impl<F: Step> Step for TimeoutStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let mut this = self.project();
        let inner = this.inner.as_mut().as_pin_mut().expect("a step is not polled after it is ready");
        let Some(deadline) = *this.deadline else {
            let mut answer = ready!(inner.poll(cx, call));
            if call.command().is(Setting::TimeoutEnabled) {
                F::Protocol::limit_body(&mut answer, || body_limits(*this.body_limits, call));
            }
            return Poll::Ready(answer);
        };

        let entered = deadline::enter_nearer(deadline);
        if !*this.blocked {
            let before = Tick::now();
            let poll = inner.poll(cx, call);
            *this.blocked = has_blocked(before, Tick::now(), deadline.at, *this.length);
            match poll {
                _ if *this.blocked => {}
                Poll::Ready(mut answer) => {
                    F::Protocol::limit_body(&mut answer, || {
                        // The body of a whole call is still to come only if it was too large to hold back.
                        let total =
                            if call.extent() == Extent::Whole { deadline.at.since(Tick::now()).max(1) } else { 0 };
                        body_limits(*this.body_limits, call).and(BodyLimits {
                            idle: 0,
                            total,
                            default_idle: *this.length,
                        })
                    });
                    return Poll::Ready(answer);
                }
                Poll::Pending => ready!(this.timer.poll(cx, deadline.at, deadline.at.since(call.started()))),
            }
        }
        // Dropped under the deadline, so that the layers inside can tell that a timeout cut them.
        this.inner.set(None);
        drop(entered);

        let (command, is_own) = (call.command(), deadline.at == call.started() + *this.length);
        if *this.blocked && is_own && command.is_first(Warning::Blocked) {
            tracing::warn!(
                command = ?command.name(),
                "a call blocked its thread past the timeout; put a ThreadPoolLayer inside the TimeoutLayer to free the caller in time",
            );
        }
        let ending = if is_own { Ending::Expired(*this.length) } else { Ending::GivenUp };
        Poll::Ready(call.reject_as::<F::Protocol, _>(ending, call.extent().timeout(&command.rules)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_poll_has_blocked() {
        let micros = |micros: u64| Tick(micros * 1_000);
        let blocked = |from, to| has_blocked(micros(from), micros(to), micros(30_000), 30 * MILLISECOND);
        assert!(!blocked(0, 30_000), "it ended in time");
        assert!(!blocked(29_950, 30_050), "a brief poll across the deadline");
        assert!(!blocked(31_000, 60_000), "it was polled late");
        assert!(blocked(25_000, 35_000));
        assert!(blocked(31_000, 61_000));
    }
}
