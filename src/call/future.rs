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
    /// The layer made the record. Its first poll shows whether the record is part of an enclosing call.
    New {
        is_server: bool,
    },
    /// The layer made the record, and will close it.
    Owner,
    /// The layer shares the record of a layer further out, and has this depth in it.
    Inner(u8),
    Ended,
}

struct Part {
    call: Call,
    role: Role,
    /// Whether the request came with a deadline of its own. The owner then enters that deadline whenever it runs.
    has_remote_caller: bool,
    /// Set while the layer's code runs. If it is still set on drop, that code has panicked.
    is_running: bool,
}

impl Part {
    #[inline]
    fn begin<P: Receive<Request>, Request>(command: &Command<P>, request: &mut Request) -> Self {
        match scope::enclosing(&command.state) {
            Some((record, true)) if let Some(depth) = record.enter(command.layer, P::SERVER) => {
                Self::new(record, Role::Inner(depth as u8))
            }
            enclosing => Self::own(command, request, enclosing.map(|(record, _)| record)),
        }
    }

    #[inline(never)]
    fn own<P: Receive<Request>, Request>(
        command: &Command<P>,
        request: &mut Request,
        enclosing: Option<Arc<Record>>,
    ) -> Self {
        let is_received = P::SERVER && enclosing.is_some();
        // This may be a retry, whose breaker must know that the last attempt failed.
        enclosing.inspect(|record| record.count_failure());
        let Caller { timeout, upload } = if is_received { Caller::default() } else { P::receive(request) };
        let started = Tick::now();
        let _deadline = timeout.map(|timeout| deadline::enter_nearer(Deadline::of_remote_caller(started + timeout)));
        let record = Record::new(&command.state, started, upload);
        record.set_extent(P::extent(&command.state.rules, request));
        record.enter(command.layer, P::SERVER);
        command.state.in_flight.enter();
        let mut part = Self::new(record, Role::New { is_server: P::SERVER });
        part.has_remote_caller = timeout.is_some();
        part.call.send_deadline::<P, _>(request);
        part
    }

    #[inline]
    fn new(record: Arc<Record>, role: Role) -> Self {
        Self { call: Call { record }, role, has_remote_caller: false, is_running: true }
    }

    /// Makes the record and its deadline visible to the code inside. Only the owner has to enter the record.
    #[inline]
    fn enter(&self, entry: impl FnOnce(Arc<Record>) -> Entry) -> (Option<scope::Entered>, Option<deadline::Entered>) {
        let record = &self.call.record;
        let scope = if let Role::Inner(_) = self.role { None } else { Some(scope::enter(entry(record.clone()))) };
        (scope, if self.has_remote_caller { record.deadline.map(deadline::enter_nearer) } else { None })
    }

    /// Decides whether a new record is a call of its own, or part of an enclosing call. This waits for the first poll,
    /// because a future may be made on one task and polled on another, as happens behind tower's `Buffer`.
    #[inline]
    fn resolve_role(&mut self) {
        if let Role::New { is_server } = self.role {
            self.attach(is_server);
        }
    }

    fn attach(&mut self, is_server: bool) {
        self.role = Role::Owner;
        let record = &self.call.record;
        if let Some((enclosing, _)) = scope::enclosing(&record.command)
            && (is_server || !record.is_nested_call(&enclosing))
        {
            record.attach(enclosing);
            record.command.in_flight.leave();
        }
    }

    /// Runs when the owner returns `Pending`. A failure so far is counted now, since the call may go on for long.
    fn on_pending(&self) {
        let record = &self.call.record;
        record.rejected_inside.store(false, Relaxed);
        record.has_failed_inside.store(false, Relaxed);
        record.count_failure();
    }

    /// Notes what the owner's caller receives, when that is not the service's success.
    fn note_received<P: Judge<Answer>, Answer>(&self, answer: &Answer) {
        let record = &self.call.record;
        if P::cause(answer).is_some_and(Error::is_rejection) {
            scope::mark_rejected(record);
        }
        record.note_received(Received::of(P::judge(&record.command.rules, answer)));
    }

    /// Ends a call that has no answer, because it was dropped or has panicked.
    #[cold]
    fn abandon(&mut self) {
        self.resolve_role();
        let record = &self.call.record;
        if self.is_running {
            record.report_with(Ending::Returned(Outcome::Failure), |line| {
                line.add("the service panicked");
                None
            });
        } else {
            self.call.report(Ending::Dropped);
        }
        if self.role == Role::Owner {
            record.note_received(if self.is_running { Received::Error } else { Received::Nothing });
        }
        self.end(None);
    }

    /// Ends the layer's part. `body` is the answer's body, if that is still to be read.
    #[inline]
    fn end(&mut self, body: Option<&mut BodyGuards>) {
        match std::mem::replace(&mut self.role, Role::Ended) {
            Role::Inner(depth) => self.call.record.leave(depth.into()),
            Role::New { .. } | Role::Owner => body::close(&self.call.record, body),
            Role::Ended => {}
        }
    }
}

impl Drop for Part {
    #[inline]
    fn drop(&mut self) {
        if self.role != Role::Ended {
            self.abandon();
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
                this.part.resolve_role();
                let _entered = this.part.enter(Entry::Polling);
                this.step.set(None);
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
        let part = Part::begin(command, &mut request);
        Self::new(part, |call| start(request, call))
    }

    /// Starts a part of a call whose record has been made already.
    pub(super) fn owning(record: Arc<Record>, start: impl FnOnce() -> F) -> Self {
        Self::new(Part::new(record, Role::Owner), |_| start())
    }

    #[inline]
    fn new(mut part: Part, start: impl FnOnce(&Call) -> F) -> Self {
        let _entered = part.enter(Entry::Calling);
        Self {
            step: Some(start(&part.call)),
            part: {
                part.is_running = false;
                part
            },
        }
    }
}

impl<F: Step> Future for ResponseFuture<F> {
    type Output = Answer<F>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Projection { mut step, part } = self.project();
        let running = step.as_mut().as_pin_mut().expect("a response future was polled after it had finished");
        part.resolve_role();
        part.call.record.was_polled.store(true, Relaxed);
        let entered = part.enter(Entry::Polling);
        part.is_running = true;
        let mut poll = running.poll(cx, &part.call);
        if poll.is_ready() {
            step.set(None);
        }
        part.is_running = false;
        drop(entered);
        match (&mut poll, part.role) {
            (Poll::Pending, Role::Owner) => part.on_pending(),
            (Poll::Pending, _) => {}
            (Poll::Ready(answer), Role::Owner) => {
                if !part.call.record.has_succeeded.load(Relaxed) {
                    part.note_received::<F::Protocol, _>(answer);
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
