//! Asks a limit for a permit.

use crate::call::{Call, Permit};

/// The result of trying to get a permit.
pub(crate) enum TryAcquire {
    Granted(Permit),
    /// There is no room now, but the call could wait for a permit.
    Full,
    /// There is no room, and waiting would not help, because the call itself holds a permit from an outer layer.
    Refused,
}

impl TryAcquire {
    #[inline]
    pub(crate) fn new(limit: u64, call: &Call) -> Self {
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
