use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Answer, Call, Step};
use crate::error::ErrorKind;

pin_project! {
    /// The step of a layer that decides in `call` whether a call may go on.
    #[project = Projected]
    pub enum Admitted<F> {
        Yes { #[pin] step: F },
        // `retry_after` is in nanoseconds, with zero for unknown.
        No { kind: ErrorKind, retry_after: u64 },
    }
}

impl<F: Step> Step for Admitted<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        match self.project() {
            Projected::Yes { step } => step.poll(cx, call),
            Projected::No { kind, retry_after } => Poll::Ready(call.turn_away::<F::Protocol, _>(*kind, *retry_after)),
        }
    }
}
