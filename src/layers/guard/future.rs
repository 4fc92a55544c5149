use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::bounds::HasCommand;
use crate::call::{self, Guarded};
use crate::error::{CallError, Error};
use crate::layers::fallback::{Fallback, FallbackError, FallbackLayer, FromCause};

type Output<T, E> = Result<T, CallError<E>>;
type Drive<S, Request, F, T, E> = fn(Pin<&mut State<S, Request, F>>, &mut Context<'_>) -> Poll<Output<T, E>>;

pin_project! {
    #[project = Projected]
    enum State<S, Request, F> {
        Waiting { stack: S, request: Option<Request> },
        Called { #[pin] future: F },
        Ended,
    }
}

pin_project! {
    /// The future of a [`Guard`](super::Guard). It does not borrow the guard. Dropping it cancels the call.
    #[must_use = "futures do nothing unless polled"]
    pub struct Run<S, Request, F, T, E> {
        #[pin]
        state: State<S, Request, F>,
        // A function pointer lets `Future` be implemented with no bounds. rustc erases lifetimes when it checks that an
        // async block is `Send`, and then cannot prove the layers' bounds again, which `join!` would require.
        drive: Drive<S, Request, F, T, E>,
    }
}

impl<S, Request, F, T, E: 'static> Run<S, Request, F, T, E> {
    #[inline]
    pub(super) fn new(stack: S, request: Request) -> Self
    where
        S: Service<Request, Response = T, Error = Error, Future = F>,
    {
        Self { state: State::Waiting { stack, request: Some(request) }, drive: drive::<S, Request, E> }
    }

    /// Adds a fallback to this call only. `respond` is an async function of the error, and works like a
    /// [`FallbackLayer`] around the guard's layers.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_hystrix::{Guard, Registry, StandardLayer};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let guard = Guard::new(StandardLayer::new(&Registry::new().command("users"), 8, Duration::from_secs(1)));
    /// let name = guard.run(async { Err("down") }).fallback(async |_cause| Ok("guest")).await;
    /// assert_eq!(name.unwrap(), "guest");
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Panics if the call has already started.
    pub fn fallback<G, Answer, Outer>(self, respond: G) -> Run<Fallback<S, FromCause<G>>, Request, Outer, T, E>
    where
        S: HasCommand<Request>,
        G: FnOnce(Error) -> Answer + Clone,
        Answer: Future<Output = Result<T, FallbackError>>,
        Fallback<S, FromCause<G>>: Service<Request, Response = T, Error = Error, Future = Outer>,
    {
        let State::Waiting { stack, request: Some(request) } = self.state else {
            panic!("a fallback must be added before the call is polled")
        };
        Run::new(Guarded::new(FallbackLayer::new(stack.command(), respond), stack), request)
    }
}

fn drive<S: Service<Request, Error = Error>, Request, E: 'static>(
    mut state: Pin<&mut State<S, Request, S::Future>>,
    cx: &mut Context<'_>,
) -> Poll<Output<S::Response, E>> {
    let result = ready!(call::separately(|| {
        loop {
            match state.as_mut().project() {
                Projected::Waiting { stack, request } => {
                    ready!(stack.poll_ready(cx))?;
                    let future = stack.call(request.take().expect("the stack is called once"));
                    state.set(State::Called { future });
                }
                Projected::Called { future } => return future.poll(cx),
                Projected::Ended => panic!("a guarded future was polled after it had finished"),
            }
        }
    }));
    // Drop the layers first, because the inner error cannot be moved out while they still share it.
    state.set(State::Ended);
    Poll::Ready(result.map_err(CallError::recover))
}

impl<S, Request, F, T, E> Future for Run<S, Request, F, T, E> {
    type Output = Output<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        (this.drive)(this.state, cx)
    }
}

impl<S, Request, F, T, E> fmt::Debug for Run<S, Request, F, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").finish_non_exhaustive()
    }
}
