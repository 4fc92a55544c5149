//! What a plain command makes of the HTTP responses and errors whose types it knows.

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

/// Judges an answer as a client would, if it is an HTTP response whose status says how the call went.
#[inline]
pub(crate) fn judge_answer(answer: &dyn Any) -> Option<Outcome> {
    let (status, headers) = head(answer)?;
    let is_grpc = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    Some(judge_status(status, Side::Client)).filter(|outcome| !is_grpc || *outcome != Outcome::Success)
}

/// An HTTP response's status, for people to read.
pub(crate) fn status(answer: &dyn Any) -> Option<String> {
    head(answer).map(|(status, _)| describe(status))
}

/// The status of a failed HTTP response, as a retry's filter sees it.
pub(crate) fn failure(answer: &dyn Any) -> Option<BoxError> {
    head(answer).map(|(status, _)| FailedStatus(status).into())
}

/// How long an HTTP response asks its caller to wait.
pub(crate) fn pushback(answer: &dyn Any) -> Option<Duration> {
    retry_after(head(answer)?.1)
}

/// A downcast must name the body's type. Once inlined, all but the one that fits fold away.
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

/// Judges the error of reqwest's `error_for_status` as its status, and a request that could not be built as bad.
#[cfg(feature = "reqwest")]
pub(crate) fn judge_error(error: &(dyn std::error::Error + 'static)) -> Option<Outcome> {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let error = chain.find_map(<dyn std::error::Error>::downcast_ref::<reqwest::Error>)?;
    let by_status = error.status().map(|status| judge_status(status, Side::Client));
    by_status.or(error.is_builder().then_some(Outcome::BadRequest))
}
