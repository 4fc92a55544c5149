//! Lets a user's own layer reject a call and have the rejection counted.

use std::fmt;
use std::future::{Ready, ready};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower::Service;

use crate::call::{Call, Forward, Guarded, Inner, Policy, ResponseFuture};
use crate::command::{Command, LayerTag};
use crate::error::{Error, ErrorKind};
use crate::protocol::Plain;

impl<P> Command<P> {
    /// Creates an error of this command, for a layer of your own to return.
    ///
    /// If a layer of the same command wraps yours, it counts the error by its kind. If there may be no such layer,
    /// return the error through [`reject`](Self::reject).
    #[must_use]
    pub fn error(&self, kind: ErrorKind) -> Error {
        self.state.rules.error(kind)
    }

    /// Returns a future that fails with this error. The call is counted once, wherever your layer is in the stack.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_hystrix::{ErrorKind, Outcome, Registry};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let mail = Registry::new().command("mail");
    /// let error = mail.error(ErrorKind::RateLimited).retry_in(Duration::from_secs(60));
    /// assert!(mail.reject::<()>(error).await.is_err());
    /// assert_eq!(mail.snapshot().lifetime[Outcome::RateLimited], 1);
    /// # }
    /// ```
    pub fn reject<T: 'static>(&self, error: Error) -> Rejection<T> {
        let counter = CountOnly(Command::new(self.state.clone()).for_layer(LayerTag::new()));
        Rejection { future: Guarded::new(counter, FailingService(PhantomData)).call(error) }
    }
}

pin_project! {
    /// The future of [`Command::reject`]. It always fails, and `T` is the response type of the call that it replaces.
    #[must_use = "futures do nothing unless polled"]
    pub struct Rejection<T> {
        #[pin]
        future: ResponseFuture<Forward<FailingService<T>, Error, Ready<Result<T, Error>>, Error, Plain>>,
    }
}

impl<T: 'static> Future for Rejection<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx)
    }
}

impl<T> fmt::Debug for Rejection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejection").finish_non_exhaustive()
    }
}

/// A layer that only counts the call.
struct CountOnly(Command);

impl<T: 'static> Policy<FailingService<T>, Error> for CountOnly {
    type Protocol = Plain;
    type Response = T;
    type Error = Error;
    type Step = Inner<FailingService<T>, Error, Plain>;

    fn command(&self) -> &Command {
        &self.0
    }

    fn start(&self, inner: &mut FailingService<T>, error: Error, _: &Call) -> Self::Step {
        Forward::start(inner, error)
    }
}

/// A service that takes an error as its request, and fails with that error.
struct FailingService<T>(PhantomData<fn() -> T>);

impl<T> Clone for FailingService<T> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<T> Service<Error> for FailingService<T> {
    type Response = T;
    type Error = Error;
    type Future = Ready<Result<T, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, error: Error) -> Self::Future {
        ready(Err(error))
    }
}
