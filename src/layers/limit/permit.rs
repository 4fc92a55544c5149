//! What a call holds while it runs, or while it waits to.

use std::sync::Arc;
use std::task::{Context, Poll};

use crate::call::{Call, Permit};
use crate::command::State;
use crate::command::Ticket;
use crate::context::deadline;
use crate::runtime::clock::Tick;
use crate::runtime::timer::Timer;
use crate::settings::Arg;

/// What a limit says to a call.
pub(crate) enum Entry {
    Granted(Permit),
    /// There is no room now, but it could wait for some.
    Full,
    /// There is no room, and the permit that it holds further out would keep it so.
    Refused,
}

impl Entry {
    #[inline]
    pub(crate) fn ask(limit: u64, call: &Call) -> Self {
        if let Some(permit) = Permit::shared(call) {
            return if permit.is_within(limit) { Self::Granted(permit) } else { Self::Refused };
        }
        let command = call.command();
        if command.permits.try_take(limit) || command.permits.try_take_past_queue(limit, &command.tuning) {
            Self::Granted(Permit::taken(call))
        } else {
            Self::Full
        }
    }
}

/// A place in the queue for a permit.
pub(crate) struct Place {
    command: Arc<State>,
    /// `None` once it has become a permit.
    ticket: Option<Ticket>,
    timer: Timer,
    since: Tick,
    until: Tick,
}

impl Place {
    /// `None` if `length` calls wait already.
    pub(crate) fn take(limit: Arg, length: u64, max_wait: u64, call: &Call) -> Option<Self> {
        let (command, since) = (call.command(), call.started());
        let ticket = command.permits.join(limit, length, &command.tuning)?;
        call.enqueue();
        // A timeout that enforces the deadline ends the wait itself.
        let deadline = deadline::current().filter(|deadline| !deadline.is_enforced);
        let until = deadline.map_or(since + max_wait, |deadline| deadline.at.min(since + max_wait));
        Some(Self { command: command.clone(), ticket: Some(ticket), timer: Timer::default(), since, until })
    }

    /// Gives `None` if the time is up.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Option<Permit>> {
        if self.ticket.take_if(|ticket| self.command.permits.is_served(*ticket, cx.waker())).is_some() {
            call.dequeue();
            return Poll::Ready(Some(Permit::taken(call)));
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
