use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::frame::{self, Entry, Frame};
use super::record::Record;
use super::{Answer, Call, Step};
use crate::protocol::Judge;

pin_project! {
    /// The future of every [`Guarded`](super::Guarded) service. Dropping it cancels the call.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        step: Option<F>,
        record: Record,
        polled: bool,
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
    pub(super) fn new(record: Record, step: F) -> Self {
        Self { step: Some(step), record, polled: false }
    }

    #[cold]
    fn abandon(self: Pin<&mut Self>) {
        struct Leave(Entry);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.leave();
            }
        }

        let mut this = self.project();
        let entry = Leave(Entry::enter(this.record.command.key()));
        if entry.0.is_new() {
            frame::top(|frame| *frame = Frame::new(this.record.command.key(), this.record.id));
        }
        if entry.0.is_new() || *this.polled {
            this.record.abandon();
        } else {
            // Called on another task, as behind tower's `Buffer`, and dropped by the call that it is part of.
            this.record.merge_into(frame::top(|frame| frame.call));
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
        *this.polled = true;
        let mut call = Call::resume(this.record);
        let Poll::Ready(mut answer) = step.poll(cx, &mut call) else {
            call.pause();
            return Poll::Pending;
        };
        this.step.set(None);
        call.pause();
        if this.record.owns {
            match F::Protocol::tail(&mut answer) {
                Some(tail) => this.record.hand_over(tail),
                None => this.record.release(),
            }
        }
        Poll::Ready(answer)
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").field("command", &self.record.command).finish_non_exhaustive()
    }
}
