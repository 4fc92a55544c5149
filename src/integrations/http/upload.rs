//! Watches a request's body, so that a caller who trickles or breaks it cannot blame the service.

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
use crate::protocol::{Delay, Upload, Waits};
use crate::runtime::clock::Tick;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::AtomicBool;
use crate::runtime::sync::atomic::Ordering::Relaxed;

#[derive(Debug, Default)]
struct Progress {
    /// Those of the service, which reads this body.
    waits: Mutex<Waits>,
    broke: AtomicBool,
    ended: AtomicBool,
    is_remote: bool,
    /// Whether the service usually answers while the body is still open, as in a gRPC stream.
    duplex: bool,
}

impl Upload for Progress {
    fn delay(&self, outcome: Outcome, started: Tick, now: Tick) -> Delay {
        let waits = *self.waits.lock();
        let (waiting, took_half) = (waits.since(), waits.took_half(started, now));
        let waited_for_body = match outcome {
            // Something that gave up on the body, and not a failure that merely followed a long upload.
            Outcome::Failure => !self.duplex && waiting.is_some() && took_half,
            Outcome::Timeout => waiting.is_some() || took_half,
            _ => took_half,
        };
        match waited_for_body {
            _ if self.broke.load(Relaxed) => Delay::Caller,
            // A client's transport waits for the next message whether or not the server does.
            true if self.duplex && !self.is_remote => Delay::Unknown,
            true => Delay::Caller,
            false => Delay::Service,
        }
    }

    fn has_arrived(&self) -> bool {
        self.ended.load(Relaxed) || !(self.is_remote || self.is_awaited())
    }

    fn is_awaited(&self) -> bool {
        self.waits.lock().since().is_some()
    }
}

/// A body of a type that cannot be rebuilt around a watcher, so any wait may have been for it.
#[derive(Debug)]
struct Unwatched;

impl Upload for Unwatched {
    fn delay(&self, _: Outcome, _: Tick, _: Tick) -> Delay {
        Delay::Unknown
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
    /// Repeats what `progress` says, so that a frame which was ready takes no lock.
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
            waits.lock().note(poll.is_pending());
            this.is_waiting = poll.is_pending();
        }
        poll.map_err(|error| {
            broke.store(true, Relaxed);
            // axum looks for a passed length limit only so many wrappers deep, and is about to add one.
            #[cfg(feature = "axum")]
            let error = match super::cast::<axum::Error, _>(error) {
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

/// Puts a watcher inside the body, if it is a `T`.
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
