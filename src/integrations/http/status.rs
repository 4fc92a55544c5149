//! Implements `Dialect` for HTTP: maps statuses to outcomes, and rejections to statuses.

use std::time::{Duration, SystemTime};

use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, DATE, RETRY_AFTER};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use tower::BoxError;

use super::{Body, BodyJudge, Dialect, Side};
use crate::error::{Error, ErrorKind, UseFallback};
use crate::outcome::{Outcome, Verdict};
use crate::protocol::{BodyLimits, Rules};
use crate::runtime::clock::MILLISECOND;

/// By default, a client waits for each frame of a body for the length of its timeout, but for at least this long.
const MIN_IDLE_IF_SIZED: u64 = 1_000 * MILLISECOND;
const MIN_IDLE_IF_UNSIZED: u64 = 60_000 * MILLISECOND;

const EVENTS: &[u8] = b"text/event-stream";

/// Plain HTTP, as opposed to gRPC.
#[derive(Clone, Copy, Debug)]
pub enum Http {}

pub(super) type Classifier = Box<dyn Fn(&Response<Body>) -> Option<Verdict> + Send + Sync>;

#[inline]
pub(crate) fn judge_status(status: StatusCode, side: Side) -> Outcome {
    match status.as_u16() {
        429 if side == Side::Client => Outcome::Failure,
        400..500 => Outcome::BadRequest,
        // RFC 9110 tells a client to treat a status above 599 as a server error.
        500.. => Outcome::Failure,
        _ => Outcome::Success,
    }
}

pub(super) fn describe(status: StatusCode) -> String {
    format!("HTTP {status}")
}

impl Dialect for Http {
    const IS_GRPC: bool = false;

    #[inline]
    fn judge(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome {
        if let Some(verdict) = rules.answers.ask(|classify: &Classifier| classify(response)) {
            return verdict.into();
        }
        let extensions = response.extensions();
        match judge_status(response.status(), side) {
            outcome if outcome == Outcome::Success || side == Side::Client => outcome,
            _ if extensions.get::<UseFallback>().is_some() => Outcome::FallbackRequested,
            // The handler hit a dependency's rate limit, which is not this caller's fault.
            _ if extensions.get::<Error>().is_some_and(|error| error.kind() == ErrorKind::RateLimited) => {
                Outcome::Failure
            }
            outcome => outcome,
        }
    }

    fn body_judge(_: &Rules, head: &Parts, side: Side) -> BodyJudge {
        // A client's transport checks the length itself.
        let declared = head.headers.get(CONTENT_LENGTH).filter(|_| side == Side::Server);
        BodyJudge {
            is_sized: head.headers.contains_key(CONTENT_LENGTH),
            remaining: declared.and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0),
            ..BodyJudge::default()
        }
    }

    fn client_limits(response: &mut Response<Body>, limits: BodyLimits) -> BodyLimits {
        let media = response.headers().get(CONTENT_TYPE).and_then(|media| media.as_bytes().get(..EVENTS.len()));
        let is_events = media.is_some_and(|media| media.eq_ignore_ascii_case(EVENTS));
        let default_idle = if is_events || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            0
        } else if response.body_mut().guards().is_some_and(|guards| guards.is_sized()) {
            limits.default_idle.max(MIN_IDLE_IF_SIZED)
        } else {
            limits.default_idle.max(MIN_IDLE_IF_UNSIZED)
        };
        BodyLimits { default_idle, ..limits }
    }

    fn rejection(error: &Error) -> Response<Body> {
        rejection(error.kind(), error.retry_after())
    }

    fn explain(error: Error, source: Option<BoxError>) -> Error {
        match source {
            Some(source) => error.with_source(source),
            None => error,
        }
    }
}

pub(super) fn rejection(kind: ErrorKind, retry_after: Option<Duration>) -> Response<Body> {
    let status = match kind {
        ErrorKind::Failure => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::BadRequest => StatusCode::BAD_REQUEST,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
        ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::SemaphoreFull | ErrorKind::PoolFull | ErrorKind::CircuitOpen | ErrorKind::FallbackRequested => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    let mut response = Response::new(Body::from(status.canonical_reason().unwrap_or_default()));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if let Some(wait) = retry_after {
        // Round up, so that a caller who waits this long is not rejected again.
        headers.insert(RETRY_AFTER, (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).into());
    }
    response
}

/// Parses `Retry-After`, which is either a number of seconds or a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(value.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    // Measure from the server's own date, so that the two clocks need not agree.
    let sent = headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    let until = httpdate::parse_http_date(value).ok()?;
    Some(until.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}
