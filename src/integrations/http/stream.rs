//! A response body that is still arriving, together with the guards that the layers attached to it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use pin_project_lite::pin_project;
use tower::BoxError;

use super::Payload;
use super::body_judge::BodyJudge;
use crate::outcome::Outcome;
use crate::protocol::BodyGuards;

pub(super) type PollFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// A [`Streaming`] whose body type is erased.
pub(super) trait ErasedStream: Send {
    /// Polls for a frame, and sets `left` to the remaining size, or to `None` when the body has ended.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, left: &mut Option<SizeHint>) -> PollFrame;

    fn guards(self: Pin<&mut Self>) -> &mut BodyGuards;

    fn body_judge(&self) -> &BodyJudge;
}

pin_project! {
    pub(super) struct Streaming<B> {
        #[pin]
        body: B,
        body_judge: BodyJudge,
        guards: BodyGuards,
    }
}

impl<B: Payload> Streaming<B> {
    pub(super) fn new(body: B, body_judge: BodyJudge) -> Self {
        let guards = BodyGuards::new(body_judge.is_sized || body.size_hint().exact().is_some());
        Self { body, body_judge, guards }
    }
}

/// Ends the call as a failure if polling the body panics.
struct PanicGuard<'a> {
    guards: &'a mut BodyGuards,
    unwinding: bool,
}

impl Drop for PanicGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.unwinding {
            self.guards.end(Outcome::Failure);
        }
    }
}

/// Ends a body that has exceeded a time limit.
#[cold]
fn cut(outcome: Outcome, body_judge: &BodyJudge, guards: &mut BodyGuards, left: &mut Option<SizeHint>) -> PollFrame {
    guards.end(outcome);
    *left = None;
    Poll::Ready(Some(body_judge.cut(outcome)))
}

impl<B: Payload> ErasedStream for Streaming<B> {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, left: &mut Option<SizeHint>) -> PollFrame {
        let mut this = self.project();
        if let Some(outcome) = this.guards.overrun() {
            return cut(outcome, this.body_judge, this.guards, left);
        }
        let mut panic_guard = PanicGuard { guards: this.guards, unwinding: true };
        let poll = this.body.as_mut().poll_frame(cx).map_err(Into::into);
        panic_guard.unwinding = false;
        let guards = &mut *panic_guard.guards;

        let Poll::Ready(frame) = &poll else { return cut(ready!(guards.poll_wait(cx)), this.body_judge, guards, left) };
        guards.end_wait();
        let outcome = match frame {
            Some(Ok(frame)) => {
                this.body_judge.count(frame);
                if frame.is_data() && !this.body.is_end_stream() {
                    guards.note_frame();
                    *left = Some(this.body.size_hint());
                    return poll;
                }
                this.body_judge.at_end(frame.trailers_ref())
            }
            Some(Err(error)) => BodyJudge::at_error(&**error),
            None => this.body_judge.at_end(None),
        };
        let is_excused = outcome == Outcome::Failure && guards.was_read_slowly();
        guards.end(if is_excused { Outcome::Cancelled } else { outcome });
        *left = None;
        poll
    }

    fn guards(self: Pin<&mut Self>) -> &mut BodyGuards {
        self.project().guards
    }

    fn body_judge(&self) -> &BodyJudge {
        &self.body_judge
    }
}
