//! Polls one future on this thread. It has no thread-local state, so the future may run any other executor.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::runtime::sync::atomic::{AtomicBool, Ordering};
use crate::runtime::sync::thread::{self, Thread};

struct Signal {
    thread: Thread,
    /// A nested executor can use up the thread's park token, so a wake-up is also recorded here.
    woken: AtomicBool,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::Release) {
            self.thread.unpark();
        }
    }
}

pub(crate) struct Executor {
    signal: Arc<Signal>,
    waker: Waker,
}

impl Executor {
    pub(crate) fn new() -> Self {
        let signal = Arc::new(Signal { thread: thread::current(), woken: AtomicBool::new(false) });
        Self { waker: signal.clone().into(), signal }
    }

    pub(crate) fn block_on<F: Future + ?Sized>(&self, mut future: Pin<&mut F>) -> F::Output {
        let mut cx = Context::from_waker(&self.waker);
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut cx) {
                return output;
            }
            while !self.signal.woken.swap(false, Ordering::Acquire) {
                thread::park();
            }
        }
    }
}
