use tonic::Status;
use tower::BoxError;

use crate::error::{CallError, ErrorKind, into_boxed};

/// Converts a guard's error in the same way as an [`Error`](crate::Error), and the future's own error to `INTERNAL`.
/// The error's text is never sent. The error is kept as the status's source, which does not leave the process.
impl<E: Into<BoxError> + 'static> From<CallError<E>> for Status {
    fn from(error: CallError<E>) -> Self {
        match error {
            CallError::Guard(error) => error.into(),
            CallError::Inner(error) => {
                let mut status = Self::internal(ErrorKind::Failure.to_string());
                status.set_source(into_boxed(error).into());
                status
            }
        }
    }
}
