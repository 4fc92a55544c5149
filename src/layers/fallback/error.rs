use std::fmt;

use tower::BoxError;

/// Why a fallback gave no answer. Any error converts into it, so `?` works in a fallback.
///
/// For that to hold, it is not itself a [`std::error::Error`].
#[derive(Debug)]
pub struct FallbackError(pub(super) Option<BoxError>);

impl FallbackError {
    /// Leaves the call as it was, with nothing counted as a failed fallback. Returning the cause does the same.
    #[must_use]
    pub fn decline() -> Self {
        Self(None)
    }
}

impl<E: Into<BoxError>> From<E> for FallbackError {
    fn from(error: E) -> Self {
        Self(Some(error.into()))
    }
}

/// What [`Error::fallback_error`](crate::Error::fallback_error) holds when the fallback was at its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FallbackRejected;

impl fmt::Display for FallbackRejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("too many fallbacks in flight")
    }
}

impl std::error::Error for FallbackRejected {}
