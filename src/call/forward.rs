//! The step that calls the inner service, once that very instance is ready.

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::{Answer, Call, Step};
use crate::protocol::{HeldBack, Protocol};

/// The [`Forward`] for a service.
pub(crate) type Inner<S, Request, P> =
    Forward<S, Request, <S as Service<Request>>::Future, <S as Service<Request>>::Error, P>;

/// A call that the service was not ready for. It is boxed so that usual calls carry neither.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub enum Unready<S, Request, F, E> {
    /// The function is `S::call`. See [`Step`] for why it is kept.
    Waiting(S, Request, fn(&mut S, Request) -> F),
    Failed(E),
    Taken,
}

pin_project! {
    #[project = Projected]
    pub enum Forward<S, Request, F, E, P> {
        Called { #[pin] future: F, protocol: PhantomData<fn() -> P> },
        Unready { unready: Box<Unready<S, Request, F, E>> },
        Reading { held: HeldBack },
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
            unready => Self::Unready { unready: Self::set_aside(inner, request, unready) },
        }
    }

    /// For a call that starts after its layer's `call` has returned, on an instance of its own.
    #[inline]
    pub(crate) fn later(inner: S, request: Request) -> Self {
        Self::Unready { unready: Box::new(Unready::Waiting(inner, request, S::call)) }
    }

    #[cold]
    #[inline(never)]
    #[expect(clippy::unnecessary_box_returns, reason = "the usual path then has no room to make for it")]
    fn set_aside(
        inner: &mut S,
        request: Request,
        readiness: Poll<Result<(), S::Error>>,
    ) -> Box<Unready<S, Request, S::Future, S::Error>>
    where
        S: Clone,
    {
        let fresh = inner.clone();
        let polled = mem::replace(inner, fresh);
        Box::new(match readiness {
            Poll::Ready(Err(error)) => Unready::Failed(error),
            _ => Unready::Waiting(polled, request, S::call),
        })
    }
}

impl<S: Service<Request, Error = E>, Request, F, E, P> Forward<S, Request, F, E, P> {
    /// Makes the call once the service is ready.
    #[cold]
    #[inline(never)]
    fn poll_unready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        let Projected::Unready { unready } = self.as_mut().project() else { return Poll::Ready(Ok(())) };
        if let Unready::Waiting(inner, ..) = &mut **unready {
            ready!(inner.poll_ready(cx))?;
        }
        let future = match mem::replace(&mut **unready, Unready::Taken) {
            Unready::Waiting(mut inner, request, call) => call(&mut inner, request),
            Unready::Failed(error) => return Poll::Ready(Err(error)),
            Unready::Taken => unreachable!("a step is not polled after it is ready"),
        };
        self.set(Self::Called { future, protocol: PhantomData });
        Poll::Ready(Ok(()))
    }
}

impl<S, Request, F, E, P> Step for Forward<S, Request, F, E, P>
where
    S: Service<Request, Error = E>,
    F: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Protocol = P;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>> {
        let rules = &call.command().rules;
        let answer = loop {
            let result = match self.as_mut().project() {
                Projected::Called { future, .. } => ready!(future.poll(cx)),
                Projected::Unready { .. } => match ready!(self.as_mut().poll_unready(cx)) {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
                Projected::Reading { held } => break ready!(P::poll_whole(rules, held, cx)),
            };
            let mut answer = P::adopt(rules, result);
            match P::hold_back(&mut answer, || call.extent()) {
                Some(held) => self.set(Self::Reading { held }),
                None => break answer,
            }
        };
        call.observe::<P, _>(&answer);
        Poll::Ready(answer)
    }
}
