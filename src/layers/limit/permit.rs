//! What a call holds while it runs, or while it waits to.

use std::task::{Context, Poll};

use crate::call::Call;
use crate::command::Handle;
use crate::command::Ticket;
use crate::context::deadline;
use crate::protocol::Guard;
use crate::runtime::clock::Tick;
use crate::runtime::timer::Timer;
use crate::settings::Arg;

#[derive(Debug)]
pub struct Permit(Handle);

impl Permit {
    /// For a call that is already running, and so cannot be refused.
    #[cold]
    pub(super) fn force(command: &Handle) -> Self {
        command.permits.try_take(u64::MAX);
        Self(command.clone())
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if self.0.permits.give_back() {
            self.0.permits.serve(&self.0.tuning);
        }
    }
}

impl Guard for Permit {}

/// What a limit says to a call.
pub(crate) enum Entry {
    /// It may run. It has no permit of its own if a limit further out already holds one for it.
    Granted(Option<Permit>),
    /// There is no room now, but it could wait for some.
    Full,
    /// There is no room, and the permit that it holds further out would keep it so.
    Refused,
}

impl Entry {
    #[inline]
    pub(crate) fn ask(limit: u64, call: &mut Call<'_>) -> Self {
        if call.borrow_permit() {
            if call.command().permits.taken() <= limit {
                return Self::Granted(None);
            }
            call.return_permit();
            return Self::Refused;
        }
        let command = call.command();
        if command.permits.try_take(limit) || command.permits.try_take_past_queue(limit, &command.tuning) {
            Self::Granted(Some(Permit(command.clone())))
        } else {
            Self::Full
        }
    }
}

/// A place in the queue for a permit.
pub(crate) struct Place {
    command: Handle,
    /// `None` once it has become a permit.
    ticket: Option<Ticket>,
    timer: Timer,
    since: Tick,
    until: Tick,
}

impl Place {
    /// `None` if `length` calls wait already.
    pub(crate) fn take(limit: Arg, length: u64, max_wait: u64, call: &Call<'_>) -> Option<Self> {
        let (command, since) = (call.command(), call.started());
        let ticket = command.permits.join(limit, length, &command.tuning)?;
        // A timeout that enforces the deadline ends the wait itself.
        let deadline = deadline::current().filter(|deadline| !deadline.is_enforced());
        let until = deadline.map_or(since + max_wait, |deadline| deadline.at.min(since + max_wait));
        Some(Self { command: command.clone(), ticket: Some(ticket), timer: Timer::default(), since, until })
    }

    /// Gives `None` if the time is up.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Permit>> {
        if self.ticket.take_if(|ticket| self.command.permits.is_served(*ticket, cx.waker())).is_some() {
            return Poll::Ready(Some(Permit(self.command.clone())));
        }
        self.timer.poll(cx, self.until, self.until.since(self.since)).map(|()| None)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.command.permits.leave(ticket, &self.command.tuning);
        }
    }
}
