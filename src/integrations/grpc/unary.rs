//! Reads a unary call's whole response, so that every layer can judge its final status as if it were in the head.

use std::mem;

use http::Response;
use http_body_util::BodyExt;
use tonic::{Code, Status};
use tower::BoxError;

use super::status;
use crate::integrations::http::{Body, BodyJudge, ReadWhole};

/// The most bytes to buffer, which fits the largest message that tonic accepts by default. The rest of a larger
/// response is left to its reader, whose own limit then applies.
const MAX_BUFFERED: usize = 5 << 20;

/// The bytes that each frame is charged in addition to its data, so that empty frames are bounded too.
const FRAME_COST: usize = 64;

/// Marks a response that an inner layer has already buffered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Buffered {
    Whole,
    Partly,
}

pub(super) fn is_whole(response: &Response<Body>) -> bool {
    response.extensions().get() == Some(&Buffered::Whole)
}

pub(super) fn read_whole(response: &mut Response<Body>) -> Option<ReadWhole> {
    if response.extensions().get::<Buffered>().is_some() {
        return None;
    }
    let body_judge = response.body_mut().body_judge().filter(|body_judge| body_judge.grpc.is_some())?.clone();
    Some(Box::pin(read(mem::take(response), body_judge)))
}

async fn read(response: Response<Body>, body_judge: BodyJudge) -> Result<Response<Body>, BoxError> {
    let (mut head, mut body) = response.into_parts();
    let (mut frames, mut size, mut seen) = (Vec::new(), 0, body_judge.clone());
    while size <= MAX_BUFFERED
        && let Some(frame) = body.frame().await.transpose()?
    {
        size += FRAME_COST + frame.data_ref().map_or(0, bytes::Bytes::len);
        seen.count(&frame);
        frames.push(frame);
    }
    let has_ended = http_body::Body::is_end_stream(&body);
    if has_ended {
        let last = frames.last().and_then(|frame| frame.trailers_ref());
        let trailers = seen.grpc.as_ref().and_then(|grpc| grpc.or_web(last));
        let Some((code, trailers)) = trailers.and_then(status::code).zip(trailers) else {
            return Err(Status::unknown("the answer ended with no grpc-status").into());
        };
        if code != Code::Ok {
            // Use gRPC's Trailers-Only form, from which a client builds the same `Status`.
            for (name, value) in trailers {
                head.headers.append(name, value.clone());
            }
            head.headers.remove(http::header::CONTENT_LENGTH);
            return Ok(Response::from_parts(head, Body::empty()));
        }
    }
    // The usual response is one message and its trailers. It needs no stream, and no marker, because nothing is left to
    // read.
    if let [message, last] = &mut *frames
        && let (Some(message), Some(trailers)) = (message.data_mut(), last.trailers_mut())
    {
        return Ok(Response::from_parts(head, Body::buffered(mem::take(message), Some(mem::take(trailers)))));
    }
    head.extensions.insert(if has_ended { Buffered::Whole } else { Buffered::Partly });
    Ok(Response::from_parts(head, Body::resumed(frames, body, body_judge)))
}
