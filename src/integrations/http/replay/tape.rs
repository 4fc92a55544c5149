//! Records a streaming body, up to a cap, while one attempt sends it.
//!
//! A tape is shelved when the body ends, and any number of attempts can then play it. If its attempt drops
//! the body earlier, the tape is shelved with the unread rest, and one attempt can go on from there.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use crate::runtime::sync::Mutex;

/// Keeps a body whose empty frames are always ready from holding the thread.
const MAX_FRAMES_AHEAD: usize = 1_024;

type Item<B> = Result<Frame<Bytes>, <B as Body>::Error>;

enum Shelved<B> {
    Whole(Bytes, Option<HeaderMap>),
    Part(BytesMut, B),
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Shelf<B> {
    /// Empty while an attempt has the body, and for good if it broke or passed the cap.
    slot: Arc<Mutex<Option<Shelved<B>>>>,
    size: SizeHint,
    cap: u64,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Player<B: Body> {
    ahead: VecDeque<Item<B>>,
    rest: Option<B>,
    /// A copy of all data read so far. Frames are not kept, since each can pin a much larger buffer.
    tape: Option<BytesMut>,
    slot: Weak<Mutex<Option<Shelved<B>>>>,
    /// What the body said at the start, so that every attempt is framed alike.
    size: SizeHint,
    sent: u64,
    cap: u64,
}

// An error that waits in `ahead` is never pinned.
impl<B: Body + Unpin> Unpin for Player<B> {}

impl<B: Body> Shelf<B> {
    pub(super) fn play(&self) -> Option<Player<B>> {
        let mut slot = self.slot.lock();
        Some(match slot.take()? {
            Shelved::Whole(data, trailers) => {
                *slot = Some(Shelved::Whole(data.clone(), trailers.clone()));
                self.player(data, trailers, None)
            }
            Shelved::Part(tape, rest) => self.player(tape.clone().freeze(), None, Some((tape, rest))),
        })
    }

    fn player(&self, data: Bytes, trailers: Option<HeaderMap>, unread: Option<(BytesMut, B)>) -> Player<B> {
        let data = (!data.is_empty()).then(|| Frame::data(data));
        let ahead = data.into_iter().chain(trailers.map(Frame::trailers)).map(Ok).collect();
        let (tape, rest) = unread.unzip();
        Player { ahead, rest, tape, slot: Arc::downgrade(&self.slot), size: self.size, sent: 0, cap: self.cap }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Player<B> {
    pub(super) fn record(body: B, cap: u64) -> (Self, Shelf<B>) {
        let shelf = Shelf { slot: Arc::default(), size: body.size_hint(), cap };
        (shelf.player(Bytes::new(), None, Some((BytesMut::new(), body))), shelf)
    }

    pub(super) fn read_ahead(&mut self) {
        while self.tape.is_some()
            && self.ahead.len() < MAX_FRAMES_AHEAD
            && let Poll::Ready(Some(item)) = self.read(&mut crate::integrations::http::Body::noop_context())
        {
            self.ahead.push_back(item);
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        // Taken out, so that a body which panics is not shelved.
        let Some(mut rest) = self.rest.take() else { return Poll::Ready(None) };
        let poll = Pin::new(&mut rest).poll_frame(cx);
        match &poll {
            Poll::Pending => self.rest = Some(rest),
            Poll::Ready(Some(Ok(frame))) if let Some(data) = frame.data_ref() => {
                self.copy(data);
                if rest.is_end_stream() { self.finish(None) } else { self.rest = Some(rest) }
            }
            Poll::Ready(Some(Ok(frame))) => self.finish(frame.trailers_ref()),
            Poll::Ready(Some(Err(_))) => self.tape = None,
            Poll::Ready(None) => self.finish(None),
        }
        poll
    }

    fn copy(&mut self, data: &Bytes) {
        let is_wanted = self.slot.strong_count() > 0;
        self.tape.take_if(|tape| !is_wanted || (tape.len() + data.len()) as u64 > self.cap);
        if let Some(tape) = &mut self.tape {
            tape.extend_from_slice(data);
        }
    }

    fn finish(&mut self, trailers: Option<&HeaderMap>) {
        self.shelve(|tape| Shelved::Whole(tape.freeze(), trailers.cloned()));
    }
}

impl<B: Body> Player<B> {
    fn shelve(&mut self, shelved: impl FnOnce(BytesMut) -> Shelved<B>) {
        if let Some((tape, slot)) = self.tape.take().zip(self.slot.upgrade()) {
            *slot.lock() = Some(shelved(tape));
        }
    }
}

impl<B: Body> Drop for Player<B> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take() {
            self.shelve(|tape| Shelved::Part(tape, rest));
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Player<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        let poll = match self.ahead.pop_front() {
            Some(item) => Poll::Ready(Some(item)),
            None => self.read(cx),
        };
        poll.map_ok(|frame| {
            self.sent += frame.data_ref().map_or(0, |data| data.len() as u64);
            frame
        })
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let mut size = SizeHint::new();
        size.set_lower(self.size.lower().saturating_sub(self.sent));
        if let Some(upper) = self.size.upper() {
            size.set_upper(upper.saturating_sub(self.sent));
        }
        size
    }
}
