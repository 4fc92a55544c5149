use std::sync::Arc;
use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::Hedge;
use super::latencies::Latencies;
use super::step::{HedgeStep, Waiting};
use crate::call::{Call, Guarded, Inner, Policy};
use crate::command::Command;
use crate::layers::retry::attempts::{self, Repeatable, Repeater};
use crate::layers::retry::replay::{ByProtocol, Copier, CopyWith, Keep};
use crate::protocol::{CloneService, Plain};
use crate::settings::{Arg, Setting};

/// Starts a second attempt when the first is slow. See the [module](super).
///
/// # Panics
///
/// Each option panics on an impossible value, such as a delay of zero. The message names the setting.
#[derive(Clone, Debug)]
pub struct HedgeLayer<P = Plain, C = ByProtocol> {
    pub(crate) command: Command<P>,
    pub(crate) copier: Copier<C>,
    latencies: Arc<Latencies>,
    delay: Arg,
    percentile: Arg,
}

impl<P> HedgeLayer<P> {
    /// A hedge layer. Any option that you do not set comes from the settings.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        Self {
            command: command.mount(Setting::HedgeEnabled).mount(Setting::BudgetEnabled),
            latencies: command.state.extension(),
            delay: Arg::NONE,
            percentile: Arg::NONE,
            copier: Copier::new(Setting::HedgeMaxBody, true),
        }
    }

    /// As [`RetryLayer::copy_with`](crate::RetryLayer::copy_with). Both attempts run at once, so do not copy a request
    /// that writes.
    ///
    /// For reqwest: `|request| request.try_clone().filter(|_| request.method().is_safe())`.
    #[must_use]
    pub fn copy_with<F, Request>(self, copy: F) -> HedgeLayer<P, CopyWith<F>>
    where
        F: Fn(&Request) -> Option<Request> + Clone,
    {
        let Self { command, latencies, delay, percentile, copier } = self;
        HedgeLayer { command, latencies, delay, percentile, copier: copier.with(copy) }
    }
}

impl<P, C> HedgeLayer<P, C> {
    /// Starts the second attempt after a fixed delay, in place of a percentile of latency.
    #[must_use]
    #[track_caller]
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = self.command.arg(Setting::HedgeDelay, delay);
        self
    }

    /// Sets the percentile of latency at which the second attempt starts, from 1 to 99. The default is 95.
    #[must_use]
    #[track_caller]
    pub fn percentile(mut self, percent: u8) -> Self {
        self.percentile = self.command.arg(Setting::HedgePercentile, usize::from(percent));
        self
    }
}

impl<S: CloneService, P: Clone, C: Clone> Layer<S> for HedgeLayer<P, C> {
    type Service = Hedge<S, P, C>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, C> Policy<S, Request> for HedgeLayer<P, C>
where
    S: Service<Request> + Clone,
    P: Repeatable<S, Request>,
    C: Keep<P, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = HedgeStep<Inner<S, Request, P>, S, C::Original, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let tuning = &self.command.state.tuning;
        let (request, repeater) = if tuning.is(Setting::HedgeEnabled, Arg::NONE) {
            Repeater::keep::<P, _>(&self.copier, inner, request, call)
        } else {
            (request, None)
        };
        let fixed = Some(tuning.get(Setting::HedgeDelay, self.delay)).filter(|delay| *delay > 0);
        let latencies = (repeater.is_some() && fixed.is_none()).then(|| self.latencies.clone());
        let delay = fixed.or_else(|| self.latencies.percentile(tuning.get(Setting::HedgePercentile, self.percentile)));
        let waiting = repeater.zip(delay).map(|(repeater, delay)| Waiting::new(repeater, delay));
        HedgeStep::new(attempts::start(inner.clone(), request, call), attempts::start, waiting, latencies)
    }
}
