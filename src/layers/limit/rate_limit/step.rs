use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use sync_wrapper::SyncWrapper;

use super::admit::{Admission, Receipt};
use crate::call::{Answer, Call, Step};
use crate::error::ErrorKind;

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Waiting<F> {
    admission: SyncWrapper<BoxFuture<'static, Admission>>,
    /// The step that will call the service. It has not been polled yet.
    inner: Option<F>,
}

pin_project! {
    #[project = Projected]
    pub enum RateLimitStep<F> {
        Running { #[pin] inner: F, receipt: Option<Receipt> },
        Waiting { waiting: Box<Waiting<F>> },
        Refused { retry_after: u64 },
    }
}

impl<F> RateLimitStep<F> {
    pub(super) fn wait(admission: BoxFuture<'static, Admission>, inner: F, call: &Call) -> Self {
        call.enqueue();
        Self::Waiting { waiting: Box::new(Waiting { admission: SyncWrapper::new(admission), inner: Some(inner) }) }
    }
}

impl<F: Step> Step for RateLimitStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        loop {
            match self.as_mut().project() {
                Projected::Running { inner, receipt } => {
                    let answer = ready!(inner.poll(cx, call));
                    if let Some(receipt) = receipt.take_if(|_| call.was_rejected()) {
                        receipt.refund(call.command());
                    }
                    return Poll::Ready(answer);
                }
                Projected::Waiting { waiting } => {
                    let next = match ready!(waiting.admission.get_mut().as_mut().poll(cx)) {
                        Ok(receipt) => {
                            Self::Running { inner: waiting.inner.take().expect("a wait ends once"), receipt }
                        }
                        Err(retry_after) => Self::Refused { retry_after },
                    };
                    call.dequeue();
                    self.set(next);
                }
                Projected::Refused { retry_after } => {
                    let error = call.command().rules.error(ErrorKind::RateLimited).with_retry_after(*retry_after);
                    return Poll::Ready(call.reject::<F::Protocol, _>(error));
                }
            }
        }
    }
}
