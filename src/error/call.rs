use std::error::Error as StdError;
use std::fmt;

use super::Error;

/// The error of a guarded future. It is either the future's own error or that of a layer.
///
/// ```
/// # use tower_hystrix::CallError;
/// fn is_missing(error: &CallError<std::io::Error>) -> bool {
///     matches!(error, CallError::Inner(error) if error.kind() == std::io::ErrorKind::NotFound)
/// }
/// ```
///
/// A `CallError` prints as the error inside it, which is also its source. It implements [`std::error::Error`] if `E`
/// does. If `E` does not, as with `anyhow::Error`, use [`flatten`](Self::flatten) to get an `E`.
#[derive(Clone, Debug)]
pub enum CallError<E> {
    /// The future failed with this error, however the error was classified.
    Inner(E),
    /// A layer rejected the call, or the call timed out. The future may have run in part, or not at all.
    Guard(Error),
}

impl<E> CallError<E> {
    /// Converts either variant into an `E`, if `E` can also hold a layer's error.
    ///
    /// Such types are `anyhow::Error`, `BoxError`, `tonic::Status`, and the `CallError` of a nested call.
    pub fn flatten(self) -> E
    where
        E: From<Error>,
    {
        match self {
            Self::Inner(error) => error,
            Self::Guard(error) => error.into(),
        }
    }
}

impl<E: 'static> CallError<E> {
    /// Extracts the future's own error from the layers' error, if the call ended with the future's error.
    pub(crate) fn recover(mut error: Error) -> Self {
        error.take_original().map_or(Self::Guard(error), Self::Inner)
    }
}

impl<E> From<Error> for CallError<E> {
    fn from(error: Error) -> Self {
        Self::Guard(error)
    }
}

impl<E: StdError + 'static> StdError for CallError<E> {
    // This is not transparent, because an enclosing command's classifiers must find the inner error in the chain.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(match self {
            Self::Inner(error) => error,
            Self::Guard(error) => error,
        })
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inner(error) => error.fmt(f),
            Self::Guard(error) => error.fmt(f),
        }
    }
}
