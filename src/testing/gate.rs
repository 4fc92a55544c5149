use std::pin::pin;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::layers::thread_pool::pool::Executor;

/// Holds calls until the test lets them go. Clones are the same gate. See [`Reply::behind`](super::Reply::behind).
#[derive(Clone, Debug)]
pub struct Gate(Arc<Semaphore>);

impl Gate {
    /// Creates a closed gate.
    #[must_use]
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    /// Lets all waiting and future calls through.
    pub fn open(&self) {
        self.0.close();
    }

    /// Lets `count` more calls through in order of arrival, whether they are waiting now or arrive later.
    pub fn let_through(&self, count: usize) {
        self.0.add_permits(count);
    }

    /// Waits until the gate lets this call through.
    pub async fn pass(&self) {
        if let Ok(permit) = self.0.acquire().await {
            permit.forget();
        }
    }

    /// Blocks the thread until it is let through, as blocking code on a pool would.
    pub fn pass_blocking(&self) {
        Executor::new().block_on(pin!(tokio::task::coop::unconstrained(self.pass())));
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}
