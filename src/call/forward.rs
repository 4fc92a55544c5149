//! The step that calls the inner service, once that very instance is ready.

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::{Answer, Call, Policy, Step};
use crate::Command;
use crate::protocol::Protocol;

/// The [`Forward`] for a service.
pub(crate) type Inner<S, Request, P> =
    Forward<S, Request, <S as Service<Request>>::Future, <S as Service<Request>>::Error, P>;

/// A call that the service was not ready for. It is boxed so that usual calls carry neither.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub enum Unready<S, Request, E> {
    Waiting(S, Request),
    Failed(E),
    Taken,
}

pin_project! {
    #[project = Projected]
    pub enum Forward<S, Request, F, E, P> {
        Called { #[pin] future: F, protocol: PhantomData<fn() -> P> },
        Unready { unready: Box<Unready<S, Request, E>> },
    }
}

impl<S: Service<Request>, Request, P> Inner<S, Request, P> {
    #[inline]
    pub(crate) fn start(inner: &mut S, request: Request) -> Self
    where
        S: Clone,
    {
        // If it is pending, the first poll asks again with a real waker.
        match inner.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => Self::Called { future: inner.call(request), protocol: PhantomData },
            unready => Self::set_aside(inner, request, unready),
        }
    }

    /// For a call that starts after its layer's `call` has returned, on an instance of its own.
    pub(crate) fn later(inner: S, request: Request) -> Self {
        Self::Unready { unready: Box::new(Unready::Waiting(inner, request)) }
    }

    #[cold]
    fn set_aside(inner: &mut S, request: Request, readiness: Poll<Result<(), S::Error>>) -> Self
    where
        S: Clone,
    {
        let fresh = inner.clone();
        let polled = mem::replace(inner, fresh);
        match readiness {
            Poll::Ready(Err(error)) => Self::Unready { unready: Box::new(Unready::Failed(error)) },
            _ => Self::later(polled, request),
        }
    }

    #[cold]
    fn poll_unready(
        unready: &mut Unready<S, Request, S::Error>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Future, S::Error>> {
        if let Unready::Waiting(inner, _) = unready {
            ready!(inner.poll_ready(cx))?;
        }
        Poll::Ready(match mem::replace(unready, Unready::Taken) {
            Unready::Waiting(mut inner, request) => Ok(inner.call(request)),
            Unready::Failed(error) => Err(error),
            Unready::Taken => unreachable!("a step is not polled after it is ready"),
        })
    }
}

impl<S, Request, F, E, P> Step for Forward<S, Request, F, E, P>
where
    S: Service<Request, Future = F, Error = E>,
    F: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Protocol = P;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Answer<Self>> {
        let result = loop {
            match self.as_mut().project() {
                Projected::Called { future, .. } => break ready!(future.poll(cx)),
                Projected::Unready { unready } => match ready!(Self::poll_unready(unready, cx)) {
                    Ok(future) => self.set(Self::Called { future, protocol: PhantomData }),
                    Err(error) => break Err(error),
                },
            }
        };
        let answer = P::adopt(&call.command().rules, result);
        call.observe::<P>(P::judge(&call.command().rules, &answer));
        Poll::Ready(answer)
    }
}

/// A command by itself is the layer that does nothing but count.
impl<S: Service<Request> + Clone, Request, P: Protocol<S, Request>> Policy<S, Request> for Command<P> {
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Inner<S, Request, P>;

    fn command(&self) -> &Self {
        self
    }

    fn start(&self, inner: &mut S, request: Request, _: &mut Call<'_>) -> Self::Step {
        Forward::start(inner, request)
    }
}
