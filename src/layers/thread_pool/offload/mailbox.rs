//! What a job and its caller share: the answer going one way, and an interrupt going the other.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::task::AtomicWaker;

use crate::layers::thread_pool::pool::Slot;
use crate::runtime::sync::Mutex;
use crate::runtime::sync::atomic::{AtomicBool, Ordering};

/// How a job ended, as its caller hears it.
pub(super) enum Ending<A> {
    Answered(A),
    /// The service, or one of the user's hooks or destructors, panicked.
    Panicked(Box<dyn Any + Send>),
    /// The pool dropped the job, because it could not start a thread for it.
    Dropped,
}

pub(super) enum Post<A> {
    Awaited(Option<Waker>),
    Arrived(Ending<A>),
    Closed,
}

pub(super) struct Mailbox<A> {
    post: Mutex<Post<A>>,
    interrupted: AtomicBool,
    job: AtomicWaker,
}

/// A mailbox, whatever its type of answer.
pub(super) trait Interrupt: Send + Sync {
    fn is_raised(&self) -> bool;
}

impl<A: Send> Interrupt for Mailbox<A> {
    fn is_raised(&self) -> bool {
        self.interrupted.load(Ordering::Acquire)
    }
}

impl<A> Mailbox<A> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            post: Mutex::new(Post::Awaited(None)),
            interrupted: AtomicBool::new(false),
            job: AtomicWaker::new(),
        })
    }

    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Ending<A>> {
        let awaited = Post::Awaited(Some(cx.waker().clone()));
        let post = mem::replace(&mut *self.post.lock(), awaited);
        match post {
            Post::Arrived(ending) => Poll::Ready(ending),
            _ => Poll::Pending,
        }
    }

    pub(super) fn close(&self) -> Post<A> {
        mem::replace(&mut *self.post.lock(), Post::Closed)
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(*self.post.lock(), Post::Closed)
    }

    pub(super) fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Release);
        self.job.wake();
    }

    /// Check the interrupt after this, or one that comes in between is missed.
    pub(super) fn wake_on_interrupt(&self, job: &Waker) {
        self.job.register(job);
    }
}

/// The job's end of the mailbox. The caller hears something however the job ends.
pub(super) struct Reply<A> {
    pub(super) mailbox: Arc<Mailbox<A>>,
    is_sent: bool,
}

impl<A> Reply<A> {
    pub(super) fn new(mailbox: Arc<Mailbox<A>>) -> Self {
        Self { mailbox, is_sent: false }
    }

    pub(super) fn send(&mut self, ending: Ending<A>, slot: Option<Slot>) {
        self.is_sent = true;
        let mut post = self.mailbox.post.lock();
        let Post::Awaited(caller) = &mut *post else {
            drop(post);
            // An answer can block in its destructor, and so holds the slot until it is gone.
            drop(ending);
            return;
        };
        let caller = caller.take();
        // The caller may call again the moment it has its answer.
        drop(slot);
        *post = Post::Arrived(ending);
        drop(post);
        caller.into_iter().for_each(Waker::wake);
    }
}

impl<A> Drop for Reply<A> {
    fn drop(&mut self) {
        if !self.is_sent {
            self.send(Ending::Dropped, None);
        }
    }
}
