//! Rejects the calls of a key whose stack could not be built.
//!
//! There is no stack to return the error, and a stack may have any result type, since its outermost layer may be
//! another crate's. So the protocol's usual rejection is converted to that type at run time.

use futures_util::FutureExt;
use tower::BoxError;

use crate::command::Command;
use crate::error::Error;
use crate::protocol::{Plain, Role, Rules, cast};
use crate::settings::SettingsError;

pub trait Reject: Role {
    /// The protocol's rejection for `error`, or `None` if `Result<T, E>` cannot hold it.
    fn rejection<T: 'static, E: 'static>(rules: &Rules, error: Error) -> Option<Result<T, E>>;
}

impl Reject for Plain {
    fn rejection<T: 'static, E: 'static>(_: &Rules, error: Error) -> Option<Result<T, E>> {
        cast(error).or_else(|error| cast(BoxError::from(error))).ok().map(Err)
    }
}

/// Makes the answer to a call of this command, and counts the call.
#[cold]
pub(super) fn reject<P: Reject, T: 'static, E: 'static>(
    command: &Command<P>,
    cause: SettingsError,
) -> Option<Result<T, E>> {
    let error = command.state.rules.build_error(cause);
    let answer = P::rejection(&command.state.rules, error.clone())?;
    command.reject::<()>(error).now_or_never();
    Some(answer)
}
