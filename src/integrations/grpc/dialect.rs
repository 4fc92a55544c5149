//! gRPC as a dialect.

use std::error::Error as StdError;
use std::iter;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{HeaderMap, Request, Response, StatusCode};
use tonic::{Code, Status, TimeoutExpired};
use tower::BoxError;

use super::reply::status_for;
use super::{Trailers, status, stream, timeout};
use crate::context::deadline::{self, Deadline};
use crate::error::{Error, UseFallback};
use crate::integrations::http::{Body, Dialect, Ending, Side, judge_status};
use crate::outcome::Outcome;
use crate::protocol::Rules;

/// gRPC, as opposed to plain HTTP.
#[derive(Clone, Copy, Debug)]
pub enum Grpc {}

/// Whether the head leaves the call's status to the trailers.
fn awaits_trailers(status: StatusCode, headers: &HeaderMap, side: Side) -> bool {
    let media = headers.get(CONTENT_TYPE).and_then(|media| media.as_bytes().strip_prefix(b"application/grpc"));
    let is_grpc = match media {
        // gRPC-Web carries its trailers inside the data.
        Some(suffix) => !suffix.starts_with(b"-web"),
        // A server may have plain routes beside its services.
        None => side == Side::Client,
    };
    is_grpc && status == StatusCode::OK && !headers.contains_key(status::GRPC_STATUS)
}

fn has_expired(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source()).any(<dyn StdError>::is::<TimeoutExpired>)
}

impl Dialect for Grpc {
    const IS_GRPC: bool = true;

    fn judge(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome {
        let headers = response.headers();
        let Some(code) = status::code(headers) else {
            return match judge_status(response.status(), side) {
                Outcome::Success if response.status() != StatusCode::OK && side == Side::Client => Outcome::Failure,
                _ if response.body().is_only_data() && awaits_trailers(response.status(), headers, side) => {
                    Outcome::Failure
                }
                outcome => outcome,
            };
        };
        status::by_classifier(rules, code, headers).unwrap_or_else(|| {
            // tonic leaves a handler's `Status` in the extensions, and with it what the status was made from.
            match response.extensions().get::<Status>().and_then(Status::source).filter(|_| side == Side::Server) {
                Some(source) if source.is::<UseFallback>() => Outcome::FallbackRequested,
                // A dependency that is full is no quota of this caller's.
                Some(source) if source.is::<Error>() && code == Code::ResourceExhausted => Outcome::Failure,
                _ => status::by_default(code, headers, side),
            }
        })
    }

    fn ending(rules: &Rules, head: &Parts, side: Side) -> Ending {
        let grpc = awaits_trailers(head.status, &head.headers, side).then(|| Trailers::new(rules, side));
        Ending { grpc, ..Ending::default() }
    }

    fn judge_error(rules: &Rules, error: &(dyn StdError + 'static), side: Side) -> Outcome {
        match error.downcast_ref::<Status>() {
            _ if has_expired(error) => Outcome::Timeout,
            Some(status) => {
                let metadata = status.metadata().as_ref();
                status::by_classifier(rules, status.code(), metadata)
                    .unwrap_or_else(|| status::by_default(status.code(), metadata, side))
            }
            None => Outcome::Failure,
        }
    }

    fn cause(response: &Response<Body>) -> Option<&Error> {
        response.extensions().get::<Status>()?.source()?.downcast_ref()
    }

    fn rejection(error: &Error) -> Response<Body> {
        status_for(error).into_http()
    }

    /// A tonic client reports the first `Status` among an error's sources.
    fn explain(error: Error, source: Option<BoxError>) -> Error {
        let (mut status, source): (_, Option<Arc<dyn StdError + Send + Sync>>) = match source {
            Some(source) if has_expired(&*source) => (Status::deadline_exceeded("timed out"), Some(source.into())),
            Some(source) => (Status::from_error(source), None),
            None => (status_for(&error), error.source().is_some().then(|| Arc::new(error.clone()) as _)),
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

    /// The header covers the whole call. So does a remote caller's deadline, but a timeout covers only the head.
    fn send_deadline<B: 'static>(request: &mut Request<B>, remaining: impl FnOnce() -> Option<u64>) {
        if let Some(remaining) = remaining()
            && (deadline::current().is_some_and(Deadline::is_remote) || !stream::is_stream(request))
        {
            timeout::shorten(request.headers_mut(), remaining);
        }
    }
}
