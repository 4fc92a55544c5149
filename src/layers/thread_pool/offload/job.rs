//! The pool's side of a call.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;

use super::carry::Captured;
use super::mailbox::{Interrupt, JobResult, Mailbox, Reply};
use crate::layers::thread_pool::pool::Slot;

tokio::task_local! {
    static INTERRUPT: Arc<dyn Interrupt>;
}

/// Whether the caller has stopped waiting for the pool job that is running this code. Blocking code can check this to
/// stop early.
///
/// It is always false outside a pool, and with [`interrupt(false)`](super::ThreadPoolLayer::interrupt).
#[must_use]
pub fn is_cancelled() -> bool {
    INTERRUPT.try_with(|interrupt| interrupt.is_interrupted()).unwrap_or(false)
}

/// Runs the call. The user's values are all dropped before the slot is released and the answer is sent.
pub(super) async fn run<A: Send + 'static>(
    call: impl Future<Output = A>,
    captured: Captured,
    mut reply: Reply<A>,
    slot: Slot,
) {
    let polled = AssertUnwindSafe(poll_until_interrupted(call, captured, &reply.mailbox)).catch_unwind();
    let result = INTERRUPT.scope(reply.mailbox.clone(), polled).await;
    reply.send(result.unwrap_or_else(JobResult::Panicked), Some(slot));
}

/// Polls the call until it ends or is interrupted.
async fn poll_until_interrupted<A: Send>(
    call: impl Future<Output = A>,
    mut captured: Captured,
    mailbox: &Mailbox<A>,
) -> JobResult<A> {
    if mailbox.is_closed() {
        return JobResult::Dropped;
    }
    let mut call = pin!(Some(call));
    poll_fn(|cx| {
        captured.restore(|| {
            if let Some(call) = call.as_mut().as_pin_mut().filter(|_| !mailbox.is_interrupted())
                && let Poll::Ready(answer) = call.poll(cx)
            {
                return Poll::Ready(JobResult::Answered(answer));
            }
            mailbox.wake_on_interrupt(cx.waker());
            if !mailbox.is_interrupted() {
                return Poll::Pending;
            }
            call.set(None);
            Poll::Ready(JobResult::Dropped)
        })
    })
    .await
}
