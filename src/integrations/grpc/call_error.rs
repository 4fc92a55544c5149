use tonic::Status;
use tower::BoxError;

use crate::error::{CallError, ErrorKind, into_boxed};

/// The guard's error is answered as an [`Error`](crate::Error) is, and the future's own with `INTERNAL`. Neither sends
/// any of the error's text. The error itself is the status's source, which stays in the process.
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
