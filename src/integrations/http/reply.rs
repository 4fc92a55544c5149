//! Answers made by the application: fallbacks, and errors that a handler returns.

use http::request::Parts;
use http::{Request, Response};

use super::{Body, Http, Reply};
use crate::command::Command;
use crate::error::Error;
use crate::layers::fallback::{FallbackError, FallbackLayer, FromRequest};

/// The fallback of [`FallbackLayer::with_head`], for requests with the body `B`.
pub type FromHead<B, F> = FromRequest<fn(&Request<B>) -> Parts, F>;

impl<B, F, P> FallbackLayer<FromHead<B, F>, P> {
    /// Answers an HTTP or gRPC request with an async function of the cause and the request's head.
    ///
    /// The head is copied on every call. Use [`with_request`](Self::with_request) to copy less.
    #[must_use]
    pub fn with_head<Fut, T>(command: &Command<P>, respond: F) -> Self
    where
        F: FnOnce(Error, Parts) -> Fut + Clone,
        Fut: Future<Output = Result<T, FallbackError>>,
    {
        Self::with_request(command, head, respond)
    }
}

fn head<B>(request: &Request<B>) -> Parts {
    let (mut head, ()) = Request::new(()).into_parts();
    head.method.clone_from(request.method());
    head.uri.clone_from(request.uri());
    head.version = request.version();
    head.headers.clone_from(request.headers());
    head.extensions.clone_from(request.extensions());
    head
}

#[cfg(not(feature = "axum"))]
impl<B: super::Payload> Reply<Http> for Response<B> {
    fn into_reply(self) -> Response<Body> {
        self.map(Body::new)
    }
}

#[cfg(feature = "axum")]
mod with_axum {
    use axum::response::IntoResponse;

    use super::{Body, Error, Http, Reply, Response};
    use crate::error::{ErrorKind, UseFallback};
    use crate::integrations::http::BodyJudge;
    use crate::integrations::http::status::rejection;

    impl<T: IntoResponse> Reply<Http> for T {
        fn into_reply(self) -> Response<Body> {
            self.into_response().map(|body| Body::judged(body, 0, BodyJudge::default))
        }
    }

    /// Converts an error to the response that a server sends for its kind. The error's text is never sent. The error is
    /// stored in the response's extensions.
    impl IntoResponse for Error {
        fn into_response(self) -> axum::response::Response {
            let mut response = rejection(self.kind(), self.retry_after());
            response.extensions_mut().insert(self);
            response.into_response()
        }
    }

    /// Requests the route's fallback. If the route has none, the response is a 503.
    impl IntoResponse for UseFallback {
        fn into_response(self) -> axum::response::Response {
            let mut response = rejection(ErrorKind::FallbackRequested, None);
            response.extensions_mut().insert(self);
            response.into_response()
        }
    }
}
