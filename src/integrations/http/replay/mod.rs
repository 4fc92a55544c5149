//! Copies HTTP and gRPC requests, so that retries and hedges can send them again.

mod body;
mod recording;

use std::fmt;
use std::time::Duration;

use http::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::request::Parts;
use http::{Request, Response, StatusCode};
use tower::BoxError;

use self::body::Replayable;
use crate::integrations::http::{Dialect, HasDialect, retry_after};
use crate::layers::retry::hedge::HedgeLayer;
use crate::layers::retry::replay::{ByProtocol, Idempotent, Keep, Original, Pacing};
use crate::layers::retry::retry::RetryLayer;
use crate::protocol::Role;

/// Adds the options that the retry and hedge layers have only on HTTP and gRPC commands.
macro_rules! options {
    ($($layer:ident),*) => {$(
        impl<P: HasDialect> $layer<P> {
            /// Lets every request be sent again, unless it is marked [`Idempotent(false)`](Idempotent).
            #[must_use]
            pub fn idempotent(mut self) -> Self {
                self.copier.keep.idempotent = true;
                self
            }

            /// Sets the largest request body that is sent again, in bytes. The default is 64 KiB.
            #[must_use]
            #[track_caller]
            pub fn max_body(mut self, bytes: usize) -> Self {
                self.copier.max_body = self.command.arg(self.copier.max_body_setting, bytes);
                self
            }
        }
    )*};
}

options!(RetryLayer, HedgeLayer);

/// The source of the [`Error`](crate::Error) that [`RetryLayer::only_if`] is given for a failed HTTP response.
///
/// ```
/// use tower_hystrix::{Registry, RetryLayer, http::FailedStatus};
///
/// let api = Registry::new().http_client("api");
/// let retry = RetryLayer::new(&api)
///     .only_if(|cause| cause.downcast_ref().is_none_or(|FailedStatus(status)| *status == 503));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedStatus(pub StatusCode);

impl fmt::Display for FailedStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the response has the status {}", self.0)
    }
}

impl std::error::Error for FailedStatus {}

/// Returns whether a second attempt would get the same answer that the first attempt should get.
fn may_repeat<B>(request: &Request<B>, is_concurrent: bool) -> bool {
    // A conditional write is not repeated, because the first attempt's write would fail the second's condition. No
    // write is sent concurrently, because the second `DELETE`, for example, would get a 404.
    let is_conditional =
        || [IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE].iter().any(|name| request.headers().contains_key(name));
    request.method().is_safe() || (request.method().is_idempotent() && !is_concurrent && !is_conditional())
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct KeptRequest<B: Replayable>(Option<(Parts, B::Kept)>);

impl<P: HasDialect + Role, B: Replayable> Keep<P, Request<B>> for ByProtocol {
    type Original = KeptRequest<B>;

    fn keep(&self, request: Request<B>, max_body: u64) -> (Request<B>, Option<KeptRequest<B>>) {
        let marked = request.extensions().get().map(|&Idempotent(marked)| marked);
        // tonic ignores the HTTP method, so it says nothing about whether a gRPC call is safe to repeat.
        let by_method = !P::Dialect::IS_GRPC && may_repeat(&request, self.is_concurrent);
        if !marked.unwrap_or(self.idempotent || by_method) {
            return (request, None);
        }
        if request.body().size_hint().lower() > max_body {
            return (request, Some(KeptRequest(None)));
        }
        let (head, body) = request.into_parts();
        // A server must not read ahead. That would answer `Expect: 100-continue` before the handler could refuse the
        // request.
        let (body, kept) = body.keep(max_body, !P::SERVER);
        (Request::from_parts(head.clone(), body), Some(KeptRequest(Some((head, kept)))))
    }
}

impl<B: Replayable> Original<Request<B>> for KeptRequest<B> {
    fn copy(&self) -> Option<Request<B>> {
        let (head, kept) = self.0.as_ref()?;
        Some(Request::from_parts(head.clone(), B::copy(kept)?))
    }
}

impl<P: HasDialect, B, T> Pacing<Request<B>, Response<T>> for P {
    fn caller_timeout(request: &Request<B>) -> Option<u64> {
        P::Dialect::caller_timeout(request.headers())
    }

    fn failure(response: &Response<T>) -> Option<BoxError> {
        #[cfg(feature = "tonic")]
        if P::Dialect::IS_GRPC
            && let Some(code) = response.headers().get("grpc-status")
        {
            return Some(tonic::Status::new(tonic::Code::from_bytes(code.as_bytes()), "").into());
        }
        Some(FailedStatus(response.status()).into())
    }

    fn pushback(response: &Response<T>) -> Option<Duration> {
        // In gRPC, a negative or malformed pushback means "do not retry".
        #[cfg(feature = "tonic")]
        if let Some(pushback) = response.headers().get(crate::integrations::grpc::PUSHBACK) {
            let millis = pushback.to_str().ok().and_then(|millis| millis.parse().ok());
            return Some(millis.map_or(Duration::MAX, Duration::from_millis));
        }
        retry_after(response.headers())
    }
}
