//! The inner part of a call, run away from its caller: on a pool's thread, or shared between callers.

use std::any::Any;
use std::mem;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, future};
use pin_project_lite::pin_project;
use tower::Service;

use super::ending::Rare;
use super::frame::{self, Entry, Frame, HIDDEN, Inside, Side};
use super::{Call, Guarded, report};
use crate::command::{Command, Handle};
use crate::context::RequestContext;
use crate::context::deadline::{self, Deadline};
use crate::protocol::Protocol;

/// What a detached call came to: its answer or its panic, and the reports that its caller must `rejoin`.
pub(crate) type Landed<Answer> = (Result<Answer, Box<dyn Any + Send>>, Detached);

/// Copies of the caller's frames, which collect reports that nobody counts until they are carried back.
/// If the caller has left by then, it has been counted already, and they are dropped.
pub(crate) struct Detached {
    top: Frame,
    side: Side,
    pub(crate) deadline: Option<Deadline>,
    pub(crate) context: Option<RequestContext>,
}

impl Detached {
    /// `held` stands for the pool or shared call that the work is about to run in.
    pub(crate) fn new(_: &Call<'_>, held: usize) -> Self {
        let copy = |frame: &Frame| Frame {
            key: frame.key.clone(),
            command: frame.command().map(Handle::into_arc).into(),
            rare: Rare::copy_of(frame).into(),
            call: frame.call.clone(),
            spare_permit: frame.spare_permit.take().into(),
            ..Frame::vacant()
        };
        let side = frame::side(|side| Side {
            frames: side.frames.iter().filter(|frame| frame.key.get() != HIDDEN).map(copy).collect(),
            held: side.held.iter().copied().chain([held]).collect(),
            degraded: false,
        });
        Self { top: frame::top(copy), side, deadline: deadline::current(), context: RequestContext::current() }
    }

    /// Readies, calls, polls and drops the service with these frames in place, starting at the first poll.
    pub(crate) fn call<S, Request, P>(
        self,
        command: Command<P>,
        inner: S,
        request: Request,
    ) -> impl Future<Output = Landed<Result<P::Response, P::Error>>>
    where
        S: Service<Request> + Clone,
        P: Protocol<S, Request>,
    {
        let call = future::lazy(move |_| Guarded::new(command, inner).call(request)).flatten();
        Away { future: Some(AssertUnwindSafe(call).catch_unwind()), detached: Some(self) }
    }

    /// Whether a fallback or a stale entry had a part in the answer.
    pub(crate) fn is_degraded(&self) -> bool {
        self.side.degraded
    }

    /// Hands the reports to the frames of the caller, as if the work had run in its poll.
    pub(crate) fn rejoin(self, _: &mut Call<'_>) {
        if self.side.degraded {
            frame::mark_degraded();
        }
        for carried in self.frames() {
            let entry = Entry::enter(carried.key.get());
            // The caller that took over a shared call may not be inside every command that its first caller was.
            if !entry.is_new() {
                frame::top(|frame| carry_back(carried, frame));
            }
            entry.leave();
        }
    }

    fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.side.frames.iter().chain([&self.top])
    }

    fn swap(&mut self) {
        frame::top(|top| top.swap(&self.top));
        frame::side(|side| mem::swap(side, &mut self.side));
    }

    fn enter<R>(&mut self, run: impl FnOnce() -> R) -> R {
        struct SwapBack<'a>(&'a mut Detached);
        impl Drop for SwapBack<'_> {
            fn drop(&mut self) {
                self.0.swap();
            }
        }
        let (_deadline, context) = (deadline::enter(self.deadline), self.context.clone());
        self.swap();
        let _swap_back = SwapBack(self);
        RequestContext::enter(context, run)
    }
}

fn carry_back(carried: &Frame, frame: &Frame) {
    if let Some(command) = carried.command.take().filter(|_| carried.call != frame.call) {
        command.circuit().rename(carried.call.get(), frame.call.get());
    } else if carried.spare_permit.get() {
        frame.spare_permit.set(true);
    }
    if let Some(report) = carried.report.take() {
        // A shared call ran with no deadline, though its request may have told the service of one.
        report::replace(frame, report::blamed(report));
    }
    if !matches!(carried.inside.get(), Inside::Quiet | Inside::Running) {
        frame.hear(carried.inside.get());
        frame.direct.set(true);
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        // The work may have become a probe after its caller had left, and nobody will now say how that went.
        for frame in self.frames().filter(|frame| frame.inside.get() != Inside::Quiet) {
            if let Some(command) = frame.command.take() {
                command.circuit().end_lease(frame.call.get());
            }
        }
    }
}

pin_project! {
    struct Away<F> {
        #[pin]
        future: Option<F>,
        detached: Option<Detached>,
    }

    impl<F> PinnedDrop for Away<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(detached) = this.detached {
                // Commands inside learn from this whether a timeout cut them.
                detached.deadline = deadline::current().or(detached.deadline);
                detached.enter(|| this.future.set(None));
            }
        }
    }
}

impl<F: Future> Future for Away<F> {
    type Output = (F::Output, Detached);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const FINISHED: &str = "a detached call is not polled after it is ready";
        let mut this = self.project();
        let output = ready!(this.detached.as_mut().expect(FINISHED).enter(|| {
            let output = ready!(this.future.as_mut().as_pin_mut().expect(FINISHED).poll(cx));
            this.future.set(None);
            Poll::Ready(output)
        }));
        Poll::Ready((output, this.detached.take().expect(FINISHED)))
    }
}
