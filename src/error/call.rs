use std::error::Error as StdError;
use std::fmt;

use super::Error;

/// The error of a guarded future: its own, or the guard's.
///
/// ```
/// # use tower_hystrix::CallError;
/// fn is_missing(error: &CallError<std::io::Error>) -> bool {
///     matches!(error, CallError::Inner(error) if error.kind() == std::io::ErrorKind::NotFound)
/// }
/// ```
///
/// It prints as the error inside, which is also its source. It is a [`std::error::Error`] if `E` is one. Where `E` is
/// not, as with `anyhow::Error`, [`flatten`](Self::flatten) gives an `E`.
#[derive(Clone, Debug)]
pub enum CallError<E> {
    /// The future failed with this error, whatever the classifiers made of it.
    Inner(E),
    /// A layer turned the call away or gave up on it. The future may have run in part, or not at all.
    Guard(Error),
}

impl<E> CallError<E> {
    /// The error as an `E`, for a type that can hold the guard's error too.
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
    /// Takes the future's own error out of the one that the layers returned, if that is what the call ended with.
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
    // Not the source's own source: an enclosing command's classifiers must find the error itself in the chain.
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
