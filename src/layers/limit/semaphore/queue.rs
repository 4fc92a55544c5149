//! The step of a call that may have to wait in the semaphore's queue.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::call::{Answer, Call, Permit, Step};
use crate::command::{State, Ticket};
use crate::context::deadline;
use crate::layers::limit::PermitStep;
use crate::runtime::clock::Tick;
use crate::runtime::timer::Timer;
use crate::settings::Arg;

/// A place in the queue for a permit.
pub(super) struct Place {
    command: Arc<State>,
    /// `None` once it has become a permit.
    ticket: Option<Ticket>,
    timer: Timer,
    since: Tick,
    until: Tick,
}

impl Place {
    /// Joins the queue, unless `length` calls wait already.
    pub(super) fn take(limit: Arg, length: u64, max_wait: u64, call: &Call) -> Option<Self> {
        let (command, since) = (call.command(), call.started());
        let ticket = command.permits.join(limit, length, &command.tuning)?;
        call.enqueue();
        // A timeout that enforces the deadline ends the wait itself.
        let deadline = deadline::current().filter(|deadline| !deadline.is_enforced);
        let until = deadline.map_or(since + max_wait, |deadline| deadline.at.min(since + max_wait));
        Some(Self { command: command.clone(), ticket: Some(ticket), timer: Timer::default(), since, until })
    }

    /// Resolves to the permit, or to `None` if the time is up.
    fn poll(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Option<Permit>> {
        if self.ticket.take_if(|ticket| self.command.permits.is_served(*ticket, cx.waker())).is_some() {
            call.dequeue();
            return Poll::Ready(Some(Permit::taken(call)));
        }
        self.timer.poll(cx, self.until, self.until.since(self.since)).map(|()| None)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.command.permits.leave(ticket, &self.command.tuning);
        }
    }
}

/// A call in the queue. It has not touched the service yet.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Queued<F, N, S, Request> {
    pub(super) place: Place,
    /// This is `Next::start`. See [`Step`] for why it is kept.
    pub(super) start: fn(N, Tick, &mut S, Request, &Call) -> F,
    pub(super) call: Option<(N, S, Request)>,
}

pin_project! {
    #[project = Projected]
    pub enum QueueStep<F, N, S, Request> {
        Decided { #[pin] step: PermitStep<F> },
        Queued { queued: Box<Queued<F, N, S, Request>> },
    }
}

impl<F, N, S, Request> QueueStep<F, N, S, Request> {
    /// Starts the call once it has a permit, or turns it away once its time is up.
    #[cold]
    #[inline(never)]
    fn poll_queue(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<()> {
        if let Projected::Queued { queued } = self.as_mut().project() {
            let step = match ready!(queued.place.poll(cx, call)).zip(queued.call.take()) {
                Some((permit, (next, mut inner, request))) => {
                    let inner = (queued.start)(next, Tick::now(), &mut inner, request, call);
                    PermitStep::Running { inner, permit: Some(permit) }
                }
                None => PermitStep::Full,
            };
            self.set(Self::Decided { step });
        }
        Poll::Ready(())
    }
}

impl<F: Step, N, S, Request> Step for QueueStep<F, N, S, Request> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        if matches!(*self, Self::Queued { .. }) {
            ready!(self.as_mut().poll_queue(cx, call));
        }
        let Projected::Decided { step } = self.project() else { unreachable!("the wait is over") };
        step.poll(cx, call)
    }
}
