use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryFutureExt};
use http::{Request, Response};
use tower::{BoxError, Service, ServiceExt};
use tower_layer::Layer;

use super::convert;
use crate::error::{CallError, Error, InnerError};
use crate::integrations::http::Body;

/// Mounts the layers `L` on `reqwest::Client`. See the [module](super).
#[derive(Clone, Debug)]
pub struct ReqwestLayer<L>(L);

impl<L> ReqwestLayer<L> {
    /// Creates the adapter from one layer, a tuple of layers, or a `ServiceBuilder`.
    #[must_use]
    pub fn new(layers: L) -> Self {
        Self(layers)
    }
}

impl<L: Layer<HttpService<C>>, C> Layer<C> for ReqwestLayer<L> {
    type Service = Reqwest<L::Service>;

    fn layer(&self, client: C) -> Self::Service {
        Reqwest(self.0.layer(HttpService(client)))
    }
}

/// The service of [`ReqwestLayer`]. It takes reqwest's requests, and returns reqwest's responses and errors.
#[derive(Clone, Debug)]
pub struct Reqwest<S>(S);

impl<S> Service<reqwest::Request> for Reqwest<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Error, Future: Send + 'static>,
{
    type Response = reqwest::Response;
    type Error = CallError<reqwest::Error>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(cx).map_err(CallError::recover)
    }

    fn call(&mut self, request: reqwest::Request) -> Self::Future {
        let request_url = request.url().clone();
        match convert::request_to_http(request) {
            Ok(request) => {
                let response =
                    self.0.call(request).map_ok(|response| convert::response_from_http(response, request_url));
                response.map_err(CallError::recover).boxed()
            }
            Err(error) => ready(Err(CallError::Inner(error))).boxed(),
        }
    }
}

/// The innermost service of a [`ReqwestLayer`], which adapts reqwest's client to http's requests and responses.
#[derive(Clone, Debug)]
pub struct HttpService<C = reqwest::Client>(C);

impl<C> Service<Request<Body>> for HttpService<C>
where
    C: Service<reqwest::Request, Response = reqwest::Response, Error = reqwest::Error, Future: Send>,
    C: Clone + Send + 'static,
{
    type Response = Response<reqwest::Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let client = self.0.clone();
        convert::send(request, |request| client.oneshot(request).map_err(InnerError::carry)).boxed()
    }
}
