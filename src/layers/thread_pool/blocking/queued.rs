use std::fmt;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use super::Blocking;

/// A call that [`Blocking::queue`] started. Dropping it cancels the call, as dropping a future does.
#[must_use = "dropping it cancels the call; `wait` for it or `detach` it"]
pub struct Queued<T> {
    blocking: Blocking,
    task: JoinHandle<T>,
    detached: bool,
}

impl<T> Queued<T> {
    pub(super) fn new<F>(blocking: Blocking, call: Pin<Box<F>>, first: Poll<F::Output>) -> Self
    where
        F: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        let keeps_running = blocking.clone();
        let task = blocking.runtime.spawn(async move {
            let _keeps_running = keeps_running;
            match first {
                Poll::Ready(answer) => answer,
                Poll::Pending => finish(call).await,
            }
        });
        Self { blocking, task, detached: false }
    }

    /// Blocks until the call has an answer.
    ///
    /// # Panics
    ///
    /// If it is called from async code, which must not block, or if the service panicked.
    #[track_caller]
    #[allow(clippy::must_use_candidate, reason = "a `Result` is already `must_use`")]
    pub fn wait(mut self) -> T {
        rethrow(self.blocking.block_on(|| &mut self.task))
    }

    /// Blocks until the call has an answer, but for no longer than `limit`.
    ///
    /// # Errors
    ///
    /// If there is no answer by then, this handle is returned and the call goes on.
    ///
    /// # Panics
    ///
    /// In the same cases as [`wait`](Self::wait).
    #[track_caller]
    pub fn wait_timeout(mut self, limit: Duration) -> Result<T, Self> {
        self.blocking.block_on(|| tokio::time::timeout(limit, &mut self.task)).map(rethrow).map_err(|_| self)
    }

    /// Whether the call has ended, in which case [`wait`](Self::wait) returns at once.
    #[must_use]
    pub fn is_done(&self) -> bool {
        self.task.is_finished()
    }

    /// Lets the call run to its end with nobody waiting.
    pub fn detach(mut self) {
        self.detached = true;
    }
}

impl<T> Drop for Queued<T> {
    fn drop(&mut self) {
        if !self.detached {
            self.task.abort();
        }
    }
}

impl<T> fmt::Debug for Queued<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queued").field("done", &self.is_done()).finish_non_exhaustive()
    }
}

#[derive(Default)]
struct NotifyWaker(Notify);

impl Wake for NotifyWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Runs each poll in `spawn_blocking`. A fallback may block, and on the runtime's own thread that would delay every
/// timeout. Between polls, the call holds no thread.
async fn finish<F: Future<Output: Send> + Send + 'static>(mut call: Pin<Box<F>>) -> F::Output {
    let woken = Arc::<NotifyWaker>::default();
    loop {
        let waker = Waker::from(woken.clone());
        let poll = spawn_blocking(move || (call.as_mut().poll(&mut Context::from_waker(&waker)), call));
        call = match rethrow(poll.await) {
            (Poll::Ready(answer), _) => return answer,
            (Poll::Pending, call) => call,
        };
        woken.0.notified().await;
    }
}

/// The runtime outlives every task that is waited for, so a join error is always a panic.
fn rethrow<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}
