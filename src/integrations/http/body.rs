//! The body type that all HTTP and gRPC layers share.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::Full;
use sync_wrapper::SyncWrapper;
use tower::BoxError;

use super::body_judge::BodyJudge;
use super::chain::Chain;
use super::stream::{ErasedStream, Streaming};
use crate::protocol::{BodyGuards, cast};

/// A body that these layers can wrap.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a body that these layers can carry",
    note = "it must be `http_body::Body<Data = Bytes> + Send + 'static`, with an error that converts into `BoxError`"
)]
pub trait Payload: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static {}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static> Payload for B {}

/// The body of every response from an HTTP or gRPC layer.
///
/// The call's outcome is decided when the body ends with its last frame, its trailers or an error. A body that is all
/// in memory counts as already ended. Dropping a body early does not count against the service, unless the body has a
/// known length and the reader was waiting for the rest of it.
#[derive(Default)]
pub struct Body(Kind);

enum Kind {
    /// The unread part of a body that is all in memory. A body that has ended is an empty `Whole`.
    Whole { data: Bytes, trailers: Option<Box<HeaderMap>> },
    /// `size` is stored outside the stream, so that the body is `Sync` whatever it wraps. The stream sets it to `None`
    /// when it ends.
    Stream { stream: SyncWrapper<Pin<Box<dyn ErasedStream>>>, size: Option<SizeHint> },
}

impl Default for Kind {
    #[inline]
    fn default() -> Self {
        Self::Whole { data: Bytes::new(), trailers: None }
    }
}

/// A static, so that `is_noop_context` can recognise it by its address.
static NOOP_WAKER: &Waker = Waker::noop();

impl Body {
    /// Wraps any body. This costs nothing if the body is already of this type, or has ended.
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        cast(body).unwrap_or_else(|body| Self::stream(body, BodyJudge::default))
    }

    /// Returns an empty body.
    #[must_use]
    pub fn empty() -> Self {
        Self::default()
    }

    /// Returns a context for taking a frame only if it is ready. A `Pending` from such a poll does not count as
    /// waiting, and the reader polls again later with a real waker.
    #[inline]
    pub(crate) fn noop_context() -> Context<'static> {
        Context::from_waker(NOOP_WAKER)
    }

    pub(super) fn is_noop_context(cx: &Context<'_>) -> bool {
        std::ptr::eq(cx.waker(), NOOP_WAKER)
    }

    /// Creates a body from data that is already in memory.
    #[inline]
    pub(crate) fn buffered(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        Self(Kind::Whole { data, trailers: trailers.map(Box::new) })
    }

    /// Wraps a response's body so that the command identified by `rules_id` judges its end, unless it is already
    /// wrapped for that command.
    #[inline]
    pub(super) fn judged<B: Payload>(body: B, rules_id: usize, body_judge: impl FnOnce() -> BodyJudge) -> Self {
        let body_judge = || BodyJudge { rules_id, ..body_judge() };
        let body = match cast::<Self, B>(body) {
            Ok(mut own) => {
                let is_judged = own.body_judge().is_none_or(|body_judge| body_judge.rules_id == rules_id);
                return if is_judged { own } else { Self::stream(own, body_judge) };
            }
            Err(body) => body,
        };
        #[cfg(feature = "axum")]
        let body = match cast::<axum::body::Body, B>(body) {
            Ok(body) => return Self::read_ahead(body, body_judge),
            Err(body) => body,
        };
        match cast::<Full<Bytes>, B>(body) {
            Ok(body) => Self::read_ahead(body, body_judge),
            Err(body) => Self::stream(body, body_judge),
        }
    }

    /// Reads the first frame now if it is ready. Most bodies are one frame in memory, so this saves allocating for the
    /// body and for each guard.
    #[inline]
    fn read_ahead<B: Payload + Unpin>(mut body: B, body_judge: impl FnOnce() -> BodyJudge) -> Self {
        if body.size_hint().exact().is_none_or(|size| size == 0) {
            return Self::stream(body, body_judge);
        }
        match Pin::new(&mut body).poll_frame(&mut Self::noop_context()) {
            Poll::Ready(Some(Ok(frame))) if frame.is_data() && body.is_end_stream() => {
                frame.into_data().unwrap_or_default().into()
            }
            Poll::Ready(Some(frame)) => Self::stream(Chain::new([frame.map_err(Into::into)], body), body_judge),
            Poll::Ready(None) => Self::stream(Chain::ended(), body_judge),
            Poll::Pending => Self::stream(body, body_judge),
        }
    }

    #[inline]
    pub(super) fn stream<B: Payload>(body: B, body_judge: impl FnOnce() -> BodyJudge) -> Self {
        if body.is_end_stream() {
            return Self::empty();
        }
        let size = Some(body.size_hint());
        Self(Kind::Stream { stream: SyncWrapper::new(Box::pin(Streaming::new(body, body_judge()))), size })
    }

    /// Returns a body that yields `frames`, which were read from `rest`, and then the remainder of `rest`.
    #[cfg(feature = "tonic")]
    pub(crate) fn resumed(frames: Vec<Frame<Bytes>>, rest: Self, body_judge: BodyJudge) -> Self {
        Self::stream(Chain::new(frames.into_iter().map(Ok), rest), || body_judge)
    }

    /// Returns the body's data and trailers, if it is all in memory.
    #[cfg(feature = "tonic")]
    pub(crate) fn whole(&self) -> Option<(&Bytes, Option<&HeaderMap>)> {
        match &self.0 {
            Kind::Whole { data, trailers } => Some((data, trailers.as_deref())),
            Kind::Stream { .. } => None,
        }
    }

    #[inline]
    fn as_stream(&mut self) -> Option<Pin<&mut dyn ErasedStream>> {
        match &mut self.0 {
            Kind::Whole { .. } => None,
            Kind::Stream { stream, .. } => Some(stream.get_mut().as_mut()),
        }
    }

    #[inline]
    pub(super) fn guards(&mut self) -> Option<&mut BodyGuards> {
        self.as_stream().map(ErasedStream::guards)
    }

    #[inline]
    pub(crate) fn body_judge(&mut self) -> Option<&BodyJudge> {
        self.as_stream().map(|stream| stream.into_ref().get_ref().body_judge())
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let (stream, size) = match &mut self.0 {
            Kind::Whole { data, .. } if !data.is_empty() => return Poll::Ready(Some(Ok(Frame::data(mem::take(data))))),
            Kind::Whole { trailers, .. } => return Poll::Ready(trailers.take().map(|last| Ok(Frame::trailers(*last)))),
            Kind::Stream { stream, size } => (stream.get_mut(), size),
        };
        let poll = stream.as_mut().poll(cx, size);
        if size.is_none() {
            *self = Self::empty();
        }
        poll
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Kind::Whole { data, trailers: None } if data.is_empty())
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole { data, trailers: None } => SizeHint::with_exact(data.len() as u64),
            // An exact size becomes a `Content-Length`, which would hide the trailers from the reader.
            Kind::Whole { data, .. } => {
                let mut size = SizeHint::new();
                size.set_lower(data.len() as u64);
                size
            }
            Kind::Stream { size, .. } => size.unwrap_or_default(),
        }
    }
}

impl From<Bytes> for Body {
    #[inline]
    fn from(data: Bytes) -> Self {
        Self::buffered(data, None)
    }
}

impl From<Vec<u8>> for Body {
    fn from(data: Vec<u8>) -> Self {
        Bytes::from(data).into()
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<&'static str> for Body {
    fn from(text: &'static str) -> Self {
        Bytes::from(text).into()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("size", &self.size_hint()).finish_non_exhaustive()
    }
}
