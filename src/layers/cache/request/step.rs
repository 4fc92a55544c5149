use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::call::{Answer, Call, Step};

type Start<F> = Box<dyn FnOnce(&Call) -> F + Send>;

pin_project! {
    #[project = Projected]
    pub enum RequestCacheStep<F> {
        Started { #[pin] step: F },
        // There was no context in `call`. With `context.scope(service.call(request))`, there is one at the first poll.
        Deferred { start: Option<Start<F>> },
    }
}

impl<F: Step> Step for RequestCacheStep<F> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        loop {
            match self.as_mut().project() {
                Projected::Started { step } => return step.poll(cx, call),
                Projected::Deferred { start } => {
                    let step = start.take().expect("a step is not polled after a panic")(call);
                    self.set(Self::Started { step });
                }
            }
        }
    }
}
