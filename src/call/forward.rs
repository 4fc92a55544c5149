//! The step that calls the inner service. It calls only an instance that has said that it is ready.

use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::{Answer, Call, Step};
use crate::protocol::{HeldBack, Protocol};
use crate::runtime::clock::Tick;

/// The [`Forward`] for a service.
pub(crate) type Inner<S, Request, P> =
    Forward<S, Request, <S as Service<Request>>::Future, <S as Service<Request>>::Error, P>;

/// A call that the service was not ready for. It is boxed, so that the usual future holds no service and no request.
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

    /// Makes a call that starts at the first poll, on its own instance of the service.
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
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>> {
        let poll = self.poll_unreported(cx, call);
        if let Poll::Ready(answer) = &poll {
            call.observe::<P, _>(answer, Tick::now);
        }
        poll
    }
}

/// Polls a [`Forward`] without reporting its answer. The timeout reads the clock after each poll anyway, so it reports
/// the answer itself and saves a reading.
pub trait Unreported: Step {
    fn poll_unreported(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>>;
}

impl<S, Request, F, E, P> Unreported for Forward<S, Request, F, E, P>
where
    S: Service<Request, Error = E>,
    F: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
{
    #[inline]
    fn poll_unreported(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>> {
        let Projected::Called { future, .. } = self.as_mut().project() else { return self.poll_other(cx, call) };
        let mut answer = P::adopt(&call.command().rules, ready!(future.poll(cx)));
        let Some(held) = P::hold_back(&mut answer, || call.extent()) else { return Poll::Ready(answer) };
        self.set(Self::Reading { held });
        self.poll_other(cx, call)
    }
}

impl<S, Request, F, E, P> Forward<S, Request, F, E, P>
where
    S: Service<Request, Error = E>,
    F: Future<Output = Result<S::Response, E>>,
    P: Protocol<S, Request>,
{
    /// Waits for the service to be ready and calls it, or reads the rest of an answer that is held back.
    #[inline(never)]
    fn poll_other(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<Self>> {
        let rules = &call.command().rules;
        let unready = match self.as_mut().project() {
            Projected::Reading { held } => return P::poll_whole(rules, held, cx),
            Projected::Unready { unready } => &mut **unready,
            Projected::Called { .. } => unreachable!("`poll_unreported` polls a call that has been made"),
        };
        if let Unready::Waiting(inner, ..) = unready
            && let Err(error) = ready!(inner.poll_ready(cx))
        {
            *unready = Unready::Failed(error);
        }
        let future = match mem::replace(unready, Unready::Taken) {
            Unready::Waiting(mut inner, request, call) => call(&mut inner, request),
            Unready::Failed(error) => return Poll::Ready(P::adopt(rules, Err(error))),
            Unready::Taken => unreachable!("a step is not polled after it is ready"),
        };
        self.set(Self::Called { future, protocol: PhantomData });
        self.poll_unreported(cx, call)
    }
}
