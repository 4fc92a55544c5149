use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::Semaphore;
use super::admit::{CallInner, LimitArgs, SemaphoreStep};
use crate::call::{Call, Guarded, Inner, Policy};
use crate::command::Command;
use crate::layers::limit::priority::{Priority, Rank, Ranked, Unranked};
use crate::protocol::{CloneService, Plain, Protocol};
use crate::settings::Setting;

/// Limits how many calls run at once. See the [module](super).
#[derive(Clone, Debug)]
pub struct SemaphoreLayer<P = Plain, R = Unranked> {
    pub(crate) command: Command<P>,
    pub(crate) args: LimitArgs,

    rank: R,
}

impl<P> SemaphoreLayer<P> {
    /// A limit of this many calls.
    ///
    /// # Panics
    ///
    /// If `limit` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn new(command: &Command<P>, limit: usize) -> Self {
        let args = LimitArgs { limit: command.arg(Setting::SemaphoreLimit, limit), ..LimitArgs::default() };
        Self { args, ..Self::from_settings(command) }
    }

    /// A limit that comes from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self::with(command.mount(Setting::SemaphoreEnabled), LimitArgs::default())
    }

    pub(crate) fn with(command: Command<P>, args: LimitArgs) -> Self {
        Self { command, args, rank: Unranked }
    }

    /// Rejects less important calls before the limit is full. `rank` gives each request's [`Priority`].
    #[must_use]
    pub fn priority<F, Request>(self, rank: F) -> SemaphoreLayer<P, Ranked<F>>
    where
        F: Fn(&Request) -> Priority + Clone,
    {
        let Self { command, args, .. } = self;
        SemaphoreLayer { rank: Ranked::new(&command, rank), command, args }
    }
}

impl<P, R> SemaphoreLayer<P, R> {
    /// Lets up to `calls` wait for a permit, first come first served, each for at most `max_wait`.
    ///
    /// # Panics
    ///
    /// If `max_wait` is zero, or `calls` is over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn queue(mut self, calls: usize, max_wait: Duration) -> Self {
        self.args.queue = self.command.arg(Setting::SemaphoreQueue, calls);
        self.args.max_wait = self.command.arg(Setting::SemaphoreMaxWait, max_wait);
        self
    }

    /// Rejects new calls while this many HTTP or gRPC bodies are open. The default is 10,000.
    ///
    /// A call that already has a permit still gets its body, so the open bodies can exceed this by the concurrency
    /// limit.
    ///
    /// # Panics
    ///
    /// If `streams` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn max_streams(mut self, streams: usize) -> Self {
        self.args.max_streams = self.command.arg(Setting::SemaphoreMaxStreams, streams);
        self
    }
}

impl<S: CloneService, P: Clone, R: Clone> Layer<S> for SemaphoreLayer<P, R> {
    type Service = Semaphore<S, P, R>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, R> Policy<S, Request> for SemaphoreLayer<P, R>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
    R: Rank<Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = SemaphoreStep<Inner<S, Request, P>, CallInner, S, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let priority = self.rank.of(&request, &self.command.state);
        self.args.start::<_, _, _, P>(CallInner, priority, inner, request, call)
    }
}
