use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower::Service;

/// Turns a blocking closure into a service. Put it inside a [`ThreadPoolLayer`](super::ThreadPoolLayer).
pub fn blocking_fn<F, Request, T, E>(run: F) -> BlockingFn<F>
where
    F: FnOnce(Request) -> Result<T, E> + Clone,
{
    BlockingFn(run)
}

/// The service of [`blocking_fn`].
#[derive(Clone, Copy)]
pub struct BlockingFn<F>(F);

impl<F: FnOnce(Request) -> Result<T, E> + Clone, Request, T, E> Service<Request> for BlockingFn<F> {
    type Response = T;
    type Error = E;
    type Future = BlockingFuture<F, Request>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        BlockingFuture { work: Some((self.0.clone(), request)) }
    }
}

pin_project! {
    /// The future of [`BlockingFn`], which blocks when it is polled.
    #[must_use = "futures do nothing unless polled"]
    pub struct BlockingFuture<F, Request> {
        work: Option<(F, Request)>,
    }
}

impl<F: FnOnce(Request) -> Output, Request, Output> Future for BlockingFuture<F, Request> {
    type Output = Output;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Output> {
        let (run, request) = self.project().work.take().expect("a blocking future was polled after it had finished");
        Poll::Ready(run(request))
    }
}

impl<F> fmt::Debug for BlockingFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingFn").finish_non_exhaustive()
    }
}

impl<F, Request> fmt::Debug for BlockingFuture<F, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingFuture").finish_non_exhaustive()
    }
}
