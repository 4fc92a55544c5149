use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep_until};

use super::InjectedFault;
use crate::call::{Answer, Call, Step};
use crate::error::ErrorKind;
use crate::runtime::clock::Tick;

pin_project! {
    pub struct FaultStep<F> {
        delay: Option<Pin<Box<Sleep>>>,
        // `None` for a call that is to fail.
        #[pin]
        inner: Option<F>,
    }
}

impl<F> FaultStep<F> {
    pub(super) fn new(delayed_until: Option<Tick>, inner: Option<F>) -> Self {
        Self { delay: delayed_until.map(|until| Box::pin(sleep_until(until.to_instant()))), inner }
    }
}

impl<F: Step> Step for FaultStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        let this = self.project();
        if let Some(delay) = this.delay {
            ready!(delay.as_mut().poll(cx));
            *this.delay = None;
        }
        if let Some(inner) = this.inner.as_pin_mut() {
            return inner.poll(cx, call);
        }
        let error = call.command().rules.error(ErrorKind::Failure).with_source(InjectedFault);
        Poll::Ready(call.reject::<F::Protocol, _>(error))
    }
}
