use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::{StreamExt, stream};
use tower::discover::{Change, Discover};
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::discovery;
use super::gate::ReplicaGate;
use super::replica::Replica;
use super::set::Set;
use super::step::Balancer;
use crate::call::{Guarded, ResponseFuture, Through};
use crate::command::registry::Registry;
use crate::command::{Command, LayerTag};
use crate::protocol::{Plain, Role};
use crate::runtime::sync::Mutex;

type Stacks<S, P> = Balancer<Guarded<ReplicaGate<P>, S>, P>;

/// A service that sends each call to one of several replicas, whose stacks are `S`. See the [module](super).
///
/// It is always ready, and its clones share the replicas.
pub struct Replicas<S, P = Plain>(Stacks<S, P>);

impl<S: Send + 'static, P: Role> Replicas<S, P> {
    /// Balances over the endpoints that `discover` lists, as they come and go. `stack` builds each endpoint's layers.
    ///
    /// A replica's command is named after `command` and the endpoint's key, and starts with the classifiers of
    /// `command`. It leaves the registry when its endpoint is removed.
    ///
    /// An error from `discover` is logged, and the known endpoints stay. If `stack` gives a layer an invalid argument,
    /// the error is logged and that endpoint gets no calls. If no other endpoint is listed, calls fail with that error.
    ///
    /// `discover` is polled and `stack` is run from inside a call, so neither should block.
    pub fn new<D, L>(
        registry: &Registry,
        command: &Command<P>,
        discover: D,
        stack: impl Fn(Command<P>) -> L + Send + 'static,
    ) -> Self
    where
        D: Discover<Key: fmt::Display, Error: Into<BoxError>> + Send + 'static,
        L: Layer<D::Service, Service = S>,
    {
        let (registry, service, mut discover) = (registry.clone(), command.clone(), Box::pin(discover));
        let build = move |change: Result<Change<D::Key, D::Service>, D::Error>| match change {
            Ok(Change::Insert(key, endpoint)) => {
                let command = registry.command_for(&format!("{}:{key}", service.name())).default_group(service.name());
                command.state.rules.inherit(&service.state.rules);
                let replica = Arc::new(Replica::new(&registry, &command.state));
                let build = || stack(command.clone()).layer(endpoint);
                let stack = command.build_stack(&registry, build).inspect_err(|error| {
                    tracing::error!(%error, "an endpoint's layers could not be built, so it gets no calls");
                });
                let member = stack.map(|stack| (replica, Guarded::new(ReplicaGate::new(&command), stack)));
                Some(Change::Insert(key.to_string(), member))
            }
            Ok(Change::Remove(key)) => Some(Change::Remove(key.to_string())),
            Err(error) => {
                let error: BoxError = error.into();
                tracing::warn!(command = ?service.name(), %error, "discovery failed; the known endpoints stay");
                None
            }
        };
        // An error ends this update, so that a stream that yields only errors cannot hold up the call.
        let changes = stream::poll_fn(move |cx| match discover.as_mut().poll_discover(cx) {
            Poll::Ready(Some(change)) => build(change).map_or(Poll::Pending, |change| Poll::Ready(Some(change))),
            Poll::Ready(None) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        });
        let set = Arc::new(Mutex::new(Set::new(changes.boxed())));
        Self(Balancer { command: command.for_layer(LayerTag::new()), set })
    }

    /// As [`new`](Self::new), for endpoints that never change. Their commands are in the registry when this returns.
    ///
    /// # Panics
    ///
    /// If `stack` gives a layer an invalid argument.
    #[track_caller]
    pub fn fixed<K, E, L>(
        registry: &Registry,
        command: &Command<P>,
        endpoints: impl IntoIterator<Item = (K, E)>,
        stack: impl Fn(Command<P>) -> L + Send + 'static,
    ) -> Self
    where
        K: fmt::Display,
        E: Send + 'static,
        L: Layer<E, Service = S>,
    {
        let insert = |(key, endpoint): (K, E)| Ok::<_, Infallible>(Change::Insert(key.to_string(), endpoint));
        let replicas =
            Self::new(registry, command, stream::iter(endpoints.into_iter().map(insert).collect::<Vec<_>>()), stack);
        discovery::update(&replicas.0.set);
        let error = replicas.0.set.lock().first_error();
        if let Some(error) = error {
            command.fail_build(error);
        }
        replicas
    }
}

impl<S, P, Request: Through<Stacks<S, P>, ()>> Service<Request> for Replicas<S, P> {
    type Response = Request::Response;
    type Error = Request::Error;
    type Future = ResponseFuture<Request::Step>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Request::send(request, &self.0, &mut ())
    }
}

impl<S, P> Clone for Replicas<S, P> {
    fn clone(&self) -> Self {
        Self(Balancer { command: self.0.command.clone(), set: self.0.set.clone() })
    }
}

impl<S, P> fmt::Debug for Replicas<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replicas").field("command", &self.0.command).finish_non_exhaustive()
    }
}
