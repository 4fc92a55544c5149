//! Makes any service `Clone`.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sync_wrapper::SyncWrapper;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tower::Service;

/// Makes any service `Clone`, without a task or a channel. The layers of this crate need a `Clone` inner service.
///
/// A clone locks the service from `poll_ready` until `call`. The response futures run concurrently.
///
/// ```
/// # use tower::{ServiceBuilder, ServiceExt, util::BoxService};
/// # use tower_hystrix::{Registry, SemaphoreLayer, Shared};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let users = Registry::new().command("users");
/// let not_clone = BoxService::new(tower::service_fn(|id: u32| async move { std::io::Result::Ok(id) }));
/// let service = ServiceBuilder::new().layer(SemaphoreLayer::new(&users, 8)).service(Shared::new(not_clone));
/// assert_eq!(service.oneshot(7).await.unwrap(), 7);
/// # }
/// ```
pub struct Shared<S> {
    service: Arc<Mutex<S>>,
    state: LockState<S>,
}

enum LockState<S> {
    Idle,
    Waiting(SyncWrapper<BoxFuture<'static, OwnedMutexGuard<S>>>),
    Held(SyncWrapper<OwnedMutexGuard<S>>),
}

impl<S> Shared<S> {
    /// Wraps the service.
    pub fn new(service: S) -> Self {
        Self { service: Arc::new(Mutex::new(service)), state: LockState::Idle }
    }
}

impl<S: Service<Request> + Send + 'static, Request> Service<Request> for Shared<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        loop {
            // Take the state out, so that an error or a panic releases the lock.
            self.state = match std::mem::replace(&mut self.state, LockState::Idle) {
                LockState::Idle => match self.service.clone().try_lock_owned() {
                    Ok(service) => LockState::Held(SyncWrapper::new(service)),
                    Err(_) => LockState::Waiting(SyncWrapper::new(self.service.clone().lock_owned().boxed())),
                },
                LockState::Waiting(mut lock) => {
                    let Poll::Ready(service) = lock.get_mut().poll_unpin(cx) else {
                        self.state = LockState::Waiting(lock);
                        return Poll::Pending;
                    };
                    LockState::Held(SyncWrapper::new(service))
                }
                LockState::Held(mut service) => {
                    let readiness = service.get_mut().poll_ready(cx)?;
                    self.state = LockState::Held(service);
                    return readiness.map(Ok);
                }
            };
        }
    }

    fn call(&mut self, request: Request) -> S::Future {
        let LockState::Held(service) = std::mem::replace(&mut self.state, LockState::Idle) else {
            panic!("`Shared::call` needs a ready `poll_ready` first");
        };
        service.into_inner().call(request)
    }
}

impl<S> Clone for Shared<S> {
    fn clone(&self) -> Self {
        Self { service: self.service.clone(), state: LockState::Idle }
    }
}

impl<S> fmt::Debug for Shared<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
