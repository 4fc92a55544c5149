use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::stopwatch::Stopwatch;
use crate::call::{Answer, Call, Step};
use crate::command::Warning;
use crate::context::deadline::{self, Deadline};
use crate::error::{Error, ErrorKind};
use crate::protocol::{BodyLimits, Judge};
use crate::runtime::timer::Timer;
use crate::settings::{Arg, Setting};

pin_project! {
    pub struct TimeoutStep<F> {
        #[pin]
        inner: Option<F>,
        // `None` if the layer is switched off.
        deadline: Option<Deadline>,
        timer: Timer,
        blocked: bool,
        body_limits: [Arg; 2],
    }
}

/// Shows what is inside the nearer of this deadline and the enclosing one.
#[inline]
fn enter(deadline: Deadline) -> deadline::Entered {
    deadline::enter(Some(deadline::current().filter(|enclosing| enclosing.at < deadline.at).unwrap_or(deadline)))
}

impl<F> TimeoutStep<F> {
    #[inline(always)]
    pub(super) fn start(
        length: Option<u64>,
        body_limits: [Arg; 2],
        call: &mut Call<'_>,
        start: impl FnOnce(&mut Call<'_>) -> F,
    ) -> Self {
        let deadline = length.map(|length| {
            let own = Deadline::of_timeout(call.started(), length);
            // An earlier deadline that nobody else enforces is this layer's to enforce.
            deadline::current()
                .filter(|enclosing| !enclosing.is_enforced() && enclosing.at < own.at)
                .map_or(own, Deadline::enforced)
        });
        let (_entered, stopwatch) = (deadline.map(enter), Stopwatch::start());
        let inner = ManuallyDrop::new(start(call));
        let blocked = deadline.is_some_and(|deadline| stopwatch.blocked_past(deadline.at, call.started()));
        Self { inner: Some(ManuallyDrop::into_inner(inner)), deadline, timer: Timer::default(), blocked, body_limits }
    }
}

impl<F: Step> Step for TimeoutStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Answer<F>> {
        let mut this = self.project();
        let inner = this.inner.as_mut().as_pin_mut().expect("a step is not polled after it is ready");
        let (deadline, started) = (*this.deadline, call.started());

        let entered = deadline.map(enter);
        if !*this.blocked {
            let stopwatch = Stopwatch::start();
            let poll = ManuallyDrop::new(inner.poll(cx, call));
            *this.blocked = deadline.is_some_and(|deadline| stopwatch.blocked_past(deadline.at, started));
            match (ManuallyDrop::into_inner(poll), deadline) {
                (poll, None) => return poll,
                // Moved before it is dropped, so that an answer in time can stay in registers.
                (late, _) if *this.blocked => drop(Some(late)),
                (Poll::Ready(mut answer), _) => {
                    F::Protocol::limit_body(&mut answer, || {
                        let (tuning, [idle, total]) = (&call.command().tuning, *this.body_limits);
                        BodyLimits {
                            idle: tuning.get(Setting::TimeoutBodyIdle, idle),
                            total: tuning.get(Setting::TimeoutBodyTotal, total),
                        }
                    });
                    return Poll::Ready(answer);
                }
                (Poll::Pending, Some(deadline)) => ready!(this.timer.poll(cx, deadline.at, deadline.at.since(started))),
            }
        }
        // Dropped under the deadline, so that commands inside can tell that a timeout cut them.
        this.inner.set(None);
        drop(entered);
        let error = expire(call, *this.blocked && !deadline.is_some_and(Deadline::is_remote));
        Poll::Ready(call.reject::<F::Protocol, _>(error))
    }
}

#[cold]
fn expire(call: &Call<'_>, blocked: bool) -> Error {
    let command = call.command();
    if blocked && command.is_first(Warning::Blocked) {
        tracing::warn!(
            command = ?command.name(),
            "a call blocked its thread past the timeout; put a ThreadPoolLayer inside the TimeoutLayer to free the caller in time",
        );
    }
    command.rules.error(ErrorKind::Timeout)
}
