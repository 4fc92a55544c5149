use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::record::{Record, Visit};
use super::{Answer, Call, Step};
use crate::protocol::Judge;
use crate::runtime::clock::Tick;

pin_project! {
    /// The future of every [`Guarded`](super::Guarded) service. Dropping it cancels the call.
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        step: Option<F>,
        started: Tick,
        // Only the head of a chain has one.
        record: Option<Record>,
    }

    impl<F> PinnedDrop for ResponseFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(record) = this.record.as_mut().filter(|record| record.owns) {
                record.abandon(*this.started, &mut || this.step.set(None));
            }
        }
    }
}

impl<F> ResponseFuture<F> {
    #[inline]
    pub(super) fn new(started: Tick, record: Option<Record>, step: F) -> Self {
        Self { step: Some(step), started, record }
    }
}

impl<F: Step> Future for ResponseFuture<F> {
    type Output = Answer<F>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let step = this.step.as_mut().as_pin_mut().expect("a response future was polled after it had finished");
        let visit = this.record.as_mut().map(|record| Visit::resume(record, *this.started));
        let is_owner = visit.as_ref().is_some_and(Visit::is_owner);
        // Nothing can panic before this is unwrapped, and knowing so keeps the answer in registers.
        let poll = ManuallyDrop::new(step.poll(cx, &mut Call::new(None, *this.started, is_owner)));
        let (Some(visit), Some(record)) = (visit, this.record) else {
            // The layer outside drops this future as soon as it is done with it.
            return ManuallyDrop::into_inner(poll);
        };
        let Poll::Ready(mut answer) = ManuallyDrop::into_inner(poll) else {
            visit.pause(record);
            return Poll::Pending;
        };
        this.step.set(None);
        visit.finish(if is_owner { F::Protocol::tail(&mut answer) } else { None });
        Poll::Ready(answer)
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use tower::{Service, service_fn};

    use crate::call::{Forward, Guarded};
    use crate::command::registry::Registry;

    #[test]
    fn a_layer_joins_the_chain_of_its_own_command_only() {
        let registry = Registry::new();
        let service = service_fn(|()| std::future::ready(std::io::Result::Ok(())));
        for (outer, joins) in [("users", true), ("orders", false)] {
            let inner = Guarded::new(registry.command("users"), service);
            let call = Guarded::new(registry.command(outer), inner).call(());
            let Some(Forward::Called { future, joined, .. }) = &call.step else { panic!("the service is ready") };
            assert_eq!((call.record.is_some(), *joined, future.record.is_none()), (true, joins, joins));
        }
    }
}
