use std::fmt;

use tower::BoxError;

/// Why a fallback gave no answer. Any error converts into it, so `?` works in a fallback.
///
/// That conversion is possible only because this type does not implement [`std::error::Error`].
#[derive(Debug)]
pub struct FallbackError(pub(super) Option<BoxError>);

impl FallbackError {
    /// Declines to answer. The caller gets the original result, and no failed fallback is counted. Returning the cause
    /// as the error has the same effect.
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

/// The error in [`Error::fallback_error`](crate::Error::fallback_error) when too many fallbacks were already running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FallbackRejected;

impl fmt::Display for FallbackRejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("too many fallbacks in flight")
    }
}

impl std::error::Error for FallbackRejected {}
