//! The service under a guard's layers, and its two kinds of request.

use std::fmt;
use std::task::{Context, Poll};

use futures_util::TryFutureExt;
use futures_util::future::MapErr;
use tower::{BoxError, Service};

use crate::error::InnerError;

type IntoBoxError<E> = fn(E) -> BoxError;

/// The request of [`Guard::run`](super::Guard::run): a future that fails with `E`.
pub struct Once<F, E> {
    future: F,
    box_error: IntoBoxError<E>,
}

impl<F, E> Once<F, E> {
    #[inline]
    pub(super) fn new<Kind>(future: F) -> Self
    where
        E: InnerError<Kind>,
    {
        Self { future, box_error: E::carry }
    }
}

/// The request of [`Guard::run_with`](super::Guard::run_with): a closure whose futures fail with `E`.
pub struct Repeat<G, E> {
    make: G,
    box_error: IntoBoxError<E>,
}

impl<G, E> Repeat<G, E> {
    #[inline]
    pub(super) fn new<Kind>(make: G) -> Self
    where
        E: InnerError<Kind>,
    {
        Self { make, box_error: E::carry }
    }
}

impl<G: Clone, E> Clone for Repeat<G, E> {
    fn clone(&self) -> Self {
        Self { make: self.make.clone(), box_error: self.box_error }
    }
}

/// The service under a guard's layers. Its request is a future or a closure, which it runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Runner;

impl<F: Future<Output = Result<T, E>>, T, E> Service<Once<F, E>> for Runner {
    type Response = T;
    type Error = BoxError;
    type Future = MapErr<F, IntoBoxError<E>>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Once<F, E>) -> Self::Future {
        request.future.map_err(request.box_error)
    }
}

impl<G: FnOnce() -> F, F: IntoFuture<Output = Result<T, E>>, T, E> Service<Repeat<G, E>> for Runner {
    type Response = T;
    type Error = BoxError;
    type Future = MapErr<F::IntoFuture, IntoBoxError<E>>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Repeat<G, E>) -> Self::Future {
        (request.make)().into_future().map_err(request.box_error)
    }
}

impl<F, E> fmt::Debug for Once<F, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

impl<G, E> fmt::Debug for Repeat<G, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repeat").finish_non_exhaustive()
    }
}
