//! The timeline's clock, which is tokio's paused one even for work that really blocks a thread.
//!
//! Such a thread runs the layers on the real clock, but only while the timeline stands still for it, and its
//! work ends when the timeline says so. A slow machine can stretch a scenario but cannot reorder it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

#[derive(Clone)]
pub struct Clock {
    runtime: Handle,
    start: Instant,
    /// On a caller's own thread: where to ask the timeline to let time pass.
    timeline: Option<mpsc::Sender<(Duration, mpsc::Sender<()>)>>,
}

impl Clock {
    pub fn start() -> Self {
        Self { runtime: Handle::current(), start: Instant::now(), timeline: None }
    }

    pub fn now_ms(&self) -> u64 {
        let _paused = self.runtime.enter();
        self.start.elapsed().as_millis() as u64
    }

    pub async fn until(&self, at_ms: u64) {
        tokio::time::sleep_until(self.start + Duration::from_millis(at_ms)).await;
    }

    /// Takes this long: by awaiting in a task, and by blocking on a caller's own thread.
    pub async fn spend(&self, ms: u64) {
        let length = Duration::from_millis(ms);
        match &self.timeline {
            _ if length.is_zero() => {}
            None => sleep(length).await,
            Some(timeline) => {
                let (resume, resumed) = mpsc::channel();
                // Either fails only once the timeline is over.
                let _ = timeline.send((length, resume)).map(|()| resumed.recv());
            }
        }
    }

    /// Runs blocking code on a thread of its own, in step with the timeline.
    pub async fn on_own_thread<T: Send + 'static>(self, run: impl FnOnce(Self) -> T + Send + 'static) -> T {
        let (timeline, requests) = mpsc::channel();
        let thread = thread::spawn(move || run(Self { timeline: Some(timeline), ..self }));
        loop {
            // This blocks the timeline's own thread, which is what keeps its clock still.
            let (length, resume) = match requests.recv_timeout(Duration::from_mins(1)) {
                Ok(request) => request,
                Err(RecvTimeoutError::Disconnected) => return thread.join().unwrap(),
                Err(RecvTimeoutError::Timeout) => panic!("a blocked caller waits for something other than its work"),
            };
            sleep(length).await;
            resume.send(()).unwrap();
        }
    }
}

/// Keeps the timeline from running faster than the real clock.
pub async fn hold_to_real_time() {
    const STRIDE: Duration = Duration::from_millis(10);
    loop {
        thread::sleep(STRIDE);
        sleep(STRIDE).await;
    }
}
