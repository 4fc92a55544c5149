//! The pool's side of a call.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::task::AtomicWaker;

use super::carry::Carried;
use crate::call::Landed;
use crate::pool::Slot;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, Ordering};

tokio::task_local! {
    static INTERRUPT: Arc<Interrupt>;
}

/// Whether the pool job that this code runs in has been given up, so that blocking code can stop early.
///
/// It is false outside a pool, and with [`interrupt(false)`](super::ThreadPoolLayer::interrupt).
#[must_use]
pub fn is_cancelled() -> bool {
    INTERRUPT.try_with(|interrupt| interrupt.is_raised()).unwrap_or(false)
}

#[derive(Default)]
pub(super) struct Interrupt {
    raised: AtomicBool,
    job: AtomicWaker,
}

impl Interrupt {
    pub(super) fn raise(&self) {
        self.raised.store(true, Ordering::Release);
        self.job.wake();
    }

    fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Acquire)
    }
}

/// How a job ended, as its caller hears it.
pub(super) enum Ending<A> {
    Landed(Landed<A>),
    /// One of the user's hooks panicked.
    Panicked(Box<dyn std::any::Any + Send>),
    /// The pool dropped the job, because it had no thread and could not start one.
    Dropped,
}

enum Post<A> {
    Awaited(Option<Waker>),
    Arrived(Ending<A>),
    Closed,
}

/// Where a job leaves its ending for the caller.
pub(super) struct Mailbox<A>(Mutex<Post<A>>);

impl<A> Mailbox<A> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Post::Awaited(None))))
    }

    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Ending<A>> {
        let awaited = Post::Awaited(Some(cx.waker().clone()));
        let post = std::mem::replace(&mut *self.0.lock(), awaited);
        match post {
            Post::Arrived(ending) => Poll::Ready(ending),
            _ => Poll::Pending,
        }
    }

    pub(super) fn close(&self) {
        let post = std::mem::replace(&mut *self.0.lock(), Post::Closed);
        drop(post);
    }
}

/// The job's end of the mailbox. The caller hears something however the job ends.
pub(super) struct Reply<A>(Option<Arc<Mailbox<A>>>);

impl<A> Reply<A> {
    pub(super) fn new(mailbox: Arc<Mailbox<A>>) -> Self {
        Self(Some(mailbox))
    }

    fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|mailbox| matches!(*mailbox.0.lock(), Post::Awaited(_)))
    }

    fn send(&mut self, ending: Ending<A>) {
        let Some(mailbox) = self.0.take() else { return };
        let post = std::mem::replace(&mut *mailbox.0.lock(), Post::Arrived(ending));
        if let Post::Awaited(Some(caller)) = post {
            caller.wake();
        }
    }
}

impl<A> Drop for Reply<A> {
    fn drop(&mut self) {
        self.send(Ending::Dropped);
    }
}

/// Polls the call until it lands or is interrupted.
pub(super) async fn run<A>(
    call: impl Future<Output = Landed<A>>,
    mut carried: Carried,
    interrupt: Arc<Interrupt>,
    mut reply: Reply<A>,
    slot: Slot,
) {
    if !reply.is_awaited() {
        return;
    }
    let mut call = pin!(Some(call));
    let polled = poll_fn(|cx| {
        interrupt.job.register(cx.waker());
        let poll = AssertUnwindSafe(|| {
            carried.restore(|| match call.as_mut().as_pin_mut() {
                Some(call) if !interrupt.is_raised() => call.poll(cx).map(Ending::Landed),
                _ => {
                    call.set(None);
                    Poll::Ready(Ending::Dropped)
                }
            })
        });
        catch_unwind(poll).unwrap_or_else(|panic| Poll::Ready(Ending::Panicked(panic)))
    });
    let ending = INTERRUPT.scope(interrupt.clone(), polled).await;
    call.set(None);
    // The caller may call again the moment it has its answer.
    drop(slot);
    reply.send(ending);
}
