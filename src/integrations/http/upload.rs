//! Watches a request's body, so that the service is not blamed when the caller sends it slowly or breaks it off.

use std::any::{Any, TypeId};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::Full;
use tower::BoxError;

use super::{Body, Payload, Side};
use crate::outcome::Outcome;
use crate::protocol::{DelayedBy, Upload, WaitTime};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;

#[derive(Debug, Default)]
struct Progress {
    /// How long the service has waited for this body.
    waits: Mutex<WaitTime>,
    broke: AtomicBool,
    ended: AtomicBool,
    is_remote: bool,
    /// Whether the service usually answers while the body is still open, as in a gRPC stream.
    duplex: bool,
}

impl Upload for Progress {
    fn delay(&self, outcome: Outcome, started: Tick, now: Tick) -> DelayedBy {
        let waits = *self.waits.lock();
        let (waiting, took_half) = (waits.since(), waits.took_half(started, now));
        let waited_for_body = match outcome {
            // Excuse a failure only if the service seems to have given up on the body. A failure that merely follows a
            // long upload still counts.
            Outcome::Failure => !self.duplex && waiting.is_some() && took_half,
            Outcome::Timeout => waiting.is_some() || took_half,
            _ => took_half,
        };
        match waited_for_body {
            _ if self.broke.load(Relaxed) => DelayedBy::Caller,
            // A client's transport waits for the next message whether or not the server does.
            true if self.duplex && !self.is_remote => DelayedBy::Unknown,
            true => DelayedBy::Caller,
            false => DelayedBy::Service,
        }
    }

    fn has_arrived(&self) -> bool {
        self.ended.load(Relaxed) || !(self.is_remote || self.is_awaited())
    }

    fn is_awaited(&self) -> bool {
        self.waits.lock().since().is_some()
    }
}

/// An upload whose body type cannot be wrapped in a watcher, so it may have caused any delay.
#[derive(Debug)]
struct Unwatched;

impl Upload for Unwatched {
    fn delay(&self, _: Outcome, _: Tick, _: Tick) -> DelayedBy {
        DelayedBy::Unknown
    }

    fn has_arrived(&self) -> bool {
        false
    }

    fn is_awaited(&self) -> bool {
        false
    }
}

struct Watched<B> {
    body: B,
    progress: Arc<Progress>,
    /// A copy of whether `progress` is waiting, so that a frame that is ready needs no lock.
    is_waiting: bool,
}

impl<B: Payload + Unpin> http_body::Body for Watched<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = &mut *self;
        let poll = Pin::new(&mut this.body).poll_frame(cx);
        let Progress { waits, broke, ended, .. } = &*this.progress;
        if matches!(&poll, Poll::Ready(frame) if frame.is_none() || this.body.is_end_stream()) {
            ended.store(true, Relaxed);
        }
        if poll.is_pending() != this.is_waiting && (poll.is_ready() || !Body::is_noop_context(cx)) {
            waits.lock().record(poll.is_pending());
            this.is_waiting = poll.is_pending();
        }
        poll.map_err(|error| {
            broke.store(true, Relaxed);
            // axum recognises a length-limit error only up to a fixed depth of wrapping, and is about to add a level.
            // Remove one first.
            #[cfg(feature = "axum")]
            let error = match crate::protocol::cast::<axum::Error, _>(error) {
                Ok(error) => return error.into_inner(),
                Err(error) => error,
            };
            error.into()
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Wraps the body in a watcher, if the body's type is `T`.
fn watch_as<T: Payload + Default + Unpin>(
    body: &mut dyn Any,
    side: Side,
    duplex: bool,
    rebuild: fn(Watched<T>) -> T,
) -> Option<Arc<dyn Upload>> {
    let body = body.downcast_mut::<T>()?;
    let progress = Arc::new(Progress { is_remote: side == Side::Server, duplex, ..Progress::default() });
    *body = rebuild(Watched { body: mem::take(body), progress: progress.clone(), is_waiting: false });
    Some(progress)
}

#[inline]
pub(super) fn watch<B: http_body::Body + 'static>(body: &mut B, side: Side, duplex: bool) -> Option<Arc<dyn Upload>> {
    let in_memory = [TypeId::of::<Full<Bytes>>(), TypeId::of::<String>()].contains(&TypeId::of::<B>());
    if in_memory || body.is_end_stream() {
        return None;
    }
    let watched = watch_as(body, side, duplex, Body::new);
    #[cfg(feature = "axum")]
    let watched = watched.or_else(|| watch_as(body, side, duplex, axum::body::Body::new));
    #[cfg(feature = "tonic")]
    let watched = watched.or_else(|| watch_as(body, side, duplex, tonic::body::Body::new));
    watched.or_else(|| Some(Arc::new(Unwatched)))
}
