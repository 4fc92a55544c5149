use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tower::Service;
use tower_layer::Layer;

use super::Fault;
use super::step::FaultStep;
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::outcome::Action;
use crate::protocol::{CloneService, Plain, Protocol};
use crate::runtime::sync::Mutex;
use crate::settings::{Arg, Setting};

/// Fails or delays a share of calls on purpose. See the [module](super).
///
/// # Panics
///
/// Each option panics on a percentage over 100.
#[derive(Clone, Debug)]
pub struct FaultLayer<P = Plain> {
    command: Command<P>,
    error_percent: Arg,
    delay_percent: Arg,
    delay: Arg,
    rng: Arc<Mutex<Rng>>,
}

impl<P> FaultLayer<P> {
    /// Creates a layer that injects the faults that the `fault.*` settings ask for. By default it injects none.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        Self {
            command: command.mount(Setting::FaultEnabled),
            error_percent: Arg::NONE,
            delay_percent: Arg::NONE,
            delay: Arg::NONE,
            rng: Arc::default(),
        }
    }

    /// Fails this percentage of calls.
    #[must_use]
    #[track_caller]
    pub fn error_percent(mut self, percent: u8) -> Self {
        self.error_percent = self.command.arg(Setting::FaultErrorPercent, usize::from(percent));
        self
    }

    /// Delays `percent` percent of calls by `delay`.
    #[must_use]
    #[track_caller]
    pub fn delays(mut self, delay: Duration, percent: u8) -> Self {
        self.delay_percent = self.command.arg(Setting::FaultDelayPercent, usize::from(percent));
        self.delay = self.command.arg(Setting::FaultDelay, delay);
        self
    }

    /// Seeds the random choice, so that the nth call gets the same faults in every run.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.rng = Arc::new(Mutex::new(Rng::with_seed(seed)));
        self
    }

    /// Decides at random whether the next call fails, and whether it is delayed.
    fn pick_faults(&self) -> [bool; 2] {
        let state = &self.command.state;
        let percents = [
            state.tuning.get(Setting::FaultErrorPercent, self.error_percent),
            state.tuning.get(Setting::FaultDelayPercent, self.delay_percent),
        ];
        if percents == [0, 0] || !state.is(Setting::FaultEnabled) {
            return [false; 2];
        }
        let mut rng = self.rng.lock();
        percents.map(|percent| rng.u64(..100) < percent)
    }
}

impl<S: CloneService, P: Clone> Layer<S> for FaultLayer<P> {
    type Service = Fault<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P> Policy<S, Request> for FaultLayer<P>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = FaultStep<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let [fails, is_delayed] = self.pick_faults();
        if fails || is_delayed {
            call.act(Action::FaultInjected);
        }
        let until = is_delayed.then(|| call.started() + self.command.state.tuning.get(Setting::FaultDelay, self.delay));
        let inner = (!fails)
            .then(|| if is_delayed { Forward::later(inner.clone(), request) } else { Forward::start(inner, request) });
        FaultStep::new(until, inner)
    }
}
