use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::ErrorKind;
use crate::call::{Admitted, Answer, Call, Step};
use crate::command::Handle;
use crate::protocol::{Guard, Judge};

struct Permit(Handle);

impl Permit {
    #[inline]
    fn try_take(command: &Handle, limit: u64) -> Option<Self> {
        command.permits.try_take(limit).then(|| Self(command.clone()))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        self.0.permits.give_back();
    }
}

impl Guard for Permit {}

pin_project! {
    pub struct SemaphoreStep<F> {
        #[pin]
        inner: F,
        // After `inner`, so that the work is gone before another call takes its place. It is `None` if a
        // semaphore further out already holds one for this call.
        permit: Option<Permit>,
        spare: bool,
    }
}

impl<F> SemaphoreStep<F> {
    #[inline]
    pub(super) fn start(limit: u64, call: &mut Call<'_>, start: impl FnOnce() -> F) -> Admitted<Self> {
        const FULL: ErrorKind = ErrorKind::SemaphoreFull;
        let permit = if call.borrow_permit() {
            if call.command().permits.taken() > limit {
                call.return_permit();
                return Admitted::No { kind: FULL, retry_after: 0 };
            }
            None
        } else {
            let Some(permit) = Permit::try_take(call.command(), limit) else {
                return Admitted::No { kind: FULL, retry_after: 0 };
            };
            Some(permit)
        };
        let mut spare = true;
        let inner = call.lend_permit(&mut spare, |_| start());
        Admitted::Yes { step: Self { inner, permit, spare } }
    }
}

impl<F: Step> Step for SemaphoreStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &mut Call<'_>) -> Poll<Answer<F>> {
        let this = self.project();
        if this.permit.is_none() && call.is_owner() {
            // This future has been moved out of the call whose permit it had borrowed.
            *this.permit = Permit::try_take(call.command(), u64::MAX);
        }
        let mut answer = ready!(call.lend_permit(this.spare, |call| this.inner.poll(cx, call)));
        if this.permit.is_none() {
            call.return_permit();
        } else if let Some(tail) = F::Protocol::tail(&mut answer)
            && let Some(permit) = this.permit.take()
        {
            tail.hold(permit);
        }
        Poll::Ready(answer)
    }
}
