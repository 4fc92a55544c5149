//! Lets a server's limit see the time that calls wait to be polled.
//!
//! A handler that computes holds its permit for only one poll, so the count of permits never shows the calls that wait
//! behind it. If a command's handlers are costly, each call therefore yields once before it asks for a permit. The time
//! until its next [turn](super::turn) shows how long the runtime's queue is. If the handlers are cheap, no call yields,
//! and only a sample of the calls is timed.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::priority::Priority;
use super::turn::Turn;
use crate::call::{Answer, Call, Permit, Step};
use crate::error::ErrorKind;
use crate::outcome::Outcome;
use crate::protocol::Role;
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// A call's priority, and the time at which it reached a limit.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) priority: Priority,
    pub(crate) at: Tick,
}

/// How a limit with the arguments `A` starts a call.
type Admit<F, A, S, Request> = fn(A, Arrival, &mut S, Request, &Call) -> F;

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Yielded<F, A, S, Request> {
    turn: Turn,
    priority: Priority,
    admit: Admit<F, A, S, Request>,
    call: Option<(A, S, Request)>,
}

pin_project! {
    #[project = Projected]
    pub enum YieldStep<F, A, S, Request> {
        // If the call is timed, `spent` is how long it has held its thread.
        Started { #[pin] step: F, spent: Option<u64> },
        Yielded { yielded: Box<Yielded<F, A, S, Request>> },
    }
}

impl<F, A, S: Clone, Request> YieldStep<F, A, S, Request> {
    /// Starts a call, or makes it yield first. `enabled` is the setting that switches the limit on.
    #[inline]
    pub(crate) fn start<P: Role>(
        enabled: Setting,
        admit: Admit<F, A, S, Request>,
        args: A,
        priority: Priority,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> Self {
        let (command, at) = (call.command(), call.started());
        // A call that already has a permit was timed by the limit further out.
        let is_timed =
            P::SERVER && command.permits.backlog.is_timed(at) && command.is(enabled) && Permit::shared(call).is_none();
        if is_timed {
            return Self::start_timed(admit, args, priority, inner, request, call);
        }
        Self::Started { spent: None, step: admit(args, Arrival { priority, at }, inner, request, call) }
    }

    #[inline(never)]
    fn start_timed(
        admit: Admit<F, A, S, Request>,
        args: A,
        priority: Priority,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> Self {
        if call.command().permits.backlog.is_costly() {
            let (turn, call) = (Turn::new(call), Some((args, inner.clone(), request)));
            return Self::Yielded { yielded: Box::new(Yielded { turn, priority, admit, call }) };
        }
        let at = call.started();
        let step = admit(args, Arrival { priority, at }, inner, request, call);
        Self::Started { step, spent: Some(Tick::now().since(at)) }
    }
}

impl<F, A, S, Request> YieldStep<F, A, S, Request> {
    /// Ends the wait. A call that is shed stays `Yielded`.
    #[inline(never)]
    fn poll_turn(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<()> {
        if let Projected::Yielded { yielded } = self.as_mut().project() {
            let priority = yielded.priority;
            let turn = ready!(yielded.turn.poll(cx, priority, call));
            let Some((at, (args, mut inner, request))) = turn.zip(yielded.call.take()) else {
                return Poll::Ready(());
            };
            let step = call.resume(|| (yielded.admit)(args, Arrival { priority, at }, &mut inner, request, call));
            if Permit::shared(call).is_some() {
                call.command().permits.backlog.record_start(at);
            }
            self.set(Self::Started { step, spent: Some(Tick::now().since(at)) });
        }
        Poll::Ready(())
    }
}

impl<F: Step, A, S, Request> Step for YieldStep<F, A, S, Request> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        if F::Protocol::SERVER && matches!(*self, Self::Yielded { .. }) {
            ready!(self.as_mut().poll_turn(cx, call));
        }
        let Projected::Started { step, spent } = self.project() else {
            return Poll::Ready(call.turn_away::<F::Protocol, _>(ErrorKind::SemaphoreFull, 0));
        };
        let timing = spent.as_mut().filter(|_| F::Protocol::SERVER).map(|spent| (spent, Tick::now()));
        let poll = step.poll(cx, call);
        if let Some((spent, before)) = timing {
            let now = Tick::now();
            *spent += now.since(before);
            if poll.is_ready() && call.outcome() != Some(Outcome::SemaphoreFull) {
                call.command().permits.backlog.record_cost(*spent, now);
            }
        }
        poll
    }
}
