//! Work that is a call of its own, in a task of its own, but that callers wait for.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;

use super::frame;

/// What such work shares with its callers: the pools and shared calls that they hold, which it must not wait
/// for, and whether a fallback had a part in its answer, which their caches must not keep.
#[derive(Default)]
pub(crate) struct Errand {
    held: Vec<usize>,
    degraded: bool,
}

impl Errand {
    /// An errand for the code that is running now.
    pub(crate) fn for_caller() -> Self {
        Self { held: frame::side(|side| side.held.clone()), degraded: false }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.held.extend(&other.held);
    }

    /// The work's output, and whether each caller that takes it must `mark_degraded`.
    pub(crate) async fn run<F: Future>(mut self, work: F) -> (F::Output, bool) {
        struct SwapBack<'a>(&'a mut Errand);
        impl Drop for SwapBack<'_> {
            fn drop(&mut self) {
                self.0.swap();
            }
        }
        let mut work = pin!(work);
        let polled = poll_fn(|cx| {
            self.swap();
            let _swap_back = SwapBack(&mut self);
            work.as_mut().poll(cx)
        });
        let output = polled.await;
        (output, self.degraded)
    }

    fn swap(&mut self) {
        frame::side(|side| {
            mem::swap(&mut side.held, &mut self.held);
            mem::swap(&mut side.degraded, &mut self.degraded);
        });
    }
}
