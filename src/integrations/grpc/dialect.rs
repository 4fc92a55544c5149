//! Implements `Dialect` for gRPC.

use std::error::Error as StdError;
use std::iter;
use std::sync::Arc;

use http::response::Parts;
use http::{HeaderMap, Request, Response, StatusCode};
use tonic::{Code, Status, TimeoutExpired};
use tower::BoxError;

use super::reply::status_for;
use super::{Trailers, methods, status, timeout, unary};
use crate::error::{Error, UseFallback};
use crate::integrations::http::{Body, BodyJudge, Dialect, ReadWhole, Side, judge_status};
use crate::outcome::Outcome;
use crate::protocol::{BodyLimits, Extent, Rules, Undeclared};

/// gRPC, as opposed to plain HTTP.
#[derive(Clone, Copy, Debug)]
pub enum Grpc {}

/// Judges a response whose head has no gRPC status.
fn judge_head(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome {
    let status = response.status();
    if let Some((data, last)) = response.body().whole()
        && let Some(mut trailers) = Trailers::awaited(rules, status, response.headers(), side)
    {
        trailers.read(data);
        return trailers.judge(last);
    }
    match (side, status) {
        (Side::Server, _) | (_, StatusCode::OK) => judge_status(status, side),
        // gRPC maps these to `UNAUTHENTICATED`, `PERMISSION_DENIED` and `UNIMPLEMENTED`, and all others to failures.
        (_, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => Outcome::BadRequest,
        _ => Outcome::Failure,
    }
}

fn has_expired(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source()).any(<dyn StdError>::is::<TimeoutExpired>)
}

/// Returns the status for a call that one of the client's own layers ended.
fn client_status(error: &Error) -> Status {
    match error.downcast_ref::<Undeclared>() {
        Some(advice) => Status::deadline_exceeded(format!("{}; {advice}", error.kind())),
        None => status_for(error),
    }
}

impl Dialect for Grpc {
    const IS_GRPC: bool = true;

    fn judge(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome {
        let headers = response.headers();
        let Some(code) = status::code(headers) else { return judge_head(rules, response, side) };
        status::by_classifier(rules, code, headers).unwrap_or_else(|| {
            // tonic puts a handler's `Status` in the extensions, and the status's source is the original error.
            let own = response.extensions().get::<Status>().filter(|_| side == Side::Server);
            match own.and_then(Status::source) {
                Some(source) if source.is::<UseFallback>() => Outcome::FallbackRequested,
                // A dependency of the handler was full. That is a failure, and not this caller exceeding a quota.
                Some(source) if source.is::<Error>() && code == Code::ResourceExhausted => Outcome::Failure,
                // tonic's status for an unreadable request has no metadata. A status with metadata came from a
                // dependency's response, and the handler passed it on.
                _ if code == Code::Internal && own.is_some_and(|own| !own.metadata().is_empty()) => Outcome::Failure,
                _ => status::by_default(code, &status::message(headers), side),
            }
        })
    }

    fn body_judge(rules: &Rules, head: &Parts, side: Side) -> BodyJudge {
        BodyJudge { grpc: Trailers::awaited(rules, head.status, &head.headers, side), ..BodyJudge::default() }
    }

    fn client_limits(response: &mut Response<Body>, limits: BodyLimits) -> BodyLimits {
        if unary::is_whole(response) { BodyLimits::default() } else { BodyLimits { default_idle: 0, ..limits } }
    }

    fn extent(rules: &Rules, path: &str) -> Extent {
        methods::extent(rules, path)
    }

    fn read_whole(response: &mut Response<Body>) -> Option<ReadWhole> {
        unary::read_whole(response)
    }

    fn judge_error(rules: &Rules, error: &(dyn StdError + 'static), side: Side) -> Outcome {
        match error.downcast_ref::<Status>() {
            _ if has_expired(error) => Outcome::Timeout,
            Some(status) => {
                let metadata = status.metadata().as_ref();
                status::by_classifier(rules, status.code(), metadata)
                    .unwrap_or_else(|| status::by_default(status.code(), status.message(), side))
            }
            None => Outcome::Failure,
        }
    }

    fn cause(response: &Response<Body>) -> Option<&Error> {
        response.extensions().get::<Status>()?.source()?.downcast_ref()
    }

    fn status(response: &Response<Body>) -> String {
        status::text(response.headers()).unwrap_or_else(|| format!("HTTP {} with no gRPC status", response.status()))
    }

    fn rejection(error: &Error) -> Response<Body> {
        status_for(error).into_http()
    }

    /// Makes the source a `Status`, because a tonic client reports the first `Status` among an error's sources.
    fn explain(error: Error, source: Option<BoxError>) -> Error {
        let (mut status, source): (_, Option<Arc<dyn StdError + Send + Sync>>) = match source {
            Some(source) if has_expired(&*source) => (Status::deadline_exceeded("timed out"), Some(source.into())),
            Some(source) => (Status::from_error(source), None),
            None => (client_status(&error), error.source().is_some().then(|| Arc::new(error.clone()) as _)),
        };
        if let Some(source) = source {
            status.set_source(source);
        }
        error.with_source(status)
    }

    #[inline]
    fn caller_timeout(headers: &HeaderMap) -> Option<u64> {
        timeout::read(headers)
    }

    fn send_deadline<B: 'static>(request: &mut Request<B>, remaining: impl FnOnce() -> Option<u64>) {
        if let Some(remaining) = remaining() {
            timeout::shorten(request.headers_mut(), remaining);
        }
    }
}
