//! The kinds of fallback.

use std::fmt;
use std::future::{Ready, ready};
use std::sync::Arc;

use futures_util::TryFutureExt;
use futures_util::future::MapErr;
use tower::util::Oneshot;
use tower::{BoxError, Service};

use super::FallbackError;
use crate::error::Error;
use crate::protocol::{FallbackFitsResponse, Protocol};

/// Saves what a fallback will need from the request, because the service has consumed the request by the time the
/// fallback runs.
pub trait Prepare<Request> {
    type Prepared: Respond;

    const SEES_REQUEST: bool = false;

    fn prepare(&self, request: &Request) -> Self::Prepared;
}

pub trait Respond {
    type Output;
    type Future: Future<Output = Result<Self::Output, FallbackError>>;

    fn respond(self, cause: Error) -> Self::Future;
}

type Output<F, Request> = <<F as Prepare<Request>>::Prepared as Respond>::Output;

/// A protocol that can use the answer of the fallback `F` as a response of the service `S`.
pub trait Accepts<F: Prepare<Request>, S: Service<Request>, Request>:
    Protocol<S, Request> + FallbackFitsResponse<Output<F, Request>, <Self as Protocol<S, Request>>::Response>
{
}

impl<P, F: Prepare<Request>, S: Service<Request>, Request> Accepts<F, S, Request> for P where
    P: Protocol<S, Request> + FallbackFitsResponse<Output<F, Request>, <P as Protocol<S, Request>>::Response>
{
}

/// The fallback of [`FallbackLayer::new`](super::FallbackLayer::new).
#[derive(Clone)]
pub struct FromCause<F>(pub(super) F);

impl<F> fmt::Debug for FromCause<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromCause").finish_non_exhaustive()
    }
}

impl<F: Clone, Request> Prepare<Request> for FromCause<F>
where
    Self: Respond,
{
    type Prepared = Self;

    #[inline]
    fn prepare(&self, _: &Request) -> Self {
        self.clone()
    }
}

impl<F: FnOnce(Error) -> Fut, Fut: Future<Output = Result<T, FallbackError>>, T> Respond for FromCause<F> {
    type Output = T;
    type Future = Fut;

    #[inline]
    fn respond(self, cause: Error) -> Fut {
        (self.0)(cause)
    }
}

/// The fallback of [`FallbackLayer::value`](super::FallbackLayer::value).
#[derive(Clone, Debug)]
pub struct FromValue<T>(pub(super) Arc<T>);

impl<T: Clone, Request> Prepare<Request> for FromValue<T> {
    type Prepared = Self;

    #[inline]
    fn prepare(&self, _: &Request) -> Self {
        self.clone()
    }
}

impl<T: Clone> Respond for FromValue<T> {
    type Output = T;
    type Future = Ready<Result<T, FallbackError>>;

    #[inline]
    fn respond(self, _: Error) -> Self::Future {
        ready(Ok(T::clone(&self.0)))
    }
}

/// The fallback of [`FallbackLayer::with_request`](super::FallbackLayer::with_request).
#[derive(Clone, Debug)]
pub struct FromRequest<K, F>(pub(super) K, pub(super) F);

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct WithKept<Kept, F>(Kept, F);

impl<K: Fn(&Request) -> Kept, Kept, F: Clone, Request> Prepare<Request> for FromRequest<K, F>
where
    WithKept<Kept, F>: Respond,
{
    type Prepared = WithKept<Kept, F>;

    const SEES_REQUEST: bool = true;

    #[inline]
    fn prepare(&self, request: &Request) -> Self::Prepared {
        WithKept((self.0)(request), self.1.clone())
    }
}

impl<Kept, F: FnOnce(Error, Kept) -> Fut, Fut: Future<Output = Result<T, FallbackError>>, T> Respond
    for WithKept<Kept, F>
{
    type Output = T;
    type Future = Fut;

    #[inline]
    fn respond(self, cause: Error) -> Fut {
        (self.1)(cause, self.0)
    }
}

/// The fallback of [`FallbackLayer::service`](super::FallbackLayer::service).
#[derive(Clone, Debug)]
pub struct FromService<S>(pub(super) S);

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct ServiceCall<S, Request>(S, Request);

impl<S: Clone, Request: Clone> Prepare<Request> for FromService<S>
where
    ServiceCall<S, Request>: Respond,
{
    type Prepared = ServiceCall<S, Request>;

    const SEES_REQUEST: bool = true;

    #[inline]
    fn prepare(&self, request: &Request) -> Self::Prepared {
        ServiceCall(self.0.clone(), request.clone())
    }
}

impl<S: Service<Request, Error: Into<BoxError>>, Request> Respond for ServiceCall<S, Request> {
    type Output = S::Response;
    type Future = MapErr<Oneshot<S, Request>, fn(S::Error) -> FallbackError>;

    fn respond(self, _: Error) -> Self::Future {
        Oneshot::new(self.0, self.1).map_err(FallbackError::from)
    }
}
