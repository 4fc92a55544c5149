//! Runs the layers inside a reqwest-middleware chain.
//!
//! The rest of the chain (`Next`) is only borrowed for one request, but a stack of layers is built once and must own
//! its inner service. That service therefore passes each attempt over a channel to the request's own future, which
//! sends it through `Next`.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, Either, select};
use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, TryFutureExt};
use http::{Extensions, Request, Response};
use reqwest_middleware::{Middleware, Next};
use tokio::sync::{mpsc, oneshot};
use tower::{BoxError, Service, ServiceExt};
use tower_layer::Layer;

use super::convert;
use crate::error::{CallError, Error, InnerError, UseFallback};
use crate::integrations::http::Body;

struct Attempt {
    request: reqwest::Request,
    answer: oneshot::Sender<Result<reqwest::Response, BoxError>>,
}

/// Puts layers into a chain of reqwest-middleware. See the [module](super).
///
/// An error of the layers is a `reqwest_middleware::Error::Middleware`, which downcasts to an [`Error`].
#[derive(Clone, Debug)]
pub struct ReqwestMiddleware<S>(S);

impl<S> ReqwestMiddleware<S> {
    /// Creates the middleware from one layer, a tuple of layers, or a `ServiceBuilder`.
    #[must_use]
    pub fn new(layers: impl Layer<NextMiddleware, Service = S>) -> Self {
        Self(layers.layer(NextMiddleware))
    }
}

#[async_trait::async_trait]
impl<S> Middleware for ReqwestMiddleware<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Error, Future: Send> + Clone + Send + Sync + 'static,
{
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let request_url = request.url().clone();
        let mut request = convert::request_to_http(request)?;
        let (sender, mut attempts) = mpsc::unbounded_channel::<Attempt>();
        // The layers look for extensions such as `Idempotent` on the request itself.
        request.extensions_mut().extend(extensions.clone());
        request.extensions_mut().insert(sender);

        // `recover` needs the only reference to the error, and a failed `Oneshot` may still hold one. `map_err` drops
        // the `Oneshot` before it calls `recover`.
        let mut call = pin!(self.0.clone().oneshot(request).map_err(recover));
        let mut sending = FuturesUnordered::new();
        let result = poll_fn(|cx| {
            let result = call.as_mut().poll(cx);
            while let Poll::Ready(Some(attempt)) = attempts.poll_recv(cx) {
                sending.push(send(attempt, next.clone(), extensions.clone()));
            }
            while let Poll::Ready(Some(changed)) = sending.poll_next_unpin(cx) {
                extensions.extend(changed.unwrap_or_default());
            }
            result
        })
        .await;
        result.map(|response| convert::response_from_http(response, request_url))
    }
}

/// Sends an attempt, and cancels it if the layers stop waiting. Returns the extensions as later middleware left them.
async fn send(attempt: Attempt, next: Next<'_>, mut extensions: Extensions) -> Option<Extensions> {
    let Attempt { request, mut answer } = attempt;
    let result = match select(pin!(answer.closed()), next.run(request, &mut extensions)).await {
        Either::Left(_) => return None,
        Either::Right((result, _)) => result,
    };
    // Unwrap the error. Its `source` skips the inner error, so a classifier would not find reqwest's error in the
    // chain.
    let result = result.map_err(|error| match error {
        reqwest_middleware::Error::Reqwest(error) => error.carry(),
        reqwest_middleware::Error::Middleware(error) => error.carry(),
    });
    answer.send(result).ok().map(|()| extensions)
}

fn recover(error: Error) -> reqwest_middleware::Error {
    match CallError::<reqwest::Error>::recover(error) {
        CallError::Inner(error) => error.into(),
        CallError::Guard(error) => CallError::<anyhow::Error>::recover(error).flatten().into(),
    }
}

/// The innermost service of a [`ReqwestMiddleware`], which passes each request to the rest of the chain.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NextMiddleware;

impl Service<Request<Body>> for NextMiddleware {
    type Response = Response<reqwest::Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let attempts = request.extensions_mut().remove::<mpsc::UnboundedSender<Attempt>>();
        convert::send(request, async move |request| {
            let attempts = attempts.ok_or("a layer has dropped the request's extensions")?;
            let (answer, answered) = oneshot::channel();
            let _ = attempts.send(Attempt { request, answer });
            // A cache's shared call can outlive the request that was sending it. That must not count as the server's
            // failure.
            answered.unwrap_or_else(|_| Err(UseFallback.into())).await
        })
        .boxed()
    }
}
