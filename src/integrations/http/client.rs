//! The protocol of a client. Its layers reject a call with an [`Error`], and never with a made-up response.

use std::marker::PhantomData;
use std::task::{Context, Poll};

use http::{Request, Response};
use sync_wrapper::SyncWrapper;
use tower::BoxError;

use super::dialect::{self, HttpService, ReadWhole};
use super::{Body, Dialect, HasDialect, Reply, Side, upload};
use crate::context::deadline;
use crate::error::{Error, ErrorKind, into_boxed};
use crate::outcome::Outcome;
use crate::protocol::{
    BodyGuards, BodyLimits, Caller, Extent, FallbackFitsResponse, Fallible, HeldBack, Judge, Protocol, Receive, Role,
    Rules, cast,
};
use crate::runtime::clock::Tick;

/// The protocol of a client that speaks `W`. See [`HttpClient`](super::HttpClient).
#[derive(Clone, Copy, Debug)]
pub struct Client<W>(PhantomData<W>);

impl<W: Dialect> HasDialect for Client<W> {
    type Dialect = W;
}

impl<W: Dialect> Role for Client<W> {}

impl<W: Dialect, B: http_body::Body + 'static> Receive<Request<B>> for Client<W> {
    #[inline]
    fn is_unsafe(request: &Request<B>) -> bool {
        dialect::is_unsafe::<W, B>(request)
    }

    #[inline]
    fn receive(request: &mut Request<B>) -> Caller {
        Caller { timeout: None, upload: upload::watch(request.body_mut(), Side::Client, W::IS_GRPC) }
    }

    #[inline]
    fn extent(rules: &Rules, request: &Request<B>) -> Extent {
        W::extent(rules, request.uri().path())
    }

    #[inline]
    fn send_deadline(request: &mut Request<B>, remaining: impl FnOnce() -> Option<u64>) {
        W::send_deadline(request, remaining);
    }
}

impl<W, S, B> Protocol<S, Request<B>> for Client<W>
where
    W: Dialect,
    S: HttpService<Request<B>> + Fallible<Request<B>>,
    B: http_body::Body + 'static,
{
    type Response = Response<Body>;
    type Error = Error;

    #[inline]
    fn adopt(rules: &Rules, result: Result<S::Response, S::Error>) -> Result<Response<Body>, Error> {
        match result {
            Ok(response) => Ok(dialect::adopt::<W>(rules, response, Side::Client)),
            Err(error) => Err(match cast::<Error, _>(error) {
                Ok(own) if rules.owns(&own) => own,
                Ok(other) => adopt_error::<W>(rules, other.into()),
                Err(other) => adopt_error::<W>(rules, into_boxed(other)),
            }),
        }
    }
}

#[cold]
fn adopt_error<W: Dialect>(rules: &Rules, error: BoxError) -> Error {
    if let Some(own) = error.downcast_ref().filter(|error| rules.owns(error)) {
        return own.clone();
    }
    let kind = rules.classify(&*error).or_else(|| W::judge_error(rules, &*error, Side::Client).error_kind());
    own_error::<W>(rules, kind.unwrap_or(ErrorKind::BadRequest), error)
}

fn own_error<W: Dialect>(rules: &Rules, kind: ErrorKind, source: BoxError) -> Error {
    // A gRPC server may reset the stream at the deadline that it was sent, just before our own timer fires.
    let is_late = || deadline::current().is_some_and(|deadline| Tick::now() >= deadline.at);
    if W::IS_GRPC && kind == ErrorKind::Failure && is_late() {
        return W::explain(rules.error(ErrorKind::Timeout).with_source(source), None);
    }
    W::explain(rules.error(kind), Some(source))
}

impl<W: Dialect> Judge<Result<Response<Body>, Error>> for Client<W> {
    #[inline]
    fn judge(rules: &Rules, answer: &Result<Response<Body>, Error>) -> Outcome {
        match answer {
            Ok(response) => W::judge(rules, response, Side::Client),
            Err(error) => error.kind().into(),
        }
    }

    fn reject(_: &Rules, error: Error) -> Result<Response<Body>, Error> {
        Err(W::explain(error, None))
    }

    #[inline]
    fn cause(answer: &Result<Response<Body>, Error>) -> Option<&Error> {
        answer.as_ref().err()
    }

    fn status(answer: &Result<Response<Body>, Error>) -> Option<String> {
        answer.as_ref().ok().map(W::status)
    }

    fn error_mut(answer: &mut Result<Response<Body>, Error>) -> Option<&mut Error> {
        answer.as_mut().err()
    }

    fn is_shed(answer: &Result<Response<Body>, Error>) -> bool {
        // gRPC's 8 is `RESOURCE_EXHAUSTED`.
        answer.as_ref().is_ok_and(|response| {
            matches!(response.status().as_u16(), 429 | 503)
                || (W::IS_GRPC && response.headers().get("grpc-status").is_some_and(|code| code == "8"))
        })
    }

    #[inline]
    fn body_guards(answer: &mut Result<Response<Body>, Error>) -> Option<&mut BodyGuards> {
        answer.as_mut().ok()?.body_mut().guards()
    }

    #[inline]
    fn limit_body(answer: &mut Result<Response<Body>, Error>, limits: impl FnOnce() -> BodyLimits) {
        dialect::limit_body(answer, |response| W::client_limits(response, limits()));
    }

    #[inline]
    fn hold_back(answer: &mut Result<Response<Body>, Error>, extent: impl FnOnce() -> Extent) -> Option<HeldBack> {
        let response = answer.as_mut().ok().filter(|_| W::IS_GRPC && extent() == Extent::Whole)?;
        Some(HeldBack(Box::new(SyncWrapper::new(W::read_whole(response)?))))
    }

    fn poll_whole(rules: &Rules, held: &mut HeldBack, cx: &mut Context<'_>) -> Poll<Result<Response<Body>, Error>> {
        let read: &mut SyncWrapper<ReadWhole> = held.0.downcast_mut().expect("`hold_back` made it");
        read.get_mut().as_mut().poll(cx).map_err(|error| own_error::<W>(rules, ErrorKind::Failure, error))
    }
}

impl<W: Dialect, T: Reply<W>> FallbackFitsResponse<T, Response<Body>> for Client<W> {
    fn substitute(answer: T) -> Response<Body> {
        dialect::substitute(answer)
    }

    fn claims_success(response: &Response<Body>) -> bool {
        dialect::claims_success(response)
    }
}
