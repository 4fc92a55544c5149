//! What layers leave with a response whose body is still to come.
#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "only HTTP and gRPC answers have bodies"))]

mod limits;

use std::fmt;

pub(crate) use self::limits::BodyLimits;
use self::limits::Limiter;
use crate::outcome::Outcome;

/// Something held until a body ends. Dropping it means that the reader left after a good head.
pub(crate) trait BodyGuard: Send {
    fn end(self: Box<Self>, _outcome: Outcome) {}
}

/// Innermost layer first.
type Guards = Vec<Box<dyn BodyGuard>>;

fn end(guards: Guards, outcome: Outcome) {
    for guard in guards {
        guard.end(outcome);
    }
}

#[derive(Default)]
pub struct BodyGuards {
    guards: Guards,
    limiter: Option<Box<Limiter>>,
}

impl BodyGuards {
    pub(crate) fn hold(&mut self, guard: impl BodyGuard + 'static) {
        self.guards.push(Box::new(guard));
        if let Some(limiter) = &self.limiter {
            limiter.adopt(&mut self.guards);
        }
    }

    /// Starts to time the body, keeping the stricter of each limit.
    #[inline]
    pub(crate) fn limit(&mut self, limits: BodyLimits) {
        if limits != BodyLimits::default() {
            let limiter = self.limiter.get_or_insert_with(|| Box::new(Limiter::start()));
            limiter.tighten(limits);
            limiter.adopt(&mut self.guards);
        }
    }

    #[inline]
    pub(crate) fn limiter(&mut self) -> Option<&mut Limiter> {
        self.limiter.as_deref_mut()
    }

    /// Lets go of the guards.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        if let Some(limiter) = &self.limiter {
            end(limiter.give_back(), outcome);
        }
        end(std::mem::take(&mut self.guards), outcome);
    }
}

impl fmt::Debug for BodyGuards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tail").finish_non_exhaustive()
    }
}
