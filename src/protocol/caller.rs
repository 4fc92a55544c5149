//! What a caller can do to make a healthy service look sick.

use std::sync::Arc;

use crate::clock::Tick;

#[derive(Debug, Default)]
pub struct Caller {
    /// The nanoseconds that a remote caller allows.
    pub(crate) patience: Option<u64>,
    /// The request's body, if the caller is still sending it.
    pub(crate) upload: Option<Arc<dyn Upload>>,
}

pub(crate) trait Upload: std::fmt::Debug + Send + Sync {
    /// Whether a call that went wrong or was slow between these times may owe that to the request's body.
    fn is_to_blame(&self, started: Tick, now: Tick) -> bool;
}
