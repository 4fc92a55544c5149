//! A layer's part in a call, from its `call` to its end.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::record::Record;
use super::scope::{self, Entry};
use super::{Answer, Call, Ending, Step, body};
use crate::command::Command;
use crate::context::deadline::{self, Deadline};
use crate::error::Error;
use crate::metrics::Received;
use crate::outcome::Outcome;
use crate::protocol::{BodyGuards, Caller, Judge, Receive};
use crate::runtime::clock::Tick;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It made the record. At its first poll, that may turn out to be part of an enclosing call.
    New {
        is_server: bool,
    },
    Owner,
    /// It shares the record of a layer further out, at this depth.
    Inner(u8),
    Ended,
}

struct Part {
    call: Call,
    role: Role,
    /// Whether the record's deadline is that of the request's own caller, which the owner shows to what is inside.
    has_remote_caller: bool,
}

impl Part {
    #[inline]
    fn begin<P: Receive<Request>, Request>(command: &Command<P>, request: &mut Request) -> Self {
        let enclosing = scope::enclosing(&command.state);
        let is_received = P::SERVER && enclosing.is_some();
        if let Some((record, is_calling)) = enclosing {
            if is_calling && let Some(depth) = record.enter(command.layer, P::SERVER) {
                return Self::new(record, Role::Inner(depth as u8));
            }
            // If this is another attempt, its breaker must know how the last one went.
            record.count_failure();
        }
        let Caller { timeout, upload } = if is_received { Caller::default() } else { P::receive(request) };
        let started = Tick::now();
        let _deadline = timeout.map(|timeout| deadline::enter_nearer(Deadline::of_remote_caller(started + timeout)));
        let record = Record::new(&command.state, started, upload);
        record.set_extent(P::extent(&command.state.rules, request));
        record.enter(command.layer, P::SERVER);
        command.state.meter.callers.enter();
        let part =
            Self { has_remote_caller: timeout.is_some(), ..Self::new(record, Role::New { is_server: P::SERVER }) };
        part.call.send_deadline::<P, _>(request);
        part
    }

    fn new(record: Arc<Record>, role: Role) -> Self {
        Self { call: Call { record }, role, has_remote_caller: false }
    }

    /// Runs the layer's code with the record in scope. A panic in it ends the call as a failure.
    #[inline]
    fn run<R>(&mut self, entry: fn(Arc<Record>) -> Entry, run: impl FnOnce(&Call) -> R) -> R {
        struct OnPanic<'a>(Option<&'a mut Part>);
        impl Drop for OnPanic<'_> {
            #[inline]
            fn drop(&mut self) {
                if let Some(part) = &mut self.0 {
                    part.settle();
                    part.call.record.report_with(Ending::Returned(Outcome::Failure), |line| {
                        line.add("the service panicked");
                        None
                    });
                    part.hand_over(Received::Error);
                    part.end(None);
                }
            }
        }
        let mut on_panic = OnPanic(Some(self));
        let result = on_panic.0.as_ref().expect("it has just been set").in_scope(entry, run);
        on_panic.0 = None;
        result
    }

    #[inline]
    fn in_scope<R>(&self, entry: fn(Arc<Record>) -> Entry, run: impl FnOnce(&Call) -> R) -> R {
        let record = &self.call.record;
        // Middleware may have moved an inner layer's future to another task.
        let is_in_scope = matches!(self.role, Role::Inner(_)) && scope::contains(record);
        let _scope = (!is_in_scope).then(|| scope::enter(entry(record.clone())));
        let _deadline = record.deadline.filter(|_| self.has_remote_caller).map(deadline::enter_nearer);
        run(&self.call)
    }

    /// Settles whether a new record is a call of its own. That waits for the first poll, because its future may be made
    /// on one task and polled on another, as behind tower's `Buffer`.
    #[inline]
    fn settle(&mut self) {
        let Role::New { is_server } = self.role else { return };
        self.role = Role::Owner;
        let record = &self.call.record;
        if let Some((enclosing, _)) = scope::enclosing(&record.command)
            && (is_server || !record.is_nested_call(&enclosing))
        {
            record.attach(enclosing);
            record.command.meter.callers.withdraw();
        }
    }

    fn hand_over(&self, received: Received) {
        if self.role == Role::Owner {
            self.call.record.hand_over(received);
        }
    }

    /// `body` is that of the answer, if it is still to come.
    #[inline]
    fn end(&mut self, body: Option<&mut BodyGuards>) {
        match std::mem::replace(&mut self.role, Role::Ended) {
            Role::Inner(depth) => self.call.record.leave(depth.into()),
            Role::New { .. } | Role::Owner => body::close(&self.call.record, body),
            Role::Ended => {}
        }
    }
}

pin_project! {
    /// The future of every [`Guarded`](super::Guarded) service. Dropping it cancels the call.
    #[must_use = "futures do nothing unless polled"]
    #[project = Projection]
    pub struct ResponseFuture<F> {
        #[pin]
        step: Option<F>,
        part: Part,
    }

    impl<F> PinnedDrop for ResponseFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.part.role != Role::Ended {
                this.part.settle();
                this.part.run(Entry::Polling, |_| this.step.set(None));
                this.part.call.report(Ending::Dropped);
                this.part.hand_over(Received::Nothing);
                this.part.end(None);
            }
        }
    }
}

impl<F> ResponseFuture<F> {
    /// Takes a request into a layer of this command.
    #[inline]
    pub(super) fn start<P: Receive<Request>, Request>(
        command: &Command<P>,
        mut request: Request,
        start: impl FnOnce(Request, &Call) -> F,
    ) -> Self {
        let mut part = Part::begin(command, &mut request);
        Self { step: Some(part.run(Entry::Calling, |call| start(request, call))), part }
    }

    /// Starts the part of a call that this record was made for.
    pub(super) fn owning(record: Arc<Record>, start: impl FnOnce() -> F) -> Self {
        let mut part = Part::new(record, Role::Owner);
        Self { step: Some(part.run(Entry::Calling, |_| start())), part }
    }
}

impl<F: Step> Future for ResponseFuture<F> {
    type Output = Answer<F>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Projection { mut step, part } = self.project();
        assert!(part.role != Role::Ended, "a response future was polled after it had finished");
        part.settle();
        part.call.record.was_polled.store(true, Relaxed);
        let mut poll = part.run(Entry::Polling, |call| {
            let poll = step.as_mut().as_pin_mut().expect("a call that has not ended has its step").poll(cx, call);
            if poll.is_ready() {
                step.set(None);
            }
            poll
        });
        match (&mut poll, part.role) {
            (Poll::Pending, Role::Owner) => {
                part.call.record.rejected_inside.store(false, Relaxed);
                part.call.record.has_failed_inside.store(false, Relaxed);
                part.call.count_failure();
            }
            (Poll::Pending, _) => {}
            (Poll::Ready(answer), Role::Owner) => {
                let record = &part.call.record;
                if !record.has_succeeded.load(Relaxed) {
                    if F::Protocol::cause(answer).is_some_and(Error::is_rejection) {
                        scope::mark_rejected(&record.command);
                    }
                    record.hand_over(Received::of(F::Protocol::judge(&record.command.rules, answer)));
                }
                part.end(F::Protocol::body_guards(answer));
            }
            (Poll::Ready(_), _) => part.end(None),
        }
        poll
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
