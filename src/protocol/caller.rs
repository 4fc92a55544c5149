//! Describes what a caller controls that can make a healthy service look unhealthy: its timeout and its upload.

use std::sync::Arc;

use crate::outcome::Outcome;
use crate::runtime::clock::Tick;

#[derive(Debug, Default)]
pub struct Caller {
    /// The timeout that a remote caller sent, in nanoseconds.
    pub(crate) timeout: Option<u64>,
    /// The request's body, if the caller is still sending it.
    pub(crate) upload: Option<Arc<dyn Upload>>,
}

/// Who delayed a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DelayedBy {
    #[default]
    Service,
    Caller,
    /// The request's body was still open, and it is not known whether the service was waiting for it.
    Unknown,
}

pub(crate) trait Upload: std::fmt::Debug + Send + Sync {
    /// Returns who is responsible for a call's fault or, if the call succeeded, for its latency.
    fn delay(&self, outcome: Outcome, started: Tick, now: Tick) -> DelayedBy;

    /// Returns whether the body has arrived far enough that it cannot delay other callers who share this call.
    fn has_arrived(&self) -> bool;

    /// Returns whether the service is waiting for the body now.
    fn is_awaited(&self) -> bool;
}
