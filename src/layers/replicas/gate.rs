//! The outermost layer of every replica's stack.

use std::sync::OnceLock;

use tower::Service;

use crate::call::{Call, Forward, Inner, Policy};
use crate::command::Command;
use crate::command::circuit::BreakerArgs;
use crate::protocol::Protocol;
use crate::settings::Setting;

/// Whether the gate acts as the breaker. The command remembers this from its first stack, because the gate mounts the
/// breaker's settings itself, so a replacement stack would always seem to have a breaker.
#[derive(Default)]
struct IsBreaker(OnceLock<bool>);

/// Admits a call that the balancer has given to this replica. If the stack has no breaker, the gate runs the circuit.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct ReplicaGate<P> {
    command: Command<P>,
    is_breaker: bool,
}

impl<P> ReplicaGate<P> {
    /// The command's stack must already have been built.
    pub(super) fn new(command: &Command<P>) -> Self {
        let has_breaker = command.state.tuning.has_layer(Setting::BreakerEnabled.section());
        let is_breaker = *command.state.extension::<IsBreaker>().0.get_or_init(|| !has_breaker);
        Self { command: command.mount(Setting::BreakerEnabled), is_breaker }
    }
}

impl<P> Clone for ReplicaGate<P> {
    fn clone(&self) -> Self {
        Self { command: self.command.clone(), ..*self }
    }
}

impl<S: Service<Request> + Clone, Request, P: Protocol<S, Request>> Policy<S, Request> for ReplicaGate<P> {
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = Inner<S, Request, P>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    fn start(&self, inner: &mut S, request: Request, call: &Call) -> Self::Step {
        // Another thread may have opened the circuit since the choice. As a probe, the call still passes.
        call.become_probe();
        if self.is_breaker {
            let _ = self.command.circuit().admit(call.started(), || call.id(), &BreakerArgs::NONE);
        }
        Forward::start(inner, request)
    }
}
