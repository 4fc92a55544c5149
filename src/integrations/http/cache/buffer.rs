//! Reads a body into memory, if it is small and arrives quickly.

use std::mem;
use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use tokio::time::timeout_at;
use tower::BoxError;

use crate::context::deadline;
use crate::error::Panicked;
use crate::integrations::http::chain::Chain;
use crate::integrations::http::{Body, BodyJudge};
use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

/// The nanoseconds to wait for a body. The head is held back meanwhile, and a body of unknown length may never end.
const MAX_WAIT_IF_UNSIZED: u64 = 250_000_000;
const MAX_WAIT_IF_SIZED: u64 = 2_000_000_000;

/// A limit on bytes would not stop a body whose frames are tiny or empty.
const MAX_FRAMES: usize = 4_096;

type Frames = Vec<Result<Frame<Bytes>, BoxError>>;

/// The data and trailers of the body, if it ends successfully within the limits. In every case, the caller can still
/// read all of it from `body`.
pub(super) async fn read(headers: &HeaderMap, body: &mut Body, max: u64) -> Option<(Bytes, Option<HeaderMap>)> {
    let is_events = headers.get(CONTENT_TYPE).is_some_and(|media| media.as_bytes().starts_with(b"text/event-stream"));
    if is_events || body.size_hint().lower() > max {
        return None;
    }
    let body_judge = body.body_judge().cloned().unwrap_or_default();
    let mut frames = Frames::new();
    let has_ended = timeout_at(give_up_at(body).to_instant(), read_frames(body, &mut frames, max)).await == Ok(true);
    let whole = has_ended.then(|| join(&frames, body_judge.clone())).flatten();
    *body = match &whole {
        Some((data, trailers)) => Body::buffered(data.clone(), trailers.clone()),
        None => put_back(frames, mem::take(body), body_judge),
    };
    whole
}

fn give_up_at(body: &Body) -> Tick {
    let now = Tick::now();
    let max_wait = if body.size_hint().exact().is_some() { MAX_WAIT_IF_SIZED } else { MAX_WAIT_IF_UNSIZED };
    // An enclosing timeout is still waiting for the head, so use at most half of the time that it has left.
    now + deadline::current().map_or(max_wait, |deadline| max_wait.min(deadline.at.since(now) / 2))
}

/// Returns whether the body ended within the limits.
async fn read_frames(body: &mut Body, frames: &mut Frames, max: u64) -> bool {
    let mut length = 0;
    while length <= max && frames.len() < MAX_FRAMES {
        // Any of the waiting callers may be polling this, and a panic in the body must not unwind into them.
        match AssertUnwindSafe(body.frame()).catch_unwind().await {
            Ok(None) => return true,
            Ok(Some(frame)) => {
                length += Chain::length(&frame);
                frames.push(frame);
            }
            Err(panic) => {
                *body = Body::empty();
                frames.push(Err(Panicked::new(&*panic).into()));
            }
        }
    }
    false
}

fn join(frames: &Frames, mut body_judge: BodyJudge) -> Option<(Bytes, Option<HeaderMap>)> {
    let mut data = Vec::with_capacity(frames.iter().map(Chain::length).sum::<u64>() as usize);
    let mut trailers = None;
    for frame in frames {
        let frame = frame.as_ref().ok()?;
        body_judge.count(frame);
        data.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        trailers = frame.trailers_ref();
    }
    (body_judge.at_end(trailers) == Outcome::Success).then(|| (data.into(), trailers.cloned()))
}

fn put_back(frames: Frames, mut rest: Body, body_judge: BodyJudge) -> Body {
    if frames.is_empty() {
        return if rest.is_end_stream() { Body::stream(Chain::ended(), || body_judge) } else { rest };
    }
    let guards = rest.guards().map(mem::take).unwrap_or_default();
    let mut body = Body::stream(Chain::new(frames, rest), || body_judge);
    if let Some(own) = body.guards() {
        *own = guards;
    }
    body
}
