//! Makes any service `Clone`.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sync_wrapper::SyncWrapper;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tower::Service;

/// Makes a service `Clone`, as every layer here needs, with no task or channel.
///
/// Clones take turns from `poll_ready` to `call`, and their futures run side by side.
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
    turn: Turn<S>,
}

enum Turn<S> {
    Idle,
    Waiting(SyncWrapper<BoxFuture<'static, OwnedMutexGuard<S>>>),
    Held(SyncWrapper<OwnedMutexGuard<S>>),
}

impl<S> Shared<S> {
    /// Wraps the service.
    pub fn new(service: S) -> Self {
        Self { service: Arc::new(Mutex::new(service)), turn: Turn::Idle }
    }
}

impl<S: Service<Request> + Send + 'static, Request> Service<Request> for Shared<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        loop {
            // Taken out, so that an error or a panic ends this clone's turn.
            self.turn = match std::mem::replace(&mut self.turn, Turn::Idle) {
                Turn::Idle => match self.service.clone().try_lock_owned() {
                    Ok(service) => Turn::Held(SyncWrapper::new(service)),
                    Err(_) => Turn::Waiting(SyncWrapper::new(self.service.clone().lock_owned().boxed())),
                },
                Turn::Waiting(mut lock) => {
                    let Poll::Ready(service) = lock.get_mut().poll_unpin(cx) else {
                        self.turn = Turn::Waiting(lock);
                        return Poll::Pending;
                    };
                    Turn::Held(SyncWrapper::new(service))
                }
                Turn::Held(mut service) => {
                    let readiness = service.get_mut().poll_ready(cx)?;
                    self.turn = Turn::Held(service);
                    return readiness.map(Ok);
                }
            };
        }
    }

    fn call(&mut self, request: Request) -> S::Future {
        let Turn::Held(service) = std::mem::replace(&mut self.turn, Turn::Idle) else {
            panic!("`Shared::call` needs a ready `poll_ready` first");
        };
        service.into_inner().call(request)
    }
}

impl<S> Clone for Shared<S> {
    fn clone(&self) -> Self {
        Self { service: self.service.clone(), turn: Turn::Idle }
    }
}

impl<S> fmt::Debug for Shared<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
