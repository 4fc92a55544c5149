use tower::Service;
use tower_layer::Layer;

use super::Semaphore;
use super::step::SemaphoreStep;
use crate::call::{Admitted, Call, Forward, Inner, Policy};
use crate::protocol::{Plain, Protocol};
use crate::settings::{Arg, Setting};
use crate::{Command, Guarded};

/// Limits how many calls run at once. See the [module](super).
#[derive(Clone, Debug)]
pub struct SemaphoreLayer<P = Plain> {
    command: Command<P>,
    limit: Arg,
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
        Self { limit: command.arg(Setting::SemaphoreLimit, limit), ..Self::from_settings(command) }
    }

    /// A limit that comes from the settings.
    #[must_use]
    pub fn from_settings(command: &Command<P>) -> Self {
        Self { command: command.mount(Setting::SemaphoreEnabled), limit: Arg::NONE }
    }
}

impl<S, P: Clone> Layer<S> for SemaphoreLayer<P> {
    type Service = Semaphore<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P> Policy<S, Request> for SemaphoreLayer<P>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Admitted<SemaphoreStep<Inner<S, Request, P>>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &mut Call<'_>) -> Self::Step {
        let state = &self.command.state;
        // Calls are counted even when the limit is off, so that switching it on takes hold at once.
        let limit = if state.is(Setting::SemaphoreEnabled) {
            state.tuning.get(Setting::SemaphoreLimit, self.limit)
        } else {
            u64::MAX
        };
        SemaphoreStep::start(limit, call, || Forward::start(inner, request))
    }
}
