//! The caller's side of a call on a pool.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::mailbox::{JobResult, Mailbox};
use crate::call::{self, Answer, Call, Step};
use crate::context::deadline;
use crate::error::{ErrorKind, Panicked};
use crate::layers::thread_pool::pool::JobHandle;
use crate::runtime::clock::Tick;

/// Which callers interrupt their job when they stop waiting for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InterruptOn {
    Nothing,
    Timeout,
    AnyDrop,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Offloaded<A> {
    /// `None` once the job has ended.
    pub(super) handle: Option<JobHandle>,
    pub(super) mailbox: Arc<Mailbox<A>>,
    pub(super) interrupt_on: InterruptOn,
}

impl<A> Drop for Offloaded<A> {
    fn drop(&mut self) {
        let Some(handle) = &self.handle else { return };
        let _unread = self.mailbox.close();
        let timed_out = || deadline::current().is_some_and(|deadline| Tick::now() >= deadline.at);
        if self.interrupt_on == InterruptOn::AnyDrop || (self.interrupt_on == InterruptOn::Timeout && timed_out()) {
            self.mailbox.interrupt();
        }
        // This comes last, because dropping the request or the answer can panic.
        handle.withdraw();
    }
}

pin_project! {
    #[project = Projected]
    pub enum ThreadPoolStep<F, A> {
        Offloaded { job: Offloaded<A> },
        // The call runs on the caller's thread. It is boxed so that it does not add to the size of the usual future.
        Disabled { inner: Pin<Box<F>> },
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
            Projected::Disabled { inner } => return inner.as_mut().poll(cx, call),
            Projected::Full { ending } => {
                return Poll::Ready(call.reject_as::<F::Protocol, _>(*ending, rules.error(ErrorKind::PoolFull)));
            }
        };
        let result = ready!(job.mailbox.poll(cx));
        job.handle = None;
        let error = match result {
            JobResult::Answered(answer) => return Poll::Ready(answer),
            JobResult::Panicked(panic) => rules.error(ErrorKind::Failure).with_source(Panicked::new(&*panic)),
            JobResult::Dropped => rules.error(ErrorKind::PoolFull),
        };
        Poll::Ready(call.reject::<F::Protocol, _>(error))
    }
}
