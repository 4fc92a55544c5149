//! What a caller can do to make a healthy service look sick.

use std::sync::Arc;

use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

#[derive(Debug, Default)]
pub struct Caller {
    /// The nanoseconds that a remote caller allows.
    pub(crate) patience: Option<u64>,
    /// The request's body, if the caller is still sending it.
    pub(crate) upload: Option<Arc<dyn Upload>>,
}

pub(crate) trait Upload: std::fmt::Debug + Send + Sync {
    /// Whether a call that ran between these times may owe its fault, or a success its slowness, to the
    /// request's body.
    fn excuses(&self, outcome: Outcome, started: Tick, now: Tick) -> bool;

    /// Whether the body is sure to hold up nobody who joins its call.
    fn has_arrived(&self) -> bool;

    /// Whether the service is waiting for the body now.
    fn is_awaited(&self) -> bool;
}
