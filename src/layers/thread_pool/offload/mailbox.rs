//! The channel between a job and its caller. The job sends its result, and the caller can interrupt the job.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::task::AtomicWaker;

use crate::layers::thread_pool::pool::Slot;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::{AtomicBool, Ordering};

/// How a job ended.
pub(super) enum JobResult<A> {
    Answered(A),
    /// The service, or one of the user's hooks or destructors, panicked.
    Panicked(Box<dyn Any + Send>),
    /// The pool dropped the job, because it could not start a thread for it.
    Dropped,
}

pub(super) enum Delivery<A> {
    Awaited(Option<Waker>),
    Arrived(JobResult<A>),
    Closed,
}

pub(super) struct Mailbox<A> {
    delivery: Mutex<Delivery<A>>,
    interrupted: AtomicBool,
    job: AtomicWaker,
}

/// The part of a mailbox that does not depend on the answer's type.
pub(super) trait Interrupt: Send + Sync {
    fn is_interrupted(&self) -> bool;
}

impl<A: Send> Interrupt for Mailbox<A> {
    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Acquire)
    }
}

impl<A> Mailbox<A> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            delivery: Mutex::new(Delivery::Awaited(None)),
            interrupted: AtomicBool::new(false),
            job: AtomicWaker::new(),
        })
    }

    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<JobResult<A>> {
        let awaited = Delivery::Awaited(Some(cx.waker().clone()));
        let delivery = mem::replace(&mut *self.delivery.lock(), awaited);
        match delivery {
            Delivery::Arrived(result) => Poll::Ready(result),
            _ => Poll::Pending,
        }
    }

    pub(super) fn close(&self) -> Delivery<A> {
        mem::replace(&mut *self.delivery.lock(), Delivery::Closed)
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(*self.delivery.lock(), Delivery::Closed)
    }

    pub(super) fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Release);
        self.job.wake();
    }

    /// Check for an interrupt after calling this. One that came before it does not wake the job.
    pub(super) fn wake_on_interrupt(&self, job: &Waker) {
        self.job.register(job);
    }
}

/// The job's end of the mailbox. If it is dropped unused, it sends [`JobResult::Dropped`].
pub(super) struct Reply<A> {
    pub(super) mailbox: Arc<Mailbox<A>>,
    is_sent: bool,
}

impl<A> Reply<A> {
    pub(super) fn new(mailbox: Arc<Mailbox<A>>) -> Self {
        Self { mailbox, is_sent: false }
    }

    pub(super) fn send(&mut self, result: JobResult<A>, slot: Option<Slot>) {
        self.is_sent = true;
        let mut delivery = self.mailbox.delivery.lock();
        let Delivery::Awaited(caller) = &mut *delivery else {
            drop(delivery);
            // The answer's destructor can block, so the slot is held until it has run.
            drop(result);
            return;
        };
        let caller = caller.take();
        // The slot is released first, because the caller may call again as soon as it has its answer.
        drop(slot);
        *delivery = Delivery::Arrived(result);
        drop(delivery);
        caller.into_iter().for_each(Waker::wake);
    }
}

impl<A> Drop for Reply<A> {
    fn drop(&mut self) {
        if !self.is_sent {
            self.send(JobResult::Dropped, None);
        }
    }
}
