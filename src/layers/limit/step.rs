use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::call::{Answer, Call, Permit, Step};
use crate::error::ErrorKind;

pin_project! {
    /// The step of a call that a limit has let in or turned away.
    #[project = Projected]
    pub enum PermitStep<F> {
        // The permit comes after `inner`, so that the work is gone before another call takes its place.
        Running { #[pin] inner: F, permit: Option<Permit> },
        Full,
    }
}

impl<F: Step> Step for PermitStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        match self.project() {
            Projected::Running { inner, .. } => inner.poll(cx, call),
            Projected::Full => Poll::Ready(call.turn_away::<F::Protocol, _>(ErrorKind::SemaphoreFull, 0)),
        }
    }
}
