//! A body that is still to come, with what the layers left in its care.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use pin_project_lite::pin_project;
use tower::BoxError;

use super::Payload;
use super::ending::Ending;
use crate::Outcome;
use crate::protocol::Tail;

pub(super) enum Polled {
    /// A frame, and the size of what follows it.
    More(Frame<Bytes>, SizeHint),
    Last(Option<Result<Frame<Bytes>, BoxError>>),
}

/// A [`Streaming`] of any body.
pub(super) trait Stream: Send {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled>;

    fn tail(self: Pin<&mut Self>) -> &mut Tail;

    fn ending(&self) -> &Ending;
}

pin_project! {
    pub(super) struct Streaming<B> {
        #[pin]
        body: B,
        ending: Ending,
        tail: Tail,
    }
}

impl<B> Streaming<B> {
    pub(super) fn new(body: B, ending: Ending) -> Self {
        Self { body, ending, tail: Tail::default() }
    }
}

/// Makes a panic in the body a failure.
struct Polling<'a> {
    tail: &'a mut Tail,
    unwinding: bool,
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        if self.unwinding {
            self.tail.end(Outcome::Failure);
        }
    }
}

impl<B: Payload> Stream for Streaming<B> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        let mut this = self.project();
        let mut polling = Polling { tail: this.tail, unwinding: true };
        let polled = match polling.tail.limiter() {
            Some(limiter) => limiter.poll(cx, |cx| this.body.as_mut().poll_frame(cx)),
            None => this.body.as_mut().poll_frame(cx).map(Ok),
        };
        polling.unwinding = false;

        let (outcome, last) = match ready!(polled) {
            Ok(Some(Ok(frame))) => {
                this.ending.count(&frame);
                if frame.is_data() && !this.body.is_end_stream() {
                    return Poll::Ready(Polled::More(frame, this.body.size_hint()));
                }
                (this.ending.at_end(frame.trailers_ref()), Some(Ok(frame)))
            }
            Ok(Some(Err(error))) => {
                let error = error.into();
                (Ending::at_error(&*error), Some(Err(error)))
            }
            Ok(None) => (this.ending.at_end(None), None),
            Err(outcome) => (outcome, Some(this.ending.cut(outcome))),
        };
        polling.tail.end(outcome);
        Poll::Ready(Polled::Last(last))
    }

    fn tail(self: Pin<&mut Self>) -> &mut Tail {
        self.project().tail
    }

    fn ending(&self) -> &Ending {
        &self.ending
    }
}
