//! What a caller can do to make a healthy service look sick.

use std::sync::Arc;

use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

#[derive(Debug, Default)]
pub struct Caller {
    /// The nanoseconds that a remote caller allows.
    pub(crate) timeout: Option<u64>,
    /// The request's body, if the caller is still sending it.
    pub(crate) upload: Option<Arc<dyn Upload>>,
}

/// Who held a call up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Delay {
    #[default]
    Service,
    Caller,
    /// The request's body was open, and nobody can tell whether the service was waiting for it.
    Unknown,
}

pub(crate) trait Upload: std::fmt::Debug + Send + Sync {
    /// To whom a call that ran between these times owes its fault, or a success its slowness.
    fn delay(&self, outcome: Outcome, started: Tick, now: Tick) -> Delay;

    /// Whether the body is sure to hold up nobody who joins its call.
    fn has_arrived(&self) -> bool;

    /// Whether the service is waiting for the body now.
    fn is_awaited(&self) -> bool;
}
