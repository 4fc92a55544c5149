use tower::Service;
use tower_layer::Layer;

use super::AdaptiveLimit;
use super::state::{Adaptive, BoundsArgs};
use super::step::AdaptiveStep;
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::layers::limit::priority::{Priority, Rank, Ranked, Unranked};
use crate::layers::limit::streams::{self, Admission};
use crate::layers::limit::{Arrival, PermitStep, TryAcquire, YieldStep};
use crate::protocol::{CloneService, Plain, Protocol};
use crate::settings::Setting;

/// Limits how many calls run at once, and finds that limit by itself. See the [module](super).
///
/// # Panics
///
/// Each option panics on an impossible value, such as a limit of zero. The message names the setting.
#[derive(Clone, Debug)]
pub struct AdaptiveLimitLayer<P = Plain, R = Unranked> {
    command: Command<P>,
    bounds: BoundsArgs,
    rank: R,
}

impl<P> AdaptiveLimitLayer<P> {
    /// An adaptive limit. Any option that you do not set comes from the settings.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        // From now on, snapshots show the limit.
        Adaptive::of(&command.state);
        Self { command: command.mount(Setting::AdaptiveEnabled), bounds: BoundsArgs::default(), rank: Unranked }
    }

    /// Gives each call the priority that `rank` returns. Less important calls are shed before the limit is reached.
    ///
    /// See [`Priority`].
    #[must_use]
    pub fn priority<F, Request>(self, rank: F) -> AdaptiveLimitLayer<P, Ranked<F>>
    where
        F: Fn(&Request) -> Priority + Clone,
    {
        AdaptiveLimitLayer { rank: Ranked::new(&self.command, rank), command: self.command, bounds: self.bounds }
    }
}

impl<P, R> AdaptiveLimitLayer<P, R> {
    /// Sets the limit before anything has been measured. The default is 20.
    #[must_use]
    #[track_caller]
    pub fn initial_limit(mut self, limit: usize) -> Self {
        self.bounds.initial = self.command.arg(Setting::AdaptiveInitialLimit, limit);
        self
    }

    /// Sets the lowest limit. The default is 3.
    #[must_use]
    #[track_caller]
    pub fn min_limit(mut self, limit: usize) -> Self {
        self.bounds.min = self.command.arg(Setting::AdaptiveMinLimit, limit);
        self
    }

    /// Sets the highest limit, which wins over the lowest. It also bounds how many HTTP or gRPC bodies may be open.
    /// The default is 10,000.
    #[must_use]
    #[track_caller]
    pub fn max_limit(mut self, limit: usize) -> Self {
        self.bounds.max = self.command.arg(Setting::AdaptiveMaxLimit, limit);
        self
    }

    /// Sets how long calls may queue, as a percentage of a slow call's latency when there is no queue. A slow call is
    /// one that takes the mean latency plus two standard deviations. The range is 10 to 1,000, and the default is 30.
    #[must_use]
    #[track_caller]
    pub fn tolerance_percent(mut self, percent: u16) -> Self {
        self.bounds.tolerance_percent = self.command.arg(Setting::AdaptiveTolerancePercent, usize::from(percent));
        self
    }
}

impl<S: CloneService, P: Clone, R: Clone> Layer<S> for AdaptiveLimitLayer<P, R> {
    type Service = AdaptiveLimit<S, P, R>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, R> Policy<S, Request> for AdaptiveLimitLayer<P, R>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
    R: Rank<Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = YieldStep<AdaptiveStep<PermitStep<Inner<S, Request, P>>>, BoundsArgs, S, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let priority = self.rank.of(&request, &self.command.state);
        YieldStep::start::<P>(Setting::AdaptiveEnabled, admit, self.bounds, priority, inner, request, call)
    }
}

fn admit<S: Service<Request> + Clone, Request, P>(
    bounds: BoundsArgs,
    Arrival { priority, at }: Arrival,
    inner: &mut S,
    request: Request,
    call: &Call,
) -> AdaptiveStep<PermitStep<Inner<S, Request, P>>> {
    let unmeasured = |step| AdaptiveStep::new(step, None, at, call);
    match streams::admit(Setting::AdaptiveEnabled, Setting::AdaptiveMaxLimit, bounds.max, call) {
        Admission::NeedsPermit => {}
        Admission::Stream => {
            return unmeasured(PermitStep::Running { inner: Forward::start(inner, request), permit: None });
        }
        Admission::Full => return unmeasured(PermitStep::Full),
    }
    let (state, adaptive) = (call.command(), Adaptive::of(call.command()));
    let limit = adaptive.limit(&state.tuning, &bounds);
    let TryAcquire::Granted(permit) = TryAcquire::new(priority.share(limit.unwrap_or(u64::MAX), &state.tuning), call)
    else {
        adaptive.record_rejection(state, &bounds, at);
        return unmeasured(PermitStep::Full);
    };
    let step = PermitStep::Running { inner: Forward::start(inner, request), permit: Some(permit) };
    AdaptiveStep::new(step, limit.map(|_| bounds), at, call)
}
