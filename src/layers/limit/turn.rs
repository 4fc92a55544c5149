//! Sends a costly call to the back of the runtime's queue, and sheds the call if it waits there too long.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use tokio::runtime::Handle;

use super::priority::Priority;
use crate::call::Call;
use crate::command::{State, Wait};
use crate::context::deadline;
use crate::runtime::clock::{self, Tick};
use crate::settings::{Setting, Value};

/// If the command has no timeout, a call may wait behind at least this many others.
const MIN_QUEUE: u64 = 20;

/// Distinguishes the wake-up of `yield_now` from other wake-ups, which would end the wait before the tasks ahead have
/// run.
#[derive(Default)]
struct YieldWaker {
    has_fired: AtomicBool,
    task: AtomicWaker,
}

impl Wake for YieldWaker {
    fn wake(self: Arc<Self>) {
        self.has_fired.store(true, Ordering::Release);
        self.task.wake();
    }
}

pub(super) struct Turn {
    /// `None` until the first poll.
    signal: Option<Arc<YieldWaker>>,
    in_socket: u64,
}

impl Turn {
    pub(super) fn new(call: &Call) -> Self {
        call.enqueue();
        Self { signal: None, in_socket: call.command().permits.backlog.socket_time(call.started()) }
    }

    /// Resolves to the time at which the wait ended, or to `None` if the call is shed.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, priority: Priority, call: &Call) -> Poll<Option<Tick>> {
        let Some(signal) = &self.signal else {
            let signal = self.signal.insert(Arc::default());
            signal.task.register(cx.waker());
            // Unlike a task that wakes itself, this lets the runtime read its sockets first.
            let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&Waker::from(signal.clone())));
            return Poll::Pending;
        };
        signal.task.register(cx.waker());
        if !signal.has_fired.load(Ordering::Acquire) {
            return Poll::Pending;
        }
        let wait = Wait { started: call.started(), in_socket: self.in_socket, until: Tick::now() };
        Poll::Ready(is_worth_running(call.command(), wait, priority).then(|| {
            call.dequeue();
            wait.until
        }))
    }
}

fn is_worth_running(command: &State, wait: Wait, priority: Priority) -> bool {
    command.count_poll_wait(wait.until, wait.length());
    let timeout = timeout(command);
    let own = deadline::current().map_or(timeout, |deadline| deadline.at.since(wait.started).min(timeout));
    let workers = Handle::try_current().map_or(1, |runtime| runtime.metrics().num_workers() as u64);
    let judged = command.permits.backlog.judge(wait, timeout, own, workers);
    judged.is_some_and(|(waits, allowed)| waits <= priority.share(allowed, &command.tuning))
}

/// Returns the command's timeout setting. A timeout layer inside the limit has not been called yet, so its deadline is
/// not known.
fn timeout(command: &State) -> u64 {
    let tuning = &command.tuning;
    let length = match tuning.in_force(Setting::TimeoutDuration).value {
        Value::Duration(length) => clock::nanos(length),
        _ => clock::MAX_NANOS,
    };
    let has_timeout = tuning.has_layer(Setting::TimeoutEnabled.section()) && command.is(Setting::TimeoutEnabled);
    if has_timeout { length } else { length.max(command.permits.backlog.cost() * MIN_QUEUE) }
}
