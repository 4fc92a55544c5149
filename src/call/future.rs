use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::frame::{self, Entry};
use super::record::Record;
use super::{Answer, Call, Step};
use crate::command::Handle;
use crate::protocol::Judge;

pin_project! {
    /// The future of every [`Guarded`](super::Guarded) service. Dropping it cancels the call.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        step: Option<F>,
        command: Handle,
        record: Record,
    }

    impl<F> PinnedDrop for ResponseFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            if this.record.owns {
                this.abandon();
            }
        }
    }
}

impl<F> ResponseFuture<F> {
    #[inline]
    pub(super) fn new(command: Handle, record: Record, step: F) -> Self {
        Self { step: Some(step), command, record }
    }

    #[cold]
    #[inline(never)]
    fn abandon(self: Pin<&mut Self>) {
        struct Leave(Entry);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.leave();
            }
        }

        let mut this = self.project();
        let entry = Leave(Entry::enter(this.command.key()));
        if entry.0.is_new() {
            frame::top(|frame| frame.open(this.command.key(), this.record.id));
        }
        if entry.0.is_new() || this.record.polled {
            this.record.abandon(this.command);
        } else {
            // Called on another task, as behind tower's `Buffer`, and dropped by the call that it is part of.
            this.record.merge_into(this.command, frame::top(|frame| frame.call.get()));
        }
        this.step.set(None);
    }
}

impl<F: Step> Future for ResponseFuture<F> {
    type Output = Answer<F>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let step = this.step.as_mut().as_pin_mut().expect("a response future was polled after it had finished");
        let mut call = Call::resume(this.command, this.record);
        let Poll::Ready(mut answer) = step.poll(cx, &mut call) else {
            call.pause();
            return Poll::Pending;
        };
        this.step.set(None);
        let tail = if call.is_owner() { F::Protocol::tail(&mut answer) } else { None };
        call.finish(tail);
        Poll::Ready(answer)
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").field("command", &self.command).finish_non_exhaustive()
    }
}
