use std::sync::Arc;
use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::plan::Plan;
use super::step::{RetryStep, Retrying};
use super::{ByProtocol, CopyWith, Retry};
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::error::Error;
use crate::layers::retry::attempts::{self, Repeatable, Spare};
use crate::layers::retry::replay::Keep;
use crate::protocol::{CloneService, Plain};
use crate::settings::{Arg, Setting};

/// Tries a failed call again, within a budget. See the [module](super).
///
/// # Panics
///
/// Each option panics on a value that is impossible, such as no attempts, and names it.
#[derive(Clone, Debug)]
pub struct RetryLayer<P = Plain, C = ByProtocol> {
    command: Command<P>,
    plan: Plan,
    max_body: Arg,
    copier: C,
}

impl<P> RetryLayer<P> {
    /// A retry whose terms come from the settings, until options give others.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        let command = command.mount(Setting::RetryEnabled).mount(Setting::BudgetEnabled);
        Self { command, plan: Plan::default(), max_body: Arg::NONE, copier: ByProtocol::default() }
    }

    /// Copies requests with a closure. `None` gives a request one attempt, and the closure alone decides what is
    /// safe to repeat. For reqwest: `|request| request.try_clone().filter(|_| request.method().is_idempotent())`.
    ///
    /// The closure alone decides what is safe to send again, on HTTP and gRPC too.
    #[must_use]
    pub fn copy_with<F, Request>(self, copy: F) -> RetryLayer<P, CopyWith<F>>
    where
        F: Fn(&Request) -> Option<Request> + Clone,
    {
        RetryLayer { command: self.command, plan: self.plan, max_body: self.max_body, copier: CopyWith(copy) }
    }
}

#[cfg(feature = "http")]
impl<P: crate::integrations::http::Speaks> RetryLayer<P> {
    /// Takes every request for idempotent, unless it is marked [`Idempotent(false)`](super::Idempotent).
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.copier.idempotent = true;
        self
    }

    /// Sets the largest request body that is sent again, in bytes. The default is 64 KiB.
    #[must_use]
    #[track_caller]
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = self.command.arg(Setting::RetryMaxBody, bytes);
        self
    }
}

impl<P, C> RetryLayer<P, C> {
    /// Sets the most attempts for one call, the first included. The default is 3.
    #[must_use]
    #[track_caller]
    pub fn max_attempts(mut self, attempts: usize) -> Self {
        self.plan.max_attempts = self.command.arg(Setting::RetryMaxAttempts, attempts);
        self
    }

    /// Sets the first wait, which doubles with each retry, and the longest. The defaults are 50 ms and 5 s.
    ///
    /// A service that asks for a wait over `max` is not tried again.
    #[must_use]
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.plan.backoff = self.command.arg(Setting::RetryBackoff, first);
        self.plan.max_backoff = self.command.arg(Setting::RetryMaxBackoff, max);
        self
    }

    /// Sets whether each wait is shortened at random, by up to half. By default it is.
    #[must_use]
    pub fn jitter(mut self, jitter: bool) -> Self {
        self.plan.jitter = self.command.arg(Setting::RetryJitter, jitter);
        self
    }

    /// Retries only the causes that `filter` accepts. A failed response is an error with a kind and no source.
    #[must_use]
    pub fn only_if(mut self, filter: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.plan.only_if = Some(Arc::new(filter));
        self
    }
}

impl<S: CloneService, P: Clone, C: Clone> Layer<S> for RetryLayer<P, C> {
    type Service = Retry<S, P, C>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P, C> Policy<S, Request> for RetryLayer<P, C>
where
    S: Service<Request> + Clone,
    P: Repeatable<S, Request>,
    C: Keep<P, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = RetryStep<Inner<S, Request, P>, S, C::Original, Request, Result<P::Response, P::Error>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let tuning = &self.command.state.tuning;
        if !self.plan.allows(0, tuning) {
            return RetryStep::new(Forward::start(inner, request), None, attempts::start);
        }
        let max_body = tuning.get(Setting::RetryMaxBody, self.max_body);
        let (request, spare) = Spare::keep::<P, P::Response, _>(&self.copier, request, max_body, call);
        let retrying = spare.map(|spare| Retrying::new(inner.clone(), spare, self.plan.clone()));
        RetryStep::new(Forward::start(inner, request), retrying, attempts::start)
    }
}
