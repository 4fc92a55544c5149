//! The protocol of a server. Its layers reject a call with a response, and keep the service's error type.

use std::any::Any;
use std::error::Error as StdError;
use std::marker::PhantomData;

use http::{Request, Response};
use tower::BoxError;

use super::dialect::{self, HttpService};
use super::{Body, Dialect, HasDialect, Reply, Side, upload};
use crate::command::Command;
use crate::error::{Error, ErrorKind};
use crate::outcome::Outcome;
use crate::protocol::{
    BodyGuards, BodyLimits, Caller, Extent, FallbackFitsResponse, Judge, Protocol, Receive, Role, Rules,
};

/// The protocol of a server that speaks `W`. See [`HttpServer`](super::HttpServer).
#[derive(Clone, Copy, Debug)]
pub struct Server<W>(PhantomData<W>);

type Rejecter<W> = (Box<dyn Fn(&Error) -> Response<Body> + Send + Sync>, PhantomData<fn() -> W>);

/// Marks the response to a request that was rejected at a limit. Any remote caller can cause that, so outer commands
/// must not count it as a failure.
#[derive(Clone, Copy)]
struct Shed;

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate)]
impl<W: Dialect> Command<Server<W>> {
    /// Replaces the answer that is sent for a timeout, a full limit, an open circuit or a panic on a pool.
    ///
    /// `respond` returns the same types as a fallback: anything that is `IntoResponse` on HTTP, and a `Status` on gRPC.
    /// The answer does not change how the call is counted.
    #[track_caller]
    pub fn reject_with<T: Reply<W>>(self, respond: impl Fn(&Error) -> T + Send + Sync + 'static) -> Self {
        if self.claim_closure::<W, _>("reject_with", &respond) {
            let rejecter: Rejecter<W> = (Box::new(move |error| respond(error).into_reply()), PhantomData);
            self.state.rules.errors.set::<Rejecter<W>>(rejecter);
        }
        self
    }
}

impl<W: Dialect> HasDialect for Server<W> {
    type Dialect = W;
}

impl<W: Dialect> Role for Server<W> {
    const SERVER: bool = true;
}

impl<W: Dialect, B: http_body::Body + 'static> Receive<Request<B>> for Server<W> {
    /// A unary handler returns its head and its message together, so a server needs to tell only streams apart.
    #[inline]
    fn extent(rules: &Rules, request: &Request<B>) -> Extent {
        if W::extent(rules, request.uri().path()) == Extent::Stream { Extent::Stream } else { Extent::Head }
    }

    #[inline]
    fn is_unsafe(request: &Request<B>) -> bool {
        dialect::is_unsafe::<W, B>(request)
    }

    #[inline]
    fn receive(request: &mut Request<B>) -> Caller {
        let upload = upload::watch(request.body_mut(), Side::Server, W::IS_GRPC);
        Caller { timeout: W::caller_timeout(request.headers()), upload }
    }
}

impl<W: Dialect, S: HttpService<Request<B>>, B: http_body::Body + 'static> Protocol<S, Request<B>> for Server<W> {
    type Response = Response<Body>;
    type Error = S::Error;

    #[inline]
    fn adopt(rules: &Rules, result: Result<S::Response, S::Error>) -> Result<Response<Body>, S::Error> {
        result.map(|response| dialect::adopt::<W>(rules, response, Side::Server))
    }
}

impl<W: Dialect, E: 'static> Judge<Result<Response<Body>, E>> for Server<W> {
    #[inline]
    fn judge(rules: &Rules, answer: &Result<Response<Body>, E>) -> Outcome {
        let response = match answer {
            Ok(response) => response,
            Err(error) => return judge_error::<W>(rules, error),
        };
        match response.extensions().get::<Error>() {
            Some(error) if rules.owns(error) || response.extensions().get::<Shed>().is_some() => error.kind().into(),
            _ => W::judge(rules, response, Side::Server),
        }
    }

    fn reject(rules: &Rules, error: Error) -> Result<Response<Body>, E> {
        let custom = rules.errors.ask(|(respond, _): &Rejecter<W>| Some(respond(&error)));
        let mut response = custom.unwrap_or_else(|| W::rejection(&error));
        if matches!(error.kind(), ErrorKind::SemaphoreFull | ErrorKind::PoolFull | ErrorKind::RateLimited) {
            response.extensions_mut().insert(Shed);
        }
        response.extensions_mut().insert(error);
        Ok(response)
    }

    #[inline]
    fn cause(answer: &Result<Response<Body>, E>) -> Option<&Error> {
        match answer {
            Ok(response) => response.extensions().get().or_else(|| W::cause(response)),
            Err(error) => (error as &dyn Any).downcast_ref(),
        }
    }

    fn status(answer: &Result<Response<Body>, E>) -> Option<String> {
        answer.as_ref().ok().map(W::status)
    }

    fn error(answer: &Result<Response<Body>, E>) -> Option<&(dyn StdError + 'static)> {
        match answer {
            Ok(_) => Some(Self::cause(answer)?),
            Err(error) => known_error(error),
        }
    }

    fn error_mut(answer: &mut Result<Response<Body>, E>) -> Option<&mut Error> {
        match answer {
            Ok(response) => response.extensions_mut().get_mut(),
            Err(error) => (error as &mut dyn Any).downcast_mut(),
        }
    }

    #[inline]
    fn body_guards(answer: &mut Result<Response<Body>, E>) -> Option<&mut BodyGuards> {
        answer.as_mut().ok()?.body_mut().guards()
    }

    #[inline]
    fn limit_body(answer: &mut Result<Response<Body>, E>, limits: impl FnOnce() -> BodyLimits) {
        dialect::limit_body(answer, |_| BodyLimits { default_idle: 0, ..limits() });
    }
}

/// Downcasts a server's error. Its type has no bounds, so this can only try the types that middleware usually returns.
fn known_error(error: &dyn Any) -> Option<&(dyn StdError + 'static)> {
    let boxed = error.downcast_ref::<BoxError>().map(|error| &**error as &(dyn StdError + 'static));
    let known = boxed.or_else(|| Some(error.downcast_ref::<Error>()?));
    let known = known.or_else(|| Some(error.downcast_ref::<anyhow::Error>()?.as_ref()));
    #[cfg(feature = "tonic")]
    let known = known.or_else(|| Some(error.downcast_ref::<tonic::Status>()?));
    known
}

#[cold]
fn judge_error<W: Dialect>(rules: &Rules, error: &dyn Any) -> Outcome {
    let Some(error) = known_error(error) else { return Outcome::Failure };
    rules.classify(error).map_or_else(|| W::judge_error(rules, error, Side::Server), Outcome::from)
}

impl<W: Dialect, T: Reply<W>> FallbackFitsResponse<T, Response<Body>> for Server<W> {
    fn substitute(answer: T) -> Response<Body> {
        dialect::substitute(answer)
    }

    fn claims_success(response: &Response<Body>) -> bool {
        dialect::claims_success(response)
    }
}
