//! The differences between HTTP and gRPC, and the helpers that their servers and clients share.

use std::error::Error as StdError;
use std::pin::Pin;

use http::header::CACHE_CONTROL;
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request, Response};
use tower::{BoxError, Service};

use super::{Body, BodyJudge, Payload};
use crate::error::Error;
use crate::outcome::Outcome;
use crate::protocol::{BodyLimits, Extent, Rules};

pub(crate) type ReadWhole = Pin<Box<dyn Future<Output = Result<Response<Body>, BoxError>> + Send>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Server,
    Client,
}

pub trait Dialect: Sized + 'static {
    const IS_GRPC: bool;

    /// Returns the outcome of a response from the service, as far as its head shows.
    fn judge(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome;

    /// Returns the judge for the body that follows this head.
    fn body_judge(rules: &Rules, head: &Parts, side: Side) -> BodyJudge;

    /// Adjusts a timeout layer's body limits for a response that a client reads.
    fn client_limits(response: &mut Response<Body>, limits: BodyLimits) -> BodyLimits;

    /// Returns how much of a call to this path a client's layers cover.
    #[inline]
    fn extent(_rules: &Rules, _path: &str) -> Extent {
        Extent::Head
    }

    /// Takes the response, and returns a future that buffers its body. Returns `None` if there is nothing to buffer.
    #[inline]
    fn read_whole(_response: &mut Response<Body>) -> Option<ReadWhole> {
        None
    }

    /// Returns the outcome of an error that no classifier has judged.
    fn judge_error(_rules: &Rules, _error: &(dyn StdError + 'static), _side: Side) -> Outcome {
        Outcome::Failure
    }

    /// Returns the error that a handler built its response from, if the dialect stores it in a place of its own.
    #[inline]
    fn cause(_response: &Response<Body>) -> Option<&Error> {
        None
    }

    /// Formats a response's status for people to read.
    fn status(response: &Response<Body>) -> String {
        super::status::describe(response.status())
    }

    /// Returns the response that a server sends by default when a layer ends a call with this error.
    fn rejection(error: &Error) -> Response<Body>;

    /// Attaches a source to a client's error, in the form that the calling code expects.
    fn explain(error: Error, source: Option<BoxError>) -> Error;

    /// Returns the timeout that the caller sent, in nanoseconds.
    #[inline]
    fn caller_timeout(_headers: &HeaderMap) -> Option<u64> {
        None
    }

    #[inline]
    fn send_deadline<B: 'static>(_request: &mut Request<B>, _remaining: impl FnOnce() -> Option<u64>) {}
}

/// A server or client protocol, which is either HTTP or gRPC.
pub trait HasDialect {
    type Dialect: Dialect;
}

/// A value that a fallback or a custom rejection can answer with.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand in for a response of `{W}`",
    note = "on HTTP, give an `http::Response`, or with the `axum` feature anything that is `IntoResponse`",
    note = "on gRPC, give a `tonic::Status`, `tower_hystrix::grpc::message(..)` or an `http::Response`"
)]
pub trait Reply<W> {
    fn into_reply(self) -> Response<Body>;
}

#[diagnostic::on_unimplemented(
    message = "an HTTP or gRPC command guards a service that answers with `http::Response`, not `{Self}`",
    note = "for reqwest, put `.map_response(http::Response::from)` inside the layers"
)]
pub trait HttpResponse: 'static {
    type Body: Payload;

    fn split(self) -> (Parts, Self::Body);
}

impl<B: Payload> HttpResponse for Response<B> {
    type Body = B;

    #[inline]
    fn split(self) -> (Parts, B) {
        self.into_parts()
    }
}

/// A service that answers with HTTP responses. See `protocol::bounds` for why this has a name.
pub trait HttpService<Request>: Service<Request, Response: HttpResponse, Error: 'static> {}

impl<S: Service<Request, Response: HttpResponse, Error: 'static>, Request> HttpService<Request> for S {}

/// Wraps a service's response body in this crate's `Body`.
#[inline]
pub(super) fn adopt<W: Dialect>(rules: &Rules, response: impl HttpResponse, side: Side) -> Response<Body> {
    let (head, body) = response.split();
    let mut body = Body::judged(body, std::ptr::from_ref(rules).addr(), || W::body_judge(rules, &head, side));
    if let Some(guards) = body.guards()
        && let Some(&TotalLimit(total)) = head.extensions.get()
    {
        guards.limit(BodyLimits { total, ..BodyLimits::default() });
    }
    Response::from_parts(head, body)
}

/// Converts a fallback's answer to a response. On HTTP it adds `no-store`, unless the answer sets `Cache-Control`
/// itself.
pub(super) fn substitute<W: Dialect>(answer: impl Reply<W>) -> Response<Body> {
    let mut response = answer.into_reply();
    if !W::IS_GRPC {
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

/// Returns whether a request's method may change state. Always `false` for gRPC, where the HTTP method says nothing.
#[inline]
pub(super) fn is_unsafe<W: Dialect, B>(request: &Request<B>) -> bool {
    !W::IS_GRPC && !request.method().is_safe()
}

/// Returns whether the caller would take the response to mean that its request was carried out.
pub(super) fn claims_success(response: &Response<Body>) -> bool {
    response.status().as_u16() < 400
}

/// A response extension with the limit on the body's total time. If middleware wraps the body, the layers outside it
/// need this to release their guards when nobody reads the body.
#[derive(Clone, Copy)]
struct TotalLimit(u64);

#[inline]
pub(super) fn limit_body<E>(
    answer: &mut Result<Response<Body>, E>,
    limits: impl FnOnce(&mut Response<Body>) -> BodyLimits,
) {
    let Ok(response) = answer else { return };
    if response.body_mut().guards().is_none() {
        return;
    }
    let limits = limits(response);
    if let Some(guards) = response.body_mut().guards() {
        guards.limit(limits);
    }
    if limits.total > 0 {
        let TotalLimit(total) = response.extensions_mut().get_or_insert(TotalLimit(limits.total));
        *total = limits.total.min(*total);
    }
}
