use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Place;
use super::permit::Permit;
use crate::call::{Answer, Call, Step};
use crate::error::ErrorKind;
use crate::protocol::Judge;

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
        Running { #[pin] inner: F, permit: Option<Permit>, spare: bool },
        Waiting { waiting: Box<Waiting<F>> },
        Full,
    }
}

impl<F> PermitStep<F> {
    #[inline(always)]
    pub(crate) fn run(permit: Option<Permit>, call: &mut Call<'_>, start: impl FnOnce() -> F) -> Self {
        let mut spare = true;
        let inner = call.lend_permit(
            &mut spare,
            #[inline(always)]
            |_| start(),
        );
        Self::Running { inner, permit, spare }
    }

    /// Ends the wait, as `Running` or as `Full`.
    #[cold]
    #[inline(never)]
    fn poll_wait(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Projected::Waiting { waiting } = self.as_mut().project() {
            let admitted = ready!(waiting.place.poll(cx)).zip(waiting.inner.take());
            self.set(admitted.map_or(Self::Full, |(permit, inner)| Self::Running {
                inner,
                permit: Some(permit),
                spare: true,
            }));
        }
        Poll::Ready(())
    }
}

impl<F: Step> Step for PermitStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Answer<F>> {
        if matches!(*self, Self::Waiting { .. }) {
            ready!(self.as_mut().poll_wait(cx));
        }
        let Projected::Running { inner, permit, spare } = self.project() else {
            let error = call.command().rules.error(ErrorKind::SemaphoreFull);
            return Poll::Ready(call.reject::<F::Protocol, _>(error));
        };
        if permit.is_none() && call.is_owner() {
            // This future has been moved out of the call whose permit it had borrowed.
            *permit = Some(Permit::force(call.command()));
        }
        let mut answer = ready!(call.lend_permit(
            spare,
            #[inline(always)]
            |call| inner.poll(cx, call)
        ));
        if permit.is_none() {
            call.return_permit();
        } else if let Some(tail) = F::Protocol::tail(&mut answer)
            && let Some(permit) = permit.take()
        {
            tail.hold(permit);
        }
        Poll::Ready(answer)
    }
}
