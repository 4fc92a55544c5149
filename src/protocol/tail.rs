//! What layers leave with a response whose body is still to come.

use std::fmt;

use crate::Outcome;

/// Something held until a body ends. Dropping it means that the reader left after a good head.
pub(crate) trait Guard: Send {
    fn end(self: Box<Self>, _outcome: Outcome) {}
}

/// Bounds on a body, in nanoseconds. Zero means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BodyLimits {
    pub(crate) idle: u64,
    pub(crate) total: u64,
}

#[derive(Default)]
pub struct Tail {
    guards: Vec<Box<dyn Guard>>,
    pub(crate) limits: BodyLimits,
}

impl Tail {
    pub(crate) fn hold(&mut self, guard: impl Guard + 'static) {
        self.guards.push(Box::new(guard));
    }

    /// Keeps the stricter of each limit.
    pub(crate) fn limit(&mut self, limits: BodyLimits) {
        let stricter = |old: u64, new: u64| if old == 0 || new == 0 { old.max(new) } else { old.min(new) };
        self.limits = BodyLimits {
            idle: stricter(self.limits.idle, limits.idle),
            total: stricter(self.limits.total, limits.total),
        };
    }

    /// Lets go of the guards, innermost layer first.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        self.guards.drain(..).for_each(|guard| guard.end(outcome));
    }
}

impl fmt::Debug for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tail").field("limits", &self.limits).finish_non_exhaustive()
    }
}
