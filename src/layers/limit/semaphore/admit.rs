//! Decides whether a call gets a permit, waits for one, or is turned away.

use tower::Service;

use super::queue::{Place, QueueStep, Queued};
use crate::call::{Call, Forward, Inner};
use crate::command::Permits;
use crate::layers::limit::priority::Priority;
use crate::layers::limit::streams::{self, Admission};
use crate::layers::limit::{Arrival, PermitStep, TryAcquire, YieldStep};
use crate::protocol::Role;
use crate::runtime::clock::Tick;
use crate::settings::{Arg, Setting};

/// What a semaphore starts once a call has its permit, which may be long after the layer's `call`.
pub trait Next<S, Request, P>: Copy {
    type Step;

    /// `since` is the time from which a timeout counts.
    fn start(self, since: Tick, inner: &mut S, request: Request, call: &Call) -> Self::Step;
}

/// Calls the inner service.
#[derive(Clone, Copy, Debug)]
pub struct CallInner;

impl<S: Service<Request> + Clone, Request, P> Next<S, Request, P> for CallInner {
    type Step = Inner<S, Request, P>;

    #[inline]
    fn start(self, _: Tick, inner: &mut S, request: Request, _: &Call) -> Self::Step {
        Forward::start(inner, request)
    }
}

/// The step of a semaphore whose [`Next`] is `N`, and starts the step `F`.
pub(crate) type SemaphoreStep<F, N, S, Request> = YieldStep<QueueStep<F, N, S, Request>, (LimitArgs, N), S, Request>;

/// The arguments of one semaphore layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct LimitArgs {
    pub(super) limit: Arg,
    pub(super) queue: Arg,
    pub(super) max_wait: Arg,
    pub(super) max_streams: Arg,
}

impl LimitArgs {
    #[inline]
    pub(crate) fn start<N: Next<S, Request, P>, S: Clone, Request, P: Role>(
        self,
        next: N,
        priority: Priority,
        inner: &mut S,
        request: Request,
        call: &Call,
    ) -> SemaphoreStep<N::Step, N, S, Request> {
        YieldStep::start::<P>(Setting::SemaphoreEnabled, admit, (self, next), priority, inner, request, call)
    }

    /// Takes a place in the queue, if there is a queue and it has room.
    #[cold]
    fn join_queue(self, call: &Call) -> Option<Place> {
        let tuning = &call.command().tuning;
        let length = Some(tuning.get(Setting::SemaphoreQueue, self.queue)).filter(|length| *length > 0)?;
        Place::take(self.limit, length, tuning.get(Setting::SemaphoreMaxWait, self.max_wait), call)
    }
}

#[inline]
fn admit<N: Next<S, Request, P>, S: Clone, Request, P>(
    (args, next): (LimitArgs, N),
    Arrival { priority, .. }: Arrival,
    inner: &mut S,
    request: Request,
    call: &Call,
) -> QueueStep<N::Step, N, S, Request> {
    let tuning = &call.command().tuning;
    let permit = match streams::admit(Setting::SemaphoreEnabled, Setting::SemaphoreMaxStreams, args.max_streams, call) {
        Admission::Stream => None,
        Admission::Full => return QueueStep::Decided { step: PermitStep::Full },
        Admission::NeedsPermit => {
            match TryAcquire::new(priority.share(Permits::fixed_limit(tuning, args.limit), tuning), call) {
                TryAcquire::Granted(permit) => Some(permit),
                TryAcquire::Full
                    if priority == Priority::Normal
                        && let Some(place) = args.join_queue(call) =>
                {
                    let call = Some((next, inner.clone(), request));
                    return QueueStep::Queued { queued: Box::new(Queued { place, start: N::start, call }) };
                }
                TryAcquire::Full | TryAcquire::Refused => return QueueStep::Decided { step: PermitStep::Full },
            }
        }
    };
    QueueStep::Decided { step: PermitStep::Running { inner: next.start(call.started(), inner, request, call), permit } }
}
