use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::CircuitBreaker;
use crate::call::{Admitted, Call, Forward, Guarded, Inner, Policy};
use crate::command::circuit::{BreakerArgs, CircuitRejection};
use crate::command::{Command, LayerTag};
use crate::error::ErrorKind;
use crate::outcome::Action;
use crate::protocol::{CloneService, Plain, Protocol};
use crate::settings::{Setting, Value};

/// Stops calling a service that keeps failing. See the [module](super).
///
/// # Panics
///
/// Each option panics on a value that is impossible, such as no calls or 150%, and names it.
#[derive(Clone, Debug)]
pub struct CircuitBreakerLayer<P = Plain> {
    pub(crate) command: Command<P>,
    pub(crate) args: BreakerArgs,
}

impl<P> CircuitBreakerLayer<P> {
    /// A breaker whose options come from the settings, unless they are set here.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        Self { command: command.mount(Setting::BreakerEnabled).for_layer(LayerTag::BREAKER), args: BreakerArgs::NONE }
    }

    /// Sets how many calls the window must hold before a percentage can open the circuit. The default is 20.
    #[must_use]
    #[track_caller]
    pub fn min_calls(self, calls: usize) -> Self {
        self.option(Setting::BreakerMinCalls, calls)
    }

    /// Sets the share of errors that opens the circuit. The default is 50.
    #[must_use]
    #[track_caller]
    pub fn error_percent(self, percent: u8) -> Self {
        self.option(Setting::BreakerErrorPercent, usize::from(percent))
    }

    /// Sets whether `min_calls` errors in a row open the circuit however slowly they come, provided that the window
    /// holds no success. The default is `true`. With `false`, all of them must fall within the window, as in Hystrix.
    #[must_use]
    pub fn low_traffic(self, opens: bool) -> Self {
        self.option(Setting::BreakerLowTraffic, opens)
    }

    /// Judges health by this many of the latest calls, however old they are, instead of by the command's window of
    /// time.
    ///
    /// The count may not be less than a `min_calls` that is given to this layer. A full window always counts as enough
    /// calls.
    #[must_use]
    #[track_caller]
    pub fn count_window(self, calls: usize) -> Self {
        self.option(Setting::BreakerCountWindow, calls)
    }

    /// Also opens the circuit on this many errors in a row.
    #[must_use]
    #[track_caller]
    pub fn consecutive_failures(self, errors: usize) -> Self {
        self.option(Setting::BreakerConsecutiveFailures, errors)
    }

    /// Also opens the circuit when `percent` of calls take `slow` or longer. A slow probe fails.
    #[must_use]
    #[track_caller]
    pub fn slow_calls(self, slow: Duration, percent: u8) -> Self {
        self.option(Setting::BreakerSlowCall, slow).option(Setting::BreakerSlowPercent, usize::from(percent))
    }

    /// Sets how long the circuit stays open before a probe. The default is 5 s.
    #[must_use]
    #[track_caller]
    pub fn open_for(self, duration: Duration) -> Self {
        self.option(Setting::BreakerOpenFor, duration)
    }

    /// Doubles the time for which the circuit stays open after each failed probe, up to `duration`.
    ///
    /// The actual time is random, between half of the doubled time and all of it. It is never less than `open_for`.
    #[must_use]
    #[track_caller]
    pub fn max_open_for(self, duration: Duration) -> Self {
        self.option(Setting::BreakerMaxOpenFor, duration)
    }

    /// Sets how many probes must pass to close the circuit. They may run at once. The default is 1.
    #[must_use]
    #[track_caller]
    pub fn probes(self, probes: usize) -> Self {
        self.option(Setting::BreakerProbes, probes)
    }

    /// Sets how long a probe may run before another replaces it. The default is 5 s.
    #[must_use]
    #[track_caller]
    pub fn probe_lease(self, lease: Duration) -> Self {
        self.option(Setting::BreakerProbeLease, lease)
    }

    /// Lets the circuit open and close without rejecting any call, so that you can try options on real traffic.
    ///
    /// Each call that would have been rejected counts an [`Action::WouldReject`]. A forced circuit still
    /// rejects, and so does any other breaker of this command, since they share the circuit.
    #[must_use]
    pub fn observe_only(self, observe_only: bool) -> Self {
        self.option(Setting::BreakerObserveOnly, observe_only)
    }

    #[track_caller]
    fn option(mut self, setting: Setting, value: impl Into<Value>) -> Self {
        self.args.set(setting, self.command.arg(setting, value));
        let given = |setting| self.args.get(setting).given().unwrap_or(0);
        if let Err(error) = Setting::check_can_trip(given(Setting::BreakerMinCalls), given(Setting::BreakerCountWindow))
        {
            self.command.refuse(error);
        }
        self
    }
}

impl<S: CloneService, P: Clone> Layer<S> for CircuitBreakerLayer<P> {
    type Service = CircuitBreaker<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P> Policy<S, Request> for CircuitBreakerLayer<P>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Admitted<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        admit(&self.args, call, || Forward::start(inner, request))
    }
}

/// Runs `start` if the circuit lets the call through.
#[inline]
pub(crate) fn admit<F>(args: &BreakerArgs, call: &Call, start: impl FnOnce() -> F) -> Admitted<F> {
    let command = call.command();
    let observes_only = || command.tuning.is(Setting::BreakerObserveOnly, args.get(Setting::BreakerObserveOnly));
    match command.circuit().admit(call.started(), || call.id(), args) {
        Ok(false) => {}
        Ok(true) => call.become_probe(),
        Err(CircuitRejection { forced: false, .. }) if call.share_probe() => {}
        Err(CircuitRejection { forced: false, .. }) if observes_only() => call.act(Action::WouldReject),
        Err(CircuitRejection { retry_after, .. }) => return Admitted::No { kind: ErrorKind::CircuitOpen, retry_after },
    }
    Admitted::Yes { step: start() }
}
