use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::CircuitBreaker;
use crate::call::{Admitted, Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::command::circuit::TermsArgs;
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
    command: Command<P>,
    terms: TermsArgs,
}

impl<P> CircuitBreakerLayer<P> {
    /// A breaker whose terms come from the settings, until options give others.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        Self { command: command.mount(Setting::BreakerEnabled), terms: TermsArgs::NONE }
    }

    /// Sets how many calls the window must hold before a percentage can open the circuit. The default is 20.
    #[must_use]
    #[track_caller]
    pub fn min_calls(self, calls: usize) -> Self {
        self.term(Setting::BreakerMinCalls, calls)
    }

    /// Sets the share of errors that opens the circuit. The default is 50.
    #[must_use]
    #[track_caller]
    pub fn error_percent(self, percent: u8) -> Self {
        self.term(Setting::BreakerErrorPercent, usize::from(percent))
    }

    /// Judges this many latest calls, however old, in place of the command's window of time.
    ///
    /// It may not be less than a `min_calls` given here. A full window is always enough calls.
    #[must_use]
    #[track_caller]
    pub fn count_window(self, calls: usize) -> Self {
        self.term(Setting::BreakerCountWindow, calls)
    }

    /// Also opens the circuit on this many errors in a row.
    #[must_use]
    #[track_caller]
    pub fn consecutive_failures(self, errors: usize) -> Self {
        self.term(Setting::BreakerConsecutiveFailures, errors)
    }

    /// Also opens the circuit when `percent` of calls take `slow` or longer. A slow probe fails.
    #[must_use]
    #[track_caller]
    pub fn slow_calls(self, slow: Duration, percent: u8) -> Self {
        self.term(Setting::BreakerSlowCall, slow).term(Setting::BreakerSlowPercent, usize::from(percent))
    }

    /// Sets how long the circuit stays open before a probe. The default is 5 s.
    #[must_use]
    #[track_caller]
    pub fn open_for(self, duration: Duration) -> Self {
        self.term(Setting::BreakerOpenFor, duration)
    }

    /// Doubles the open time with each failed probe, up to this.
    ///
    /// The time is drawn at random from the upper half of that, and is never under `open_for`.
    #[must_use]
    #[track_caller]
    pub fn max_open_for(self, duration: Duration) -> Self {
        self.term(Setting::BreakerMaxOpenFor, duration)
    }

    /// Sets how many probes must pass to close the circuit. They may run at once. The default is 1.
    #[must_use]
    #[track_caller]
    pub fn probes(self, probes: usize) -> Self {
        self.term(Setting::BreakerProbes, probes)
    }

    /// Sets how long a probe may run before another replaces it. The default is 5 s.
    #[must_use]
    #[track_caller]
    pub fn probe_lease(self, lease: Duration) -> Self {
        self.term(Setting::BreakerProbeLease, lease)
    }

    /// Lets the circuit open and close but reject nothing, to try terms out on real traffic.
    ///
    /// Each call that would have been rejected counts an [`Action::WouldReject`]. A forced circuit still
    /// rejects, and so does any other breaker of this command, since they share the circuit.
    #[must_use]
    pub fn observe_only(self, observe_only: bool) -> Self {
        self.term(Setting::BreakerObserveOnly, observe_only)
    }

    #[track_caller]
    fn term(mut self, setting: Setting, value: impl Into<Value>) -> Self {
        self.terms.set(setting, self.command.arg(setting, value));
        let given = |setting| self.terms.get(setting).given().unwrap_or(0);
        if let Err(error) = Setting::check_can_trip(given(Setting::BreakerMinCalls), given(Setting::BreakerCountWindow))
        {
            panic!("{error}");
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

    #[inline(always)]
    fn start(&self, inner: &mut S, request: Request, call: &mut Call<'_>) -> Self::Step {
        let state = &self.command.state;
        if let Err(refusal) = state.circuit().admit(call.started(), call.id(), &self.terms) {
            if refusal.forced
                || !state.tuning.is(Setting::BreakerObserveOnly, self.terms.get(Setting::BreakerObserveOnly))
            {
                return Admitted::No { kind: ErrorKind::CircuitOpen, retry_after: refusal.retry_after };
            }
            call.act(Action::WouldReject);
        }
        Admitted::Yes { step: Forward::start(inner, request) }
    }
}
