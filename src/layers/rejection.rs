//! Lets a layer of the user's own turn a call away, and have that counted.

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
    /// An error of this command, for a layer of your own to return. It is counted as its kind, by any layer of the
    /// command that is further out. Where there may be none, return it through [`reject`](Self::reject).
    #[must_use]
    pub fn error(&self, kind: ErrorKind) -> Error {
        self.state.rules.error(kind)
    }

    /// A future that ends a call with this error, and counts it once wherever your layer stands.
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
        let counter = Counter(Command::new(self.state.clone()).for_layer(LayerTag::new()));
        Rejection { future: Guarded::new(counter, Failing(PhantomData)).call(error) }
    }
}

pin_project! {
    /// The future of [`Command::reject`], in place of one that would have given a `T`.
    #[must_use = "futures do nothing unless polled"]
    pub struct Rejection<T> {
        #[pin]
        future: ResponseFuture<Forward<Failing<T>, Error, Ready<Result<T, Error>>, Error, Plain>>,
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

/// A layer that does nothing but count.
struct Counter(Command);

impl<T: 'static> Policy<Failing<T>, Error> for Counter {
    type Protocol = Plain;
    type Response = T;
    type Error = Error;
    type Step = Inner<Failing<T>, Error, Plain>;

    fn command(&self) -> &Command {
        &self.0
    }

    fn start(&self, inner: &mut Failing<T>, error: Error, _: &Call) -> Self::Step {
        Forward::start(inner, error)
    }
}

/// A service that fails with its request.
struct Failing<T>(PhantomData<fn() -> T>);

impl<T> Clone for Failing<T> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<T> Service<Error> for Failing<T> {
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
