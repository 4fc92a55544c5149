use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::Service;

use super::discovery;
use super::set::{Set, Unavailable};
use crate::call::{Answer, Call, Forward, Inner, Policy, Step};
use crate::command::Command;
use crate::error::{Error, ErrorKind};
use crate::protocol::Protocol;
use crate::runtime::clock::{MILLISECOND, Tick};
use crate::runtime::sync::Mutex;
use crate::runtime::timer::Timer;
use crate::settings::{Arg, Setting};

/// How often a call that waits for the first endpoint polls discovery again.
const DISCOVERY_INTERVAL: u64 = 10 * MILLISECOND;

/// The policy of [`Replicas`](super::Replicas), whose stacks are `S`.
#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Balancer<S, P> {
    pub(super) command: Command<P>,
    pub(super) set: Arc<Mutex<Set<S>>>,
}

impl<S: Service<Request> + Clone, Request, P: Protocol<S, Request>> Policy<(), Request> for Balancer<S, P> {
    type Protocol = P;
    type Response = P::Response;
    type Error = P::Error;
    type Step = ReplicaStep<Inner<S, Request, P>, S, Request>;

    fn command(&self) -> &Command<P> {
        &self.command
    }

    /// The replica is chosen at the first poll. Before that, an attempt does not know which call it belongs to.
    fn start(&self, (): &mut (), request: Request, _: &Call) -> Self::Step {
        let (set, request) = (self.set.clone(), Some(request));
        ReplicaStep::Choosing { choosing: Choosing { set, pause: None }, request, start: Forward::start }
    }
}

#[allow(missing_debug_implementations, reason = "users cannot name it")]
pub struct Choosing<S> {
    set: Arc<Mutex<Set<S>>>,
    pause: Option<(Timer, Tick)>,
}

impl<S: Clone> Choosing<S> {
    fn poll(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Result<S, Error>> {
        let (command, tried) = (call.command(), call.replicas_tried());
        loop {
            if let Some((timer, until)) = &mut self.pause {
                ready!(timer.poll(cx, *until, DISCOVERY_INTERVAL));
            }
            discovery::update(&self.set);
            let mut set = self.set.lock();
            let none_left = || command.rules.error(ErrorKind::CircuitOpen);
            match set.choose(tried.load(Relaxed)) {
                Ok((bit, stack)) => {
                    tried.fetch_or(bit, Relaxed);
                    return Poll::Ready(Ok(stack.clone()));
                }
                Err(Unavailable::AllEjected(wait)) => return Poll::Ready(Err(none_left().with_retry_after(wait))),
                Err(Unavailable::AllInvalid(cause)) => return Poll::Ready(Err(command.rules.build_error(cause))),
                Err(Unavailable::NoEndpoints) => {
                    let now = Tick::now();
                    if now.since(call.started()) >= command.tuning.get(Setting::TimeoutDuration, Arg::NONE) {
                        return Poll::Ready(Err(none_left().with_source("discovery has listed no endpoint")));
                    }
                    self.pause = Some((Timer::default(), now + DISCOVERY_INTERVAL));
                }
            }
        }
    }
}

pin_project! {
    #[project = Projected]
    pub enum ReplicaStep<F, S, Request> {
        Choosing { choosing: Choosing<S>, request: Option<Request>, start: fn(&mut S, Request) -> F },
        Called { #[pin] step: F },
    }
}

impl<F: Step, S: Clone, Request> Step for ReplicaStep<F, S, Request> {
    type Response = F::Response;
    type Error = F::Error;
    type Protocol = F::Protocol;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>, call: &Call) -> Poll<Answer<F>> {
        loop {
            let step = match self.as_mut().project() {
                Projected::Called { step } => return step.poll(cx, call),
                Projected::Choosing { choosing, request, start } => match ready!(choosing.poll(cx, call)) {
                    Ok(mut stack) => start(&mut stack, request.take().expect("a call is made once")),
                    Err(error) => return Poll::Ready(call.reject::<F::Protocol, _>(error)),
                },
            };
            self.set(Self::Called { step });
        }
    }
}
