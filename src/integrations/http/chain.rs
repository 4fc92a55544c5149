//! Puts frames that were read ahead back in front of a body.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tower::BoxError;

use super::{Body, Payload};

pub(super) struct Chain<B> {
    ahead: VecDeque<Result<Frame<Bytes>, BoxError>>,
    /// The bytes in `ahead`.
    length: u64,
    /// `None` if the body reported its end only when it was polled. The reader must then also learn of the end by
    /// polling.
    rest: Option<B>,
}

impl<B> Chain<B> {
    pub(super) fn new(ahead: impl IntoIterator<Item = Result<Frame<Bytes>, BoxError>>, rest: B) -> Self {
        let ahead: VecDeque<_> = ahead.into_iter().collect();
        Self { length: ahead.iter().map(Chain::length).sum(), ahead, rest: Some(rest) }
    }
}

impl Chain<Body> {
    /// Returns the number of data bytes in a frame.
    pub(super) fn length(frame: &Result<Frame<Bytes>, BoxError>) -> u64 {
        frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, |data| data.len() as u64)
    }

    pub(super) fn ended() -> Self {
        Self { ahead: VecDeque::new(), length: 0, rest: None }
    }
}

impl<B: Payload + Unpin> http_body::Body for Chain<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(frame) = self.ahead.pop_front() {
            self.length -= Chain::length(&frame);
            return Poll::Ready(Some(frame));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        Pin::new(rest).poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && self.rest.as_ref().is_some_and(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map(B::size_hint).unwrap_or_default();
        let mut size = SizeHint::new();
        size.set_lower(rest.lower().saturating_add(self.length));
        // An exact size becomes a `Content-Length`, which would hide trailers or an error from the reader.
        let is_all_data = self.ahead.back().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_data));
        if let Some(upper) = rest.upper().filter(|_| is_all_data) {
            size.set_upper(upper.saturating_add(self.length));
        }
        size
    }
}
