use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::Semaphore;
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::{Command, Permits};
use crate::layers::limit::priority::{Priority, Rank, Ranked, Unranked};
use crate::layers::limit::streams::{self, Admission};
use crate::layers::limit::{Arrival, Entry, PermitStep, Place, Waiting, YieldStep};
use crate::protocol::{CloneService, Plain, Protocol};
use crate::settings::{Arg, Setting};

/// Limits how many calls run at once. See the [module](super).
#[derive(Clone, Debug)]
pub struct SemaphoreLayer<P = Plain, R = Unranked> {
    command: Command<P>,
    args: LimitArgs,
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
        let command = command.mount(Setting::SemaphoreEnabled);
        Self { command, args: LimitArgs::default(), rank: Unranked }
    }

    /// Sheds the calls that `rank` calls less important before the limit is reached. See [`Priority`].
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
    /// Calls that already have a permit still get their bodies, so the count can pass this by the limit.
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
    type Step = YieldStep<PermitStep<Inner<S, Request, P>>, LimitArgs, S, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let priority = self.rank.of(&request, &self.command.state);
        YieldStep::start::<P>(Setting::SemaphoreEnabled, LimitArgs::admit, self.args, priority, inner, request, call)
    }
}

/// The arguments of one semaphore layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct LimitArgs {
    limit: Arg,
    queue: Arg,
    max_wait: Arg,
    max_streams: Arg,
}

impl LimitArgs {
    #[inline]
    fn admit<S: Service<Request> + Clone, Request, P>(
        self,
        Arrival { priority, .. }: Arrival,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> PermitStep<Inner<S, Request, P>> {
        match streams::admit(Setting::SemaphoreEnabled, Setting::SemaphoreMaxStreams, self.max_streams, call) {
            Admission::NeedsPermit => {}
            Admission::Stream => return PermitStep::Running { inner: Forward::start(inner, request), permit: None },
            Admission::Full => return PermitStep::Full,
        }
        let tuning = &call.command().tuning;
        match Entry::ask(priority.share(Permits::fixed_limit(tuning, self.limit), tuning), call) {
            Entry::Granted(permit) => {
                PermitStep::Running { inner: Forward::start(inner, request), permit: Some(permit) }
            }
            Entry::Full if priority == Priority::Normal => match self.wait(inner, request, call) {
                Some(waiting) => PermitStep::Waiting { waiting },
                None => PermitStep::Full,
            },
            Entry::Full | Entry::Refused => PermitStep::Full,
        }
    }

    #[cold]
    #[inline(never)]
    fn wait<S, Request, P>(self, inner: &S, request: Request, call: &Call) -> Option<Box<Waiting<Inner<S, Request, P>>>>
    where
        S: Service<Request> + Clone,
    {
        let tuning = &call.command().tuning;
        let length = tuning.get(Setting::SemaphoreQueue, self.queue);
        if length == 0 {
            return None;
        }
        let place = Place::take(self.limit, length, tuning.get(Setting::SemaphoreMaxWait, self.max_wait), call)?;
        Some(Box::new(Waiting::new(place, Forward::later(inner.clone(), request))))
    }
}
