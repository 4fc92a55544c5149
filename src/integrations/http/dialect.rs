//! What sets HTTP and gRPC apart. Servers and clients of both are built on this.

use std::error::Error as StdError;
use std::pin::Pin;

use http::header::CACHE_CONTROL;
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request, Response};
use tower::{BoxError, Service};

use super::{Body, Ending, Payload};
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

    /// How a call went whose answer came from the service, as far as the head shows.
    fn judge(rules: &Rules, response: &Response<Body>, side: Side) -> Outcome;

    fn ending(rules: &Rules, head: &Parts, side: Side) -> Ending;

    /// The limits of a body that a client reads, given those of a timeout.
    fn client_limits(response: &mut Response<Body>, limits: BodyLimits) -> BodyLimits;

    /// How much of a call to this path a client's layers cover.
    #[inline]
    fn extent(_rules: &Rules, _path: &str) -> Extent {
        Extent::Head
    }

    /// Takes a response that the layers are to see only once it is whole, unless it is already.
    #[inline]
    fn read_whole(_response: &mut Response<Body>) -> Option<ReadWhole> {
        None
    }

    /// What an error amounts to that no classifier has judged.
    fn judge_error(_rules: &Rules, _error: &(dyn StdError + 'static), _side: Side) -> Outcome {
        Outcome::Failure
    }

    /// The error that a handler made its answer from, if the dialect has a place of its own for that.
    #[inline]
    fn cause(_response: &Response<Body>) -> Option<&Error> {
        None
    }

    /// A response's status, for people to read.
    fn status(response: &Response<Body>) -> String {
        super::status::describe(response.status())
    }

    /// A server's default answer in place of the service's.
    fn rejection(error: &Error) -> Response<Body>;

    /// Gives a client's error its source, in the form that the code which made the call looks for.
    fn explain(error: Error, source: Option<BoxError>) -> Error;

    /// The nanoseconds that a request allows.
    #[inline]
    fn caller_timeout(_headers: &HeaderMap) -> Option<u64> {
        None
    }

    #[inline]
    fn send_deadline<B: 'static>(_request: &mut Request<B>, _remaining: impl FnOnce() -> Option<u64>) {}
}

/// The protocol of a server or a client.
pub trait Speaks {
    type Dialect: Dialect;
}

/// Something that a fallback or a custom rejection can answer with.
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

/// Puts a service's response in this crate's body.
#[inline]
pub(super) fn adopt<W: Dialect>(rules: &Rules, response: impl HttpResponse, side: Side) -> Response<Body> {
    let (head, body) = response.split();
    let mut body = Body::judged(body, std::ptr::from_ref(rules).addr(), || W::ending(rules, &head, side));
    if let Some(guards) = body.guards()
        && let Some(&Lasts(total)) = head.extensions.get()
    {
        guards.limit(BodyLimits { total, ..BodyLimits::default() });
    }
    Response::from_parts(head, body)
}

/// A fallback's answer, which caches further along must not keep unless it says so itself.
pub(super) fn substitute<W: Dialect>(answer: impl Reply<W>) -> Response<Body> {
    let mut response = answer.into_reply();
    if !W::IS_GRPC {
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

/// Whether a request's method may change something. gRPC's own methods do not show in it.
#[inline]
pub(super) fn is_unsafe<W: Dialect, B>(request: &Request<B>) -> bool {
    !W::IS_GRPC && !request.method().is_safe()
}

/// Whether the caller would take a response to mean that its request was carried out.
pub(super) fn claims_success(response: &Response<Body>) -> bool {
    response.status().as_u16() < 400
}

/// The limit on a body's total time. Middleware may wrap the body, and the layers outside that must still
/// let go of an unread one.
#[derive(Clone, Copy)]
struct Lasts(u64);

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
        let Lasts(total) = response.extensions_mut().get_or_insert(Lasts(limits.total));
        *total = limits.total.min(*total);
    }
}
