use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sync_wrapper::SyncWrapper;
use tokio::sync::watch;
use tower::{Service, ServiceExt};

use super::{MockError, Reply};
use crate::runtime::sync::Mutex;

const REQUESTS_KEPT: usize = 1024;

type Respond<Request, T, E> = Arc<dyn Fn(&Request) -> Reply<T, E> + Send + Sync>;

/// A service that gives scripted replies and records its requests. Clones share the script and the records.
///
/// The mock enforces tower's contract: `call` panics unless `poll_ready` has just succeeded on the same clone.
pub struct Mock<Request, T, E = MockError> {
    script: Arc<Mutex<Script<Request, T, E>>>,
    gauges: watch::Sender<Gauges>,
    readiness: Readiness,
}

struct Script<Request, T, E> {
    next: VecDeque<Reply<T, E>>,
    default_reply: Respond<Request, T, E>,
    readiness_errors: VecDeque<E>,
    requests: VecDeque<Request>,
}

#[derive(Debug, Default)]
struct Gauges {
    unready: bool,
    calls: usize,
    in_flight: usize,
    peak: usize,
}

enum Readiness {
    NotPolled,
    Pending(SyncWrapper<BoxFuture<'static, ()>>),
    Ready,
}

impl<Request, T> Mock<Request, T> {
    /// Creates a mock that gives this reply to every request.
    #[must_use]
    pub fn new(reply: Reply<T>) -> Self
    where
        T: Clone + Send + Sync + 'static,
    {
        Self::from_fn(move |_| reply.clone())
    }

    /// Creates a mock that computes its reply from the request.
    #[must_use]
    pub fn from_fn(reply: impl Fn(&Request) -> Reply<T> + Send + Sync + 'static) -> Self {
        Self::with_error_type(reply)
    }
}

impl<Request, T, E> Mock<Request, T, E> {
    /// Like [`from_fn`](Self::from_fn), but for any error type, such as `io::Error` or axum's `Infallible`.
    #[must_use]
    pub fn with_error_type(reply: impl Fn(&Request) -> Reply<T, E> + Send + Sync + 'static) -> Self {
        let script = Script {
            next: VecDeque::new(),
            default_reply: Arc::new(reply),
            readiness_errors: VecDeque::new(),
            requests: VecDeque::new(),
        };
        Self { script: Arc::new(Mutex::new(script)), gauges: watch::Sender::default(), readiness: Readiness::NotPolled }
    }

    /// Queues these replies for the next requests, one for each. After them, the mock gives its default reply again.
    /// Returns a clone of the mock.
    #[allow(clippy::return_self_not_must_use, reason = "clones share the script")]
    pub fn script(&self, replies: impl IntoIterator<Item = Reply<T, E>>) -> Self {
        let mut replies = replies.into_iter().collect();
        self.script.lock().next.append(&mut replies);
        self.clone()
    }

    /// Replaces the default reply, which the mock gives when no scripted reply is queued.
    pub fn always(&self, reply: Reply<T, E>)
    where
        Reply<T, E>: Clone + Send + Sync + 'static,
    {
        let _replaced = mem::replace(&mut self.script.lock().default_reply, Arc::new(move |_| reply.clone()));
    }

    /// Sets whether the mock is ready. While it is not, `poll_ready` returns `Pending`.
    pub fn set_ready(&self, ready: bool) {
        self.gauges.send_modify(|gauges| gauges.unready = !ready);
    }

    /// Fails the next `poll_ready` that would have been ready.
    pub fn fail_readiness(&self, error: E) {
        self.script.lock().readiness_errors.push_back(error);
    }

    /// Returns the future of one request, to pass to a [`Guard`](crate::Guard). The mock is called when the future is
    /// first polled.
    pub fn request(&self, request: Request) -> impl Future<Output = Result<T, E>> + use<Request, T, E>
    where
        T: Send + 'static,
        E: Send + 'static,
    {
        self.clone().oneshot(request)
    }

    /// Returns the latest 1,024 requests, oldest first.
    #[must_use]
    pub fn requests(&self) -> Vec<Request>
    where
        Request: Clone,
    {
        self.script.lock().requests.iter().cloned().collect()
    }

    /// Removes and returns the recorded requests. Unlike [`requests`](Self::requests), this does not need `Clone`.
    #[must_use]
    pub fn take_requests(&self) -> Vec<Request> {
        mem::take(&mut self.script.lock().requests).into()
    }

    /// Returns how many times the mock has been called.
    #[must_use]
    pub fn calls(&self) -> usize {
        self.gauges.borrow().calls
    }

    /// Returns how many calls have neither ended nor been dropped.
    #[must_use]
    pub fn in_flight(&self) -> usize {
        self.gauges.borrow().in_flight
    }

    /// Returns the most calls that were ever in flight at once.
    #[must_use]
    pub fn peak(&self) -> usize {
        self.gauges.borrow().peak
    }

    /// Waits until the mock has been called at least `calls` times.
    pub async fn until_called(&self, calls: usize) {
        until(self.gauges.clone(), |gauges| gauges.calls >= calls).await;
    }

    /// Waits until no call is in flight.
    pub async fn until_idle(&self) {
        until(self.gauges.clone(), |gauges| gauges.in_flight == 0).await;
    }
}

async fn until(gauges: watch::Sender<Gauges>, holds: impl FnMut(&Gauges) -> bool) {
    gauges.subscribe().wait_for(holds).await.expect("the sender is held here");
}

struct InFlightGuard(watch::Sender<Gauges>);

impl InFlightGuard {
    fn begin(gauges: &watch::Sender<Gauges>) -> Self {
        gauges.send_modify(|gauges| {
            gauges.calls += 1;
            gauges.in_flight += 1;
            gauges.peak = gauges.peak.max(gauges.in_flight);
        });
        Self(gauges.clone())
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.0.send_modify(|gauges| gauges.in_flight -= 1);
    }
}

impl<Request, T: Send + 'static, E: Send + 'static> Service<Request> for Mock<Request, T, E> {
    type Response = T;
    type Error = E;
    type Future = BoxFuture<'static, Result<T, E>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        if matches!(self.readiness, Readiness::NotPolled) && self.gauges.borrow().unready {
            let ready = until(self.gauges.clone(), |gauges| !gauges.unready);
            self.readiness = Readiness::Pending(SyncWrapper::new(ready.boxed()));
        }
        match &mut self.readiness {
            Readiness::NotPolled => {}
            Readiness::Pending(ready) => ready!(ready.get_mut().poll_unpin(cx)),
            Readiness::Ready => return Poll::Ready(Ok(())),
        }
        let error = self.script.lock().readiness_errors.pop_front();
        self.readiness = if error.is_some() { Readiness::NotPolled } else { Readiness::Ready };
        Poll::Ready(error.map_or(Ok(()), Err))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        assert!(
            matches!(mem::replace(&mut self.readiness, Readiness::NotPolled), Readiness::Ready),
            "the mock was called, but `poll_ready` had not found this clone of it ready",
        );
        let (next, default_reply) = {
            let mut script = self.script.lock();
            (script.next.pop_front(), script.default_reply.clone())
        };
        let reply = next.unwrap_or_else(|| default_reply(&request));
        let _forgotten = {
            let requests = &mut self.script.lock().requests;
            requests.push_back(request);
            (requests.len() > REQUESTS_KEPT).then(|| requests.pop_front())
        };
        let in_flight = InFlightGuard::begin(&self.gauges);
        Box::pin(async move {
            let _in_flight = in_flight;
            reply.run().await
        })
    }
}

impl<Request, T, E> Clone for Mock<Request, T, E> {
    fn clone(&self) -> Self {
        Self { script: self.script.clone(), gauges: self.gauges.clone(), readiness: Readiness::NotPolled }
    }
}

impl<Request, T, E> fmt::Debug for Mock<Request, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mock").field(&*self.gauges.borrow()).finish_non_exhaustive()
    }
}
