use std::fmt;
use std::sync::Arc;

use tower::Service;
use tower_layer::Layer;

use super::respond::{Accepts, Prepare};
use super::step::{Covered, FallbackArgs, FallbackStep};
use super::{Fallback, FallbackError, FromCause, FromRequest, FromService, FromValue};
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::Command;
use crate::error::Error;
use crate::protocol::{CloneService, Plain};
use crate::settings::Setting;

/// Answers a call that the service has failed to answer. See the [module](super).
#[derive(Clone)]
pub struct FallbackLayer<F, P = Plain> {
    command: Command<P>,
    pub(crate) fallback: F,
    args: FallbackArgs,
}

impl<F, P> FallbackLayer<FromCause<F>, P> {
    /// Answers with an async function of the cause.
    #[must_use]
    pub fn new<Fut, T>(command: &Command<P>, respond: F) -> Self
    where
        F: FnOnce(Error) -> Fut + Clone,
        Fut: Future<Output = Result<T, FallbackError>>,
    {
        Self::with(command, FromCause(respond))
    }
}

impl<T: Clone, P> FallbackLayer<FromValue<T>, P> {
    /// Answers with a clone of a value.
    #[must_use]
    pub fn value(command: &Command<P>, value: T) -> Self {
        Self::with(command, FromValue(Arc::new(value)))
    }
}

impl<K, F, P> FallbackLayer<FromRequest<K, F>, P> {
    /// Answers with an async function of the cause and of what `keep` took from the request.
    ///
    /// `keep` runs on every call, so take only what is needed. The request need not be `Clone`.
    #[must_use]
    pub fn with_request<Request, Kept, Fut, T>(command: &Command<P>, keep: K, respond: F) -> Self
    where
        K: Fn(&Request) -> Kept + Clone,
        F: FnOnce(Error, Kept) -> Fut + Clone,
        Fut: Future<Output = Result<T, FallbackError>>,
    {
        Self::with(command, FromRequest(keep, respond))
    }
}

impl<S: Clone, P> FallbackLayer<FromService<S>, P> {
    /// Answers by sending a clone of the request to another service, such as a replica.
    #[must_use]
    pub fn service(command: &Command<P>, service: S) -> Self {
        Self::with(command, FromService(service))
    }
}

impl<F, P> FallbackLayer<F, P> {
    fn with(command: &Command<P>, fallback: F) -> Self {
        Self { command: command.mount(Setting::FallbackEnabled), fallback, args: FallbackArgs::default() }
    }

    /// Limits how many of the command's fallbacks run at once.
    ///
    /// # Panics
    ///
    /// If `limit` is zero or over `u32::MAX`.
    #[must_use]
    #[track_caller]
    pub fn limit(mut self, limit: usize) -> Self {
        self.args.limit = self.command.arg(Setting::FallbackLimit, limit);
        self
    }

    /// Lets a fallback that cannot see the request answer an unsafe HTTP method, such as `POST`, `PUT`, `PATCH` or
    /// `DELETE`, with a 2xx or 3xx. Use it for a request that changes nothing, such as a search that is sent by `POST`.
    ///
    /// By default such an answer counts as declined, since it would tell the caller that its write was made.
    #[must_use]
    pub fn answer_unsafe_methods(mut self, answer: bool) -> Self {
        self.args.answers_unsafe_methods = answer;
        self
    }
}

impl<S: CloneService, F: Clone, P: Clone> Layer<S> for FallbackLayer<F, P> {
    type Service = Fallback<S, F, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, F, P> Policy<S, Request> for FallbackLayer<F, P>
where
    S: Service<Request> + Clone,
    F: Prepare<Request>,
    P: Accepts<F, S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Covered<Inner<S, Request, P>, F::Prepared, Result<P::Response, P::Error>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        let start = |request| Forward::start(inner, request);
        FallbackStep::start::<P, _, _>(&self.fallback, self.args, request, call, start)
    }
}

impl<F, P> fmt::Debug for FallbackLayer<F, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackLayer").field("command", &self.command).finish_non_exhaustive()
    }
}
