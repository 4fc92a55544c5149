//! Records a streaming body, up to a cap, while one attempt sends it.
//!
//! The recording is saved when the body ends, and any number of attempts can then replay it. If the attempt drops the
//! body earlier, the recording is saved together with the unread part, and one attempt can continue from there.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};

use crate::runtime::sync::Mutex;

/// Bounds the read-ahead, so that an endless run of ready, empty frames cannot block the thread.
const MAX_READ_AHEAD_FRAMES: usize = 1_024;

/// Bounds the space reserved from a size hint, because a remote caller can declare a length that it never sends.
const MAX_RESERVED_BYTES: u64 = 64 << 10;

type Item<B> = Result<Frame<Bytes>, <B as Body>::Error>;

enum SavedBody<B> {
    Whole(Bytes, Option<HeaderMap>),
    Part(BytesMut, B),
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Recording<B> {
    /// `None` while an attempt is reading the original body, and permanently if the body failed or exceeded the cap.
    slot: Arc<Mutex<Option<SavedBody<B>>>>,
    size: SizeHint,
    cap: u64,
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct ReplayBody<B: Body> {
    /// Frames that are recorded already and are sent before `rest`.
    buffered: VecDeque<Item<B>>,
    /// The part of the original body that has not been read.
    rest: Option<B>,
    /// A copy of all data read so far. Keeping the frames instead would not bound memory, because a small `Bytes` can
    /// pin a much larger buffer, and does not say how large.
    recorded: Option<BytesMut>,
    slot: Weak<Mutex<Option<SavedBody<B>>>>,
    /// The original body's size hint, so that every attempt is sent with the same framing.
    size: SizeHint,
    sent: u64,
    cap: u64,
}

// The errors in `buffered` are never pinned, so they need not be `Unpin`.
impl<B: Body + Unpin> Unpin for ReplayBody<B> {}

impl<B: Body> Recording<B> {
    pub(super) fn replay(&self) -> Option<ReplayBody<B>> {
        let mut slot = self.slot.lock();
        Some(match slot.take()? {
            SavedBody::Whole(data, trailers) => {
                *slot = Some(SavedBody::Whole(data.clone(), trailers.clone()));
                self.body(data, trailers, None)
            }
            SavedBody::Part(recorded, rest) => self.body(recorded.clone().freeze(), None, Some((recorded, rest))),
        })
    }

    fn body(&self, data: Bytes, trailers: Option<HeaderMap>, unread: Option<(BytesMut, B)>) -> ReplayBody<B> {
        let data = (!data.is_empty()).then(|| Frame::data(data));
        let buffered = data.into_iter().chain(trailers.map(Frame::trailers)).map(Ok).collect();
        let (recorded, rest) = unread.unzip();
        ReplayBody {
            buffered,
            rest,
            recorded,
            slot: Arc::downgrade(&self.slot),
            size: self.size,
            sent: 0,
            cap: self.cap,
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> ReplayBody<B> {
    pub(super) fn record(body: B, cap: u64) -> (Self, Recording<B>) {
        let recording = Recording { slot: Arc::default(), size: body.size_hint(), cap };
        (recording.body(Bytes::new(), None, Some((BytesMut::new(), body))), recording)
    }

    pub(super) fn read_ahead(&mut self) {
        while self.recorded.is_some()
            && self.buffered.len() < MAX_READ_AHEAD_FRAMES
            && let Poll::Ready(Some(item)) = self.read(&mut crate::integrations::http::Body::noop_context())
        {
            self.buffered.push_back(item);
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        // Take the body out, so that it is not saved if it panics.
        let Some(mut rest) = self.rest.take() else { return Poll::Ready(None) };
        let poll = Pin::new(&mut rest).poll_frame(cx);
        match &poll {
            Poll::Pending => self.rest = Some(rest),
            Poll::Ready(Some(Ok(frame))) if let Some(data) = frame.data_ref() => {
                self.record_data(data);
                if rest.is_end_stream() { self.finish(None) } else { self.rest = Some(rest) }
            }
            Poll::Ready(Some(Ok(frame))) => self.finish(frame.trailers_ref()),
            Poll::Ready(Some(Err(_))) => self.recorded = None,
            Poll::Ready(None) => self.finish(None),
        }
        poll
    }

    fn record_data(&mut self, data: &Bytes) {
        let is_wanted = self.slot.strong_count() > 0;
        self.recorded.take_if(|recorded| !is_wanted || (recorded.len() + data.len()) as u64 > self.cap);
        if let Some(recorded) = &mut self.recorded {
            if recorded.is_empty() {
                recorded.reserve(self.size.lower().min(MAX_RESERVED_BYTES) as usize);
            }
            recorded.extend_from_slice(data);
        }
    }

    fn finish(&mut self, trailers: Option<&HeaderMap>) {
        self.save(|recorded| SavedBody::Whole(recorded.freeze(), trailers.cloned()));
    }
}

impl<B: Body> ReplayBody<B> {
    fn save(&mut self, saved: impl FnOnce(BytesMut) -> SavedBody<B>) {
        if let Some((recorded, slot)) = self.recorded.take().zip(self.slot.upgrade()) {
            *slot.lock() = Some(saved(recorded));
        }
    }
}

impl<B: Body> Drop for ReplayBody<B> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take() {
            self.save(|recorded| SavedBody::Part(recorded, rest));
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReplayBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        let poll = match self.buffered.pop_front() {
            Some(item) => Poll::Ready(Some(item)),
            None => self.read(cx),
        };
        poll.map_ok(|frame| {
            self.sent += frame.data_ref().map_or(0, |data| data.len() as u64);
            frame
        })
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty() && self.rest.is_none()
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

#[cfg(test)]
mod tests {
    use http_body_util::Empty;

    use super::*;

    #[test]
    fn declared_length_is_reserved_with_the_first_data_and_only_up_to_a_bound() {
        for (declared, reserved) in [(5_000, 5_000), (1 << 30, 64 << 10)] {
            let (mut body, _recording) = ReplayBody::record(Empty::new(), u64::MAX);
            body.size = SizeHint::with_exact(declared);
            assert_eq!(body.recorded.as_ref().unwrap().capacity(), 0);
            body.record_data(&Bytes::from("a"));
            assert_eq!(body.recorded.as_ref().unwrap().capacity(), reserved);
        }
    }
}
