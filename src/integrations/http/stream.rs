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
use crate::runtime::clock::Tick;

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
        reading: Reading,
    }
}

/// How a body's time divides between waiting for its source and waiting for its reader.
struct Reading {
    started: Tick,
    /// Nanoseconds for which the reader has waited for frames.
    waited: u64,
    waiting_since: Option<Tick>,
}

impl Reading {
    /// No source gives up on a reader that has been away for less. In nanoseconds.
    const BRIEF_ABSENCE: u64 = 1_000_000_000;

    fn note(&mut self, is_pending: bool) {
        if is_pending {
            self.waiting_since.get_or_insert_with(Tick::now);
        } else if let Some(since) = self.waiting_since.take() {
            self.waited += Tick::now().since(since);
        }
    }

    /// Whether a source that failed may have given up on its reader, as one with a write timeout does.
    fn was_slow(&self) -> bool {
        let absence = Tick::now().since(self.started).saturating_sub(self.waited);
        absence > self.waited.max(Self::BRIEF_ABSENCE)
    }
}

impl<B> Streaming<B> {
    pub(super) fn new(body: B, ending: Ending) -> Self {
        let reading = Reading { started: Tick::now(), waited: 0, waiting_since: None };
        Self { body, ending, guards: BodyGuards::default(), reading }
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
        let polled = match polling.guards.limiter() {
            Some(limiter) => limiter.poll(cx, |cx| this.body.as_mut().poll_frame(cx)),
            None => this.body.as_mut().poll_frame(cx).map(Ok),
        };
        polling.unwinding = false;
        this.reading.note(polled.is_pending());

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
        let is_excused = outcome == Outcome::Failure && this.reading.was_slow();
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
