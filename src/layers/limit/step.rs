use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Place;
use crate::call::{Answer, Call, Permit, Step};
use crate::error::ErrorKind;

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Waiting<F> {
    place: Place,
    /// It has not touched the service yet.
    inner: Option<F>,
}

impl<F> Waiting<F> {
    pub(crate) fn new(place: Place, inner: F) -> Self {
        Self { place, inner: Some(inner) }
    }
}

pin_project! {
    #[project = Projected]
    pub enum PermitStep<F> {
        // The permit comes after `inner`, so that the work is gone before another call takes its place.
        Running { #[pin] inner: F, permit: Option<Permit> },
        Waiting { waiting: Box<Waiting<F>> },
        Full,
    }
}

impl<F> PermitStep<F> {
    /// Ends the wait, as `Running` or as `Full`.
    #[cold]
    #[inline(never)]
    fn poll_wait(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<()> {
        if let Projected::Waiting { waiting } = self.as_mut().project() {
            let admitted = ready!(waiting.place.poll(cx, call)).zip(waiting.inner.take());
            self.set(admitted.map_or(Self::Full, |(permit, inner)| Self::Running { inner, permit: Some(permit) }));
        }
        Poll::Ready(())
    }
}

impl<F: Step> Step for PermitStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        if matches!(*self, Self::Waiting { .. }) {
            ready!(self.as_mut().poll_wait(cx, call));
        }
        let Projected::Running { inner, .. } = self.project() else {
            let error = call.command().rules.error(ErrorKind::SemaphoreFull);
            return Poll::Ready(call.reject::<F::Protocol, _>(error));
        };
        inner.poll(cx, call)
    }
}
