//! A body that is still to come, with what the layers left in its care.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use pin_project_lite::pin_project;
use tower::BoxError;

use super::Payload;
use super::ending::Ending;
use crate::outcome::Outcome;
use crate::protocol::BodyGuards;

pub(super) enum Polled {
    /// A frame, and the size of what follows it.
    More(Frame<Bytes>, SizeHint),
    Last(Option<Result<Frame<Bytes>, BoxError>>),
}

/// A [`Streaming`] of any body.
pub(super) trait Stream: Send {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled>;

    fn guards(self: Pin<&mut Self>) -> &mut BodyGuards;

    fn ending(&self) -> &Ending;
}

pin_project! {
    pub(super) struct Streaming<B> {
        #[pin]
        body: B,
        ending: Ending,
        guards: BodyGuards,
    }
}

impl<B: Payload> Streaming<B> {
    pub(super) fn new(body: B, ending: Ending) -> Self {
        let guards = BodyGuards::new(ending.is_sized || body.size_hint().exact().is_some());
        Self { body, ending, guards }
    }
}

/// Makes a panic in the body a failure.
struct Polling<'a> {
    guards: &'a mut BodyGuards,
    unwinding: bool,
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        if self.unwinding {
            self.guards.end(Outcome::Failure);
        }
    }
}

impl<B: Payload> Stream for Streaming<B> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        let mut this = self.project();
        let mut polling = Polling { guards: this.guards, unwinding: true };
        let polled = polling.guards.poll(cx, |cx| this.body.as_mut().poll_frame(cx));
        polling.unwinding = false;

        let (outcome, last) = match ready!(polled) {
            Ok(Some(Ok(frame))) => {
                this.ending.count(&frame);
                if frame.is_data() && !this.body.is_end_stream() {
                    polling.guards.note_frame();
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
        let is_excused = outcome == Outcome::Failure && polling.guards.was_read_slowly();
        polling.guards.end(if is_excused { Outcome::Cancelled } else { outcome });
        Poll::Ready(Polled::Last(last))
    }

    fn guards(self: Pin<&mut Self>) -> &mut BodyGuards {
        self.project().guards
    }

    fn ending(&self) -> &Ending {
        &self.ending
    }
}
