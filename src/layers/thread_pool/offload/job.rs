//! The pool's side of a call.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;

use super::carry::Carried;
use super::mailbox::{Ending, Interrupt, Mailbox, Reply};
use crate::layers::thread_pool::pool::Slot;

tokio::task_local! {
    static INTERRUPT: Arc<dyn Interrupt>;
}

/// Whether the pool job that this code runs in has been given up, so that blocking code can stop early.
///
/// It is false outside a pool, and with [`interrupt(false)`](super::ThreadPoolLayer::interrupt).
#[must_use]
pub fn is_cancelled() -> bool {
    INTERRUPT.try_with(|interrupt| interrupt.is_raised()).unwrap_or(false)
}

/// Runs the call, drops all that is the user's, and only then gives up the slot and answers.
pub(super) async fn run<A: Send + 'static>(
    call: impl Future<Output = A>,
    carried: Carried,
    mut reply: Reply<A>,
    slot: Slot,
) {
    let attended = AssertUnwindSafe(attend(call, carried, &reply.mailbox)).catch_unwind();
    let ending = INTERRUPT.scope(reply.mailbox.clone(), attended).await;
    reply.send(ending.unwrap_or_else(Ending::Panicked), Some(slot));
}

/// Polls the call until it ends or is interrupted.
async fn attend<A: Send>(call: impl Future<Output = A>, mut carried: Carried, mailbox: &Mailbox<A>) -> Ending<A> {
    if mailbox.is_closed() {
        return Ending::Dropped;
    }
    let mut call = pin!(Some(call));
    poll_fn(|cx| {
        carried.restore(|| {
            if let Some(call) = call.as_mut().as_pin_mut().filter(|_| !mailbox.is_raised())
                && let Poll::Ready(answer) = call.poll(cx)
            {
                return Poll::Ready(Ending::Answered(answer));
            }
            mailbox.wake_on_interrupt(cx.waker());
            if !mailbox.is_raised() {
                return Poll::Pending;
            }
            call.set(None);
            Poll::Ready(Ending::Dropped)
        })
    })
    .await
}
