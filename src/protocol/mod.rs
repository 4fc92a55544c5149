//! A protocol decides what counts as a failure for a kind of service, and what a rejection looks like.
//!
//! A [`Command`](crate::Command) carries its protocol as a type parameter, so the same layers work with every
//! protocol. [`Plain`] is the default. The others are in the `http` and `grpc` modules.

mod body;
mod bounds;
mod caller;
mod cast;
mod extent;
#[cfg(feature = "axum")]
mod infallible;
mod plain;
mod reuse;
mod rules;
mod warnings;

use tower::Service;

#[cfg(feature = "http")]
pub(crate) use self::body::WaitTime;
pub(crate) use self::body::{BodyGuard, BodyGuards, BodyLimits};
pub(crate) use self::bounds::{AnswerOf, Cacheable, CloneService, Fallible, SendProtocol, SendService};
pub(crate) use self::caller::{Caller, DelayedBy, Upload};
pub(crate) use self::cast::cast;
#[cfg(feature = "tonic")]
pub(crate) use self::extent::Undeclared;
pub(crate) use self::extent::{Extent, HeldBack};
pub use self::plain::Plain;
pub(crate) use self::reuse::{Access, Audience, Copied, Fit, Reuse};
pub(crate) use self::rules::Rules;
pub(crate) use self::sealed::{FallbackFitsResponse, Judge, Receive, Role};
use crate::error::Error;
use crate::outcome::Outcome;

/// A protocol whose commands can guard the service `S`. Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` command cannot guard `{S}`",
    label = "the command's protocol does not fit this service",
    note = "`registry.command(..)` guards any service whose error converts into `BoxError`",
    note = "`registry.http_server(..)` and its siblings guard a service from `http::Request` to `http::Response`"
)]
pub trait Protocol<S: Service<Request>, Request>:
    Receive<Request> + Judge<Result<<Self as Protocol<S, Request>>::Response, <Self as Protocol<S, Request>>::Error>>
{
    /// The response of a layer around `S`.
    type Response;
    /// The error of a layer around `S`.
    type Error;

    /// Converts the inner service's result to a layer's result. A result that was already converted stays as it is.
    #[doc(hidden)]
    fn adopt(rules: &Rules, result: Result<S::Response, S::Error>) -> Result<Self::Response, Self::Error>;
}

mod sealed {
    use std::task::{Context, Poll};

    use super::{BodyGuards, BodyLimits, Caller, Error, Extent, HeldBack, Outcome, Rules};

    pub trait Role: Sized + 'static {
        /// Whether the callers are remote. A remote caller must not be able to harm the command's health.
        const SERVER: bool = false;
    }

    /// What a protocol does with a request.
    pub trait Receive<Request>: Role {
        /// Reads the caller's deadline and starts to watch its upload. Only the outermost layer calls this.
        #[inline]
        fn receive(_request: &mut Request) -> Caller {
            Caller::default()
        }

        /// How much of the call its layers cover.
        #[inline]
        fn extent(_rules: &Rules, _request: &Request) -> Extent {
            Extent::Head
        }

        /// Whether the request says that it may change something.
        #[inline]
        fn is_unsafe(_request: &Request) -> bool {
            false
        }

        /// Tells the service how many nanoseconds remain, unless the request already allows fewer.
        #[inline]
        fn send_deadline(_request: &mut Request, _remaining: impl FnOnce() -> Option<u64>) {}
    }

    /// What a protocol does with an answer, which is a layer's whole `Result`.
    pub trait Judge<Answer>: Role {
        /// How the call went, as far as the head shows. This also recognises the answers that `reject` made.
        fn judge(rules: &Rules, answer: &Answer) -> Outcome;

        /// The answer to give when a layer has none from the service.
        fn reject(rules: &Rules, error: Error) -> Answer;

        /// The `Error` in the answer, or the one that the answer was made from.
        fn cause(answer: &Answer) -> Option<&Error>;

        /// As `cause`, for a layer that adds to the error.
        fn error_mut(answer: &mut Answer) -> Option<&mut Error>;

        /// The answer's status as text, if it is a response.
        fn status(_answer: &Answer) -> Option<String> {
            None
        }

        /// The error that explains the answer, which need not be one of this crate's.
        fn error(answer: &Answer) -> Option<&(dyn std::error::Error + 'static)> {
            Some(Self::cause(answer)?)
        }

        /// Whether a failure says that the service is overloaded, as a 429 does.
        fn is_shed(_answer: &Answer) -> bool {
            false
        }

        /// The place for guards that must live as long as the answer's body. `None` if no body is still to come.
        #[inline]
        fn body_guards(_answer: &mut Answer) -> Option<&mut BodyGuards> {
            None
        }

        /// Starts to time the answer's body, if one is still to come.
        #[inline]
        fn limit_body(_answer: &mut Answer, _limits: impl FnOnce() -> BodyLimits) {}

        /// Takes the answer if layers must not see it until its body is complete, and the body is not complete yet.
        #[inline]
        fn hold_back(_answer: &mut Answer, _extent: impl FnOnce() -> Extent) -> Option<HeldBack> {
            None
        }

        /// Returns the answer that `hold_back` took, once its body is complete.
        fn poll_whole(_rules: &Rules, _held: &mut HeldBack, _cx: &mut Context<'_>) -> Poll<Answer> {
            unreachable!("this protocol holds no answer back")
        }
    }

    /// Converts a fallback's answer to a layer's response. The name is a hint for errors in which rustc shows no note.
    #[diagnostic::on_unimplemented(
        message = "the fallback answers with `{T}`, but the service with `{Response}`",
        note = "on a plain command, a fallback must give the service's own response type"
    )]
    pub trait FallbackFitsResponse<T, Response>: Role {
        fn substitute(answer: T) -> Response;

        /// Whether the response would tell the caller of an unsafe request that it was carried out.
        fn claims_success(_response: &Response) -> bool {
            false
        }
    }
}
