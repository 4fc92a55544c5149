//! Lets a plain command recognise HTTP responses and errors of well-known types.

use std::any::Any;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full};
use tower::BoxError;

use super::status::{describe, judge_status};
use super::{Body, FailedStatus, Side, retry_after};
use crate::outcome::Outcome;

/// Judges an HTTP response by its status, as a client would. Returns `None` for other types, and for a gRPC response
/// with a successful HTTP status, which says nothing about the call.
#[inline]
pub(crate) fn judge_answer(answer: &dyn Any) -> Option<Outcome> {
    let (status, headers) = head(answer)?;
    let is_grpc = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    Some(judge_status(status, Side::Client)).filter(|outcome| !is_grpc || *outcome != Outcome::Success)
}

/// Formats an HTTP response's status for people to read.
pub(crate) fn status(answer: &dyn Any) -> Option<String> {
    head(answer).map(|(status, _)| describe(status))
}

/// Returns the status of a failed HTTP response as the error that a retry's filter is given.
pub(crate) fn failure(answer: &dyn Any) -> Option<BoxError> {
    head(answer).map(|(status, _)| FailedStatus(status).into())
}

/// Returns how long an HTTP response asks its caller to wait.
pub(crate) fn pushback(answer: &dyn Any) -> Option<Duration> {
    retry_after(head(answer)?.1)
}

/// Returns a response's status and headers. A downcast must name the body type, so this tries each known type. Inlining
/// removes the checks that cannot match.
#[inline]
fn head(answer: &dyn Any) -> Option<(StatusCode, &HeaderMap)> {
    macro_rules! any_of {
        ($($response:ty),*) => {$(
            if let Some(response) = answer.downcast_ref::<$response>() {
                return Some((response.status(), response.headers()));
            }
        )*};
    }
    any_of!(Response<hyper::body::Incoming>, Response<Body>, Response<Full<Bytes>>, Response<Empty<Bytes>>);
    any_of!(Response<BoxBody<Bytes, BoxError>>, Response<UnsyncBoxBody<Bytes, BoxError>>);
    any_of!(Response<BoxBody<Bytes, hyper::Error>>, Response<BoxBody<Bytes, std::convert::Infallible>>);
    any_of!(Response<Bytes>, Response<String>, Response<Vec<u8>>, Response<()>);
    #[cfg(feature = "axum")]
    any_of!(Response<axum::body::Body>);
    #[cfg(feature = "tonic")]
    any_of!(Response<tonic::body::Body>);
    #[cfg(feature = "reqwest")]
    any_of!(reqwest::Response, Response<reqwest::Body>);
    None
}

/// Judges an error from reqwest's `error_for_status` by its status. A request that could not be built is a bad request.
#[cfg(feature = "reqwest")]
pub(crate) fn judge_error(error: &(dyn std::error::Error + 'static)) -> Option<Outcome> {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let error = chain.find_map(<dyn std::error::Error>::downcast_ref::<reqwest::Error>)?;
    let by_status = error.status().map(|status| judge_status(status, Side::Client));
    by_status.or(error.is_builder().then_some(Outcome::BadRequest))
}
