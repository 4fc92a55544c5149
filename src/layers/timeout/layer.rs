use std::fmt;
use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::Timeout;
use super::step::TimeoutStep;
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::protocol::{CloneService, Extent, Plain, Protocol, Receive};
use crate::runtime::clock::{self, Tick};
use crate::settings::{Arg, Setting};

/// Gives up on a call that takes too long. See the [module](super).
#[derive(Clone, Debug)]
pub struct TimeoutLayer<P = Plain, D = Fixed> {
    pub(crate) command: Command<P>,
    pub(crate) args: TimeoutArgs<D>,
}

/// The arguments of one timeout layer.
#[derive(Clone, Copy, Debug)]
pub struct TimeoutArgs<D = Fixed> {
    duration: D,
    body_idle: Arg,
    body_total: Arg,
}

/// The same timeout for every request.
#[derive(Clone, Copy, Debug)]
pub struct Fixed(Arg);

/// A timeout that a closure picks for each request.
#[derive(Clone)]
pub struct PerRequest<F>(F);

pub trait Length<Request> {
    fn of(&self, request: &Request) -> Arg;
}

impl<Request> Length<Request> for Fixed {
    #[inline]
    fn of(&self, _: &Request) -> Arg {
        self.0
    }
}

impl<F: Fn(&Request) -> Duration, Request> Length<Request> for PerRequest<F> {
    #[inline]
    fn of(&self, request: &Request) -> Arg {
        Arg::unlisted(clock::nanos((self.0)(request)))
    }
}

impl<P> TimeoutLayer<P> {
    /// A timeout of this length.
    ///
    /// # Panics
    ///
    /// If `duration` is zero.
    #[must_use]
    #[track_caller]
    pub fn new(command: &Command<P>, duration: Duration) -> Self {
        Self::with(command, Fixed(command.arg(Setting::TimeoutDuration, duration)))
    }

    /// A timeout whose length comes from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command, Fixed(Arg::NONE))
    }
}

impl<P, F> TimeoutLayer<P, PerRequest<F>> {
    /// A timeout whose length `pick` chooses for each request. An override in the settings replaces that length.
    ///
    /// An expiry counts as an error of the service, so do not let a remote caller choose the length.
    #[must_use]
    pub fn per_request<Request>(command: &Command<P>, pick: F) -> Self
    where
        F: Fn(&Request) -> Duration + Clone,
    {
        Self::with(command, PerRequest(pick))
    }
}

impl<P, D> TimeoutLayer<P, D> {
    fn with(command: &Command<P>, duration: D) -> Self {
        let args = TimeoutArgs { duration, body_idle: Arg::NONE, body_total: Arg::NONE };
        Self { command: command.mount(Setting::TimeoutEnabled), args }
    }

    /// Ends an HTTP or gRPC body that keeps its reader waiting this long for one frame.
    ///
    /// By default, an HTTP client waits for each frame for as long as its timeout, but at least 1 s if the body's
    /// length is known and at least 60 s if it is not. It waits for ever for `text/event-stream`. All other bodies have
    /// no limit by default.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[must_use]
    #[track_caller]
    pub fn body_idle(mut self, limit: Duration) -> Self {
        self.args.body_idle = self.command.arg(Setting::TimeoutBodyIdle, limit);
        self
    }

    /// Ends an HTTP or gRPC body that lasts this long after its head.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[must_use]
    #[track_caller]
    pub fn body_total(mut self, limit: Duration) -> Self {
        self.args.body_total = self.command.arg(Setting::TimeoutBodyTotal, limit);
        self
    }
}

impl<S: CloneService, P: Clone, D: Clone> Layer<S> for TimeoutLayer<P, D> {
    type Service = Timeout<S, P, D>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, D> Policy<S, Request> for TimeoutLayer<P, D>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
    D: Length<Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = TimeoutStep<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        self.args.start(call.started(), inner, request, call)
    }
}

impl<D> TimeoutArgs<D> {
    /// Calls the service under a timeout that counts from `since`.
    #[inline]
    pub(crate) fn start<S: Service<Request> + Clone, Request, P: Receive<Request>>(
        &self,
        since: Tick,
        inner: &mut S,
        mut request: Request,
        call: &Call,
    ) -> TimeoutStep<Inner<S, Request, P>>
    where
        D: Length<Request>,
    {
        let command = call.command();
        let length = (command.is(Setting::TimeoutEnabled) && call.extent() != Extent::Stream)
            .then(|| command.tuning.get(Setting::TimeoutDuration, self.duration.of(&request)));
        TimeoutStep::start(since, length, [self.body_idle, self.body_total], call, || {
            call.send_deadline::<P, _>(&mut request);
            Forward::start(inner, request)
        })
    }
}

impl<F> fmt::Debug for PerRequest<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerRequest").finish_non_exhaustive()
    }
}
