use tower::Service;
use tower_layer::Layer;
use tracing::field;

use super::Span;
use super::step::SpanStep;
use crate::call::{Call, Forward, Guarded, Inner, Policy};
use crate::command::{Command, LayerTag};
use crate::protocol::{CloneService, Plain, Protocol};

/// Gives each call a span. See the [module](super).
#[derive(Clone, Debug)]
pub struct SpanLayer<P = Plain> {
    command: Command<P>,
}

impl<P> SpanLayer<P> {
    /// Creates a layer that gives each call of this command a span.
    #[must_use]
    pub fn new(command: &Command<P>) -> Self {
        Self { command: command.for_layer(LayerTag::new()) }
    }
}

impl<S: CloneService, P: Clone> Layer<S> for SpanLayer<P> {
    type Service = Span<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded::new(self.clone(), inner)
    }
}

impl<S, Request, P> Policy<S, Request> for SpanLayer<P>
where
    S: Service<Request> + Clone,
    P: Protocol<S, Request>,
{
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = SpanStep<Inner<S, Request, P>>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    #[inline]
    fn start(&self, inner: &mut S, request: Request, _: &Call) -> Self::Step {
        let name = self.command.name();
        let span = tracing::info_span!(target: "tower_hystrix::span", "call", command = name, outcome = field::Empty);
        SpanStep::start(span, || Forward::start(inner, request))
    }
}
