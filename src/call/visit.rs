//! A layer's view of its call for the length of one `call` or `poll`.
//!
//! Two cases are nearly all: an inner layer finds its command's frame on top, and an owner finds no frame.
//! Those are inlined into each layer, and every other goes through one function that is not.

use std::{fmt, mem};

use super::frame::{self, Entry, HIDDEN, Inside, NOT_OFFERED, VACANT};
use super::record::{self, Record};
use crate::Action;
use crate::circuit::CallId;
use crate::clock::Tick;
use crate::command::{Handle, State};
use crate::context::deadline;
use crate::protocol::{Caller, Receive, Tail};
use crate::settings::Setting;

/// While this lives, the command's frame is on top whenever the layer's own code runs.
///
/// It is only dropped by a panic: every other way out consumes it.
pub struct Call<'a> {
    pub(super) command: &'a Handle,
    pub(super) record: &'a mut Record,
    entry: Entry,
    /// What the frame said on entry, which is for a layer further out.
    heard_outside: Inside,
}

/// Readies the frame for a `call` that no layer further out is making just now.
#[inline(never)]
fn start_attempt(command: &State) -> Entry {
    let entry = Entry::enter(command.key());
    if entry.is_new() {
        let id = frame::next_call_id();
        frame::top(|frame| frame.open(command.key(), id));
        command.meter.enter();
    } else if let (id, Some(earlier)) = frame::top(|frame| (frame.call.get(), frame.report.take())) {
        // This attempt's breaker must know how the last one went.
        record::commit(command, id, earlier);
    }
    if frame::top(|frame| frame.started.get()) == NOT_OFFERED {
        let now = Tick::now();
        frame::top(|frame| frame.started.set(now));
    }
    entry
}

impl<'a> Call<'a> {
    /// Enters for a layer's `call`.
    #[inline]
    pub(super) fn begin(command: &'a Handle, record: &'a mut Record) -> Self {
        let is_direct = frame::top(|frame| frame.command.get() == command.key() && frame.started.get() != NOT_OFFERED);
        let entry = if is_direct { Entry::Found } else { start_attempt(command) };
        record.owns = entry.is_new();
        let heard_outside = frame::top(|frame| {
            (record.id, record.started) = (frame.call.get(), frame.started.get());
            frame.inside.replace(Inside::Quiet)
        });
        Self { command, record, entry, heard_outside }
    }

    /// Leaves after a layer's `call`.
    #[inline]
    pub(super) fn begun(self) {
        self.record.inside = Inside::Running;
        self.record.direct = frame::top(|frame| {
            frame.started.set(NOT_OFFERED);
            frame.inside.replace(Inside::Running) == Inside::Running
        });
        self.leave();
    }

    /// Enters for a poll.
    #[inline]
    pub(super) fn resume(command: &'a Handle, record: &'a mut Record) -> Self {
        let on_top = frame::top(|frame| frame.command.get());
        let (entry, heard_outside) = if on_top == command.key() && !record.owns {
            record.id = frame::top(|frame| frame.call.get());
            (Entry::Found, frame::top(|frame| frame.inside.replace(Inside::Quiet)))
        } else if on_top == VACANT && record.owns && record.rare.is_none() {
            frame::top(|frame| frame.open(command.key(), record.id));
            (Entry::Opened, Inside::Quiet)
        } else {
            record.enter(command)
        };
        record.polled = true;
        Self { command, record, entry, heard_outside }
    }

    /// Leaves after a poll that was pending.
    #[inline]
    pub(super) fn pause(mut self) {
        self.pass_on_what_was_heard();
        self.leave();
    }

    /// Leaves after the last poll. `tail` is the answer's, if its body is still to come.
    #[inline]
    pub(super) fn finish(mut self, tail: Option<&mut Tail>) {
        self.pass_on_what_was_heard();
        let mut this = mem::ManuallyDrop::new(self);
        let (command, entry) = (this.command, this.entry);
        if entry != Entry::Found {
            this.record.finish(command, entry, tail);
        }
    }

    #[inline]
    fn pass_on_what_was_heard(&mut self) {
        frame::top(|frame| match frame.inside.get() {
            Inside::Quiet => frame.inside.set(self.heard_outside),
            heard => self.record.inside = heard,
        });
    }

    #[inline]
    fn leave(self) {
        let mut this = mem::ManuallyDrop::new(self);
        let (command, entry) = (this.command, this.entry);
        match entry {
            Entry::Found => {}
            Entry::Opened if this.record.rare.is_none() && frame::top(|frame| frame.report.get().is_none()) => {
                Entry::Opened.leave();
            }
            _ => this.record.pause(command, entry),
        }
    }

    /// Has the owner look at the request.
    #[inline]
    pub(super) fn receive<P: Receive<Request>, Request>(&mut self, request: &mut Request) {
        if !self.is_owner() {
            return;
        }
        let Caller { patience, upload } = P::receive(request);
        if patience.is_some() || upload.is_some() {
            let rare = self.record.rare.get_or_insert_default();
            rare.remote_deadline = patience.map(|patience| self.record.started + patience);
            rare.upload = upload;
            self.record.show_remote_deadline();
        }
        self.send_deadline::<P, _>(request);
    }
}

impl Call<'_> {
    #[inline]
    pub(crate) fn command(&self) -> &Handle {
        self.command
    }

    #[inline]
    pub(crate) fn id(&self) -> CallId {
        self.record.id
    }

    /// When this layer was called.
    #[inline]
    pub(crate) fn started(&self) -> Tick {
        self.record.started
    }

    /// Whether no layer of this command is outside this one.
    #[inline]
    pub(crate) fn is_owner(&self) -> bool {
        self.entry.is_new()
    }

    /// Tells the service, where the protocol can, how long the enclosing deadline leaves it.
    #[inline]
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request) {
        P::send_deadline(request, || {
            let deadline = deadline::current().filter(|_| self.command.is(Setting::DeadlineSend))?;
            Some(deadline.at.since(Tick::now()))
        });
    }

    /// Counts something that the layer did.
    pub(crate) fn act(&self, action: Action) {
        record::act(self.command, self.id(), Tick::now(), action);
    }

    /// Runs code whose own use of this command is a call of its own.
    #[inline]
    pub(crate) fn apart<R>(&mut self, run: impl FnOnce() -> R) -> R {
        struct Unhide(usize);
        impl Drop for Unhide {
            fn drop(&mut self) {
                frame::top(|frame| frame.command.set(self.0));
            }
        }
        frame::top(|frame| frame.command.set(HIDDEN));
        let _unhide = Unhide(self.command.key());
        run()
    }

    /// Takes the permit that a semaphore further out holds for this call, if it has one to spare.
    #[inline]
    #[allow(clippy::unused_self, reason = "a call at hand shows that its frame is on top")]
    pub(crate) fn borrow_permit(&mut self) -> bool {
        frame::top(|frame| frame.spare_permit.take())
    }

    #[inline]
    #[allow(clippy::unused_self, reason = "a call at hand shows that its frame is on top")]
    pub(crate) fn return_permit(&mut self) {
        frame::top(|frame| frame.spare_permit.set(true));
    }

    /// Runs what is inside a semaphore. `spare` says whether its permit is free to borrow, before and after.
    #[inline]
    pub(crate) fn lend_permit<R>(&mut self, spare: &mut bool, run: impl FnOnce(&mut Self) -> R) -> R {
        struct Recall<'a>(&'a mut bool);
        impl Drop for Recall<'_> {
            #[inline]
            fn drop(&mut self) {
                *self.0 = frame::top(|frame| frame.spare_permit.replace(*self.0));
            }
        }
        *spare = frame::top(|frame| frame.spare_permit.replace(*spare));
        let _recall = Recall(spare);
        run(self)
    }
}

impl Drop for Call<'_> {
    #[cold]
    fn drop(&mut self) {
        frame::top(|frame| frame.started.set(NOT_OFFERED));
        self.report_panic();
        self.pass_on_what_was_heard();
        self.record.finish(self.command, self.entry, None);
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(f)
    }
}
