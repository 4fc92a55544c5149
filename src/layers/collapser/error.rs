use std::fmt;

use crate::command::Command;
use crate::error::{Error, ErrorKind};

/// The source of a collapsed call's [`Error`] when no batch gave an answer for its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoAnswer {
    /// The batch service answered, but not for this key.
    Missing,
    /// [`RequestContext::end`](crate::RequestContext::end) was called before the batch was sent.
    ContextEnded,
    /// The batch's task was dropped, for example because its runtime shut down.
    BatchLost,
}

impl NoAnswer {
    /// Converts this through the command's classifiers, which can make a missing key a bad request.
    pub(super) fn into_error(self, command: &Command) -> Error {
        command.state.rules.adopt_error(self, |_| ErrorKind::Failure)
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "the batch's reply has no item for this key",
            Self::ContextEnded => "the request's context ended before the batch left",
            Self::BatchLost => "the batch's task ended without a reply",
        })
    }
}

impl std::error::Error for NoAnswer {}
