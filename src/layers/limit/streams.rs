//! The bound on open streams, which hold no permit.

use crate::call::Call;
use crate::protocol::Extent;
use crate::settings::{Arg, Setting};

/// What the bound says to a call.
pub(super) enum Admission {
    /// There is room for its body, if it gets a permit.
    NeedsPermit,
    /// It is a stream from its start, and its head may be long in coming, so it takes no permit.
    Stream,
    Full,
}

/// Nobody knows before the head whether there will be a body, and by then the service has acted. So a call is
/// turned away at its start or not at all.
#[inline]
pub(super) fn admit(enabled: Setting, bound: Setting, max_streams: Arg, call: &Call) -> Admission {
    let command = call.command();
    let max = || {
        let max = command.tuning.get(bound, max_streams);
        if command.is(enabled) { max } else { u64::MAX }
    };
    match (call.extent(), command.streams.taken()) {
        (Extent::Stream, _) if call.open_stream(max()) => Admission::Stream,
        (Extent::Stream, _) => Admission::Full,
        (_, open) if open > 0 && open >= max() => Admission::Full,
        _ => Admission::NeedsPermit,
    }
}
