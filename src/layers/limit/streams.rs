//! Limits the number of open streams, which hold no permit.

use crate::call::Call;
use crate::protocol::Extent;
use crate::settings::{Arg, Setting};

/// The stream limit's decision on a call.
pub(super) enum Admission {
    /// There is room for the call's body. The call still needs a permit.
    NeedsPermit,
    /// The call is a declared stream. It takes no permit, because its head may take a long time to arrive.
    Stream,
    Full,
}

/// Checks the stream limit at the start of a call. Only the head shows whether there will be a body, but by then the
/// service has done the work, so it would be too late to reject the call.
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
