//! Sending HTTP and gRPC requests again.

mod body;
mod tape;

use std::time::Duration;

use http::request::Parts;
use http::{Request, Response};

use self::body::Replayable;
use crate::integrations::http::{Dialect, Speaks, retry_after};
use crate::layers::retry::replay::{ByProtocol, Keep, Original, Pacing};
use crate::protocol::Role;

/// A request extension that says whether a retry or a hedge may send the request again, whatever its method.
///
/// Every gRPC call is a `POST`, so none is sent again without this or the layer's `idempotent` option.
///
/// ```
/// use tower_hystrix::retry::Idempotent;
///
/// let search = http::Request::post("/search").extension(Idempotent(true)).body("tower");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Idempotent(pub bool);

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct KeptRequest<B: Replayable>(Option<(Parts, B::Kept)>);

impl<P: Speaks + Role, B: Replayable> Keep<P, Request<B>> for ByProtocol {
    type Original = KeptRequest<B>;

    fn keep(&self, request: Request<B>, max_body: u64) -> (Request<B>, Option<KeptRequest<B>>) {
        let marked = request.extensions().get().map(|&Idempotent(marked)| marked);
        // tonic runs a method whichever HTTP method its caller chose.
        let by_method = !P::Dialect::IS_GRPC && request.method().is_idempotent();
        if !marked.unwrap_or(self.idempotent || by_method) {
            return (request, None);
        }
        if request.body().size_hint().lower() > max_body {
            return (request, Some(KeptRequest(None)));
        }
        let (head, body) = request.into_parts();
        // A server that read ahead would answer `Expect: 100-continue` before the handler had had its say.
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

impl<P: Speaks, B, T> Pacing<Request<B>, Response<T>> for P {
    fn caller_timeout(request: &Request<B>) -> Option<u64> {
        P::Dialect::caller_timeout(request.headers())
    }

    fn pushback(response: &Response<T>) -> Option<Duration> {
        // gRPC has a negative or malformed pushback mean "do not retry".
        #[cfg(feature = "tonic")]
        if let Some(pushback) = response.headers().get(crate::integrations::grpc::PUSHBACK) {
            let millis = pushback.to_str().ok().and_then(|millis| millis.parse().ok());
            return Some(millis.map_or(Duration::MAX, Duration::from_millis));
        }
        retry_after(response.headers())
    }
}
