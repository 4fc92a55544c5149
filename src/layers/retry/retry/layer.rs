use std::sync::Arc;
use std::time::Duration;

use tower::Service;
use tower_layer::Layer;

use super::config::RetryConfig;
use super::step::{RetryStep, Retrying};
use super::{ByProtocol, CopyWith, Retry};
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::error::Error;
use crate::layers::retry::attempts::{self, Repeatable, Repeater};
use crate::layers::retry::replay::{Copier, Keep};
use crate::protocol::{CloneService, Plain};
use crate::settings::Setting;

/// Tries a failed call again, within a budget. See the [module](super).
///
/// # Panics
///
/// Each option panics on an impossible value, such as zero attempts. The message names the setting.
#[derive(Clone, Debug)]
pub struct RetryLayer<P = Plain, C = ByProtocol> {
    pub(crate) command: Command<P>,
    pub(crate) copier: Copier<C>,
    config: RetryConfig,
}

impl<P> RetryLayer<P> {
    /// A retry layer. Any option that you do not set comes from the settings.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        let command = command.mount(Setting::RetryEnabled).mount(Setting::BudgetEnabled);
        Self { command, config: RetryConfig::default(), copier: Copier::new(Setting::RetryMaxBody, false) }
    }

    /// Copies requests with a closure, which alone decides what is safe to repeat. If it returns `None`, the request
    /// gets one attempt.
    ///
    /// For reqwest: `|request| request.try_clone().filter(|_| request.method().is_idempotent())`.
    #[must_use]
    pub fn copy_with<F, Request>(self, copy: F) -> RetryLayer<P, CopyWith<F>>
    where
        F: Fn(&Request) -> Option<Request> + Clone,
    {
        RetryLayer { command: self.command, config: self.config, copier: self.copier.with(copy) }
    }
}

impl<P, C> RetryLayer<P, C> {
    /// Sets the maximum number of attempts for one call, including the first. The default is 3.
    #[must_use]
    #[track_caller]
    pub fn max_attempts(mut self, attempts: usize) -> Self {
        self.config.max_attempts = self.command.arg(Setting::RetryMaxAttempts, attempts);
        self
    }

    /// Sets the first wait, which doubles with each retry, and the longest wait. The defaults are 50 ms and 5 s.
    ///
    /// If the service asks for a longer wait than `max`, the call is not retried.
    #[must_use]
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.config.backoff = self.command.arg(Setting::RetryBackoff, first);
        self.config.max_backoff = self.command.arg(Setting::RetryMaxBackoff, max);
        self
    }

    /// Sets whether each wait is shortened at random, by up to half. By default it is.
    ///
    /// A wait that the service has asked for is lengthened instead, by up to a quarter.
    #[must_use]
    pub fn jitter(mut self, jitter: bool) -> Self {
        self.config.jitter = self.command.arg(Setting::RetryJitter, jitter);
        self
    }

    /// Retries only the errors that `filter` accepts.
    ///
    /// For a failed response, the filter gets an error whose source is an `http::FailedStatus`. On gRPC, the source is
    /// a `tonic::Status` with the response's code.
    #[must_use]
    pub fn only_if(mut self, filter: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.config.only_if = Some(Arc::new(filter));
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
        if !self.config.allows(0, tuning) {
            return RetryStep::new(Forward::start(inner, request), None, attempts::start);
        }
        let (request, repeater) = Repeater::keep::<P, _>(&self.copier, inner, request, call);
        let retrying = repeater.map(|repeater| Retrying::new(repeater, self.config.clone()));
        RetryStep::new(Forward::start(inner, request), retrying, attempts::start)
    }
}
