//! The caller's side of a call on a pool.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::mailbox::{Ending, Mailbox};
use crate::call::{self, Answer, Call, Step};
use crate::context::deadline;
use crate::error::{ErrorKind, Panicked};
use crate::layers::thread_pool::pool::Ticket;
use crate::runtime::clock::Tick;

/// When a job that nobody waits for any more is stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Never,
    OnTimeout,
    Always,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Offloaded<A> {
    /// `None` once the job has ended.
    pub(super) ticket: Option<Ticket>,
    pub(super) mailbox: Arc<Mailbox<A>>,
    pub(super) stop: Stop,
}

impl<A> Drop for Offloaded<A> {
    fn drop(&mut self) {
        let Some(ticket) = &self.ticket else { return };
        let _unread = self.mailbox.close();
        let timed_out = || deadline::current().is_some_and(|deadline| Tick::now() >= deadline.at);
        if self.stop == Stop::Always || (self.stop == Stop::OnTimeout && timed_out()) {
            self.mailbox.interrupt();
        }
        // Last, because dropping the request or the answer can panic.
        ticket.withdraw();
    }
}

pin_project! {
    #[project = Projected]
    pub enum ThreadPoolStep<F, A> {
        Offloaded { job: Offloaded<A> },
        // The layer is switched off. Boxed, so that the usual future does not carry the inner one's size.
        Here { inner: Pin<Box<F>> },
        Full { ending: call::Ending },
    }
}

impl<F: Step<Response = T, Error = E>, T, E> Step for ThreadPoolStep<F, Result<T, E>> {
    type Response = T;
    type Error = E;
    type Protocol = F::Protocol;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let rules = &call.command().rules;
        let job = match self.project() {
            Projected::Offloaded { job } => job,
            Projected::Here { inner } => return inner.as_mut().poll(cx, call),
            Projected::Full { ending } => {
                return Poll::Ready(call.reject_as::<F::Protocol, _>(*ending, rules.error(ErrorKind::PoolFull)));
            }
        };
        let ending = ready!(job.mailbox.poll(cx));
        job.ticket = None;
        let error = match ending {
            Ending::Answered(answer) => return Poll::Ready(answer),
            Ending::Panicked(panic) => rules.error(ErrorKind::Failure).with_source(Panicked::new(&*panic)),
            Ending::Dropped => rules.error(ErrorKind::PoolFull),
        };
        Poll::Ready(call.reject::<F::Protocol, _>(error))
    }
}
