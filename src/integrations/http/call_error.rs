use std::sync::Arc;

use axum::response::{IntoResponse, Response};

use super::status::rejection;
use crate::error::{CallError, ErrorKind};

/// Converts a guard's error in the same way as an [`Error`](crate::Error), and the future's own error to a 500. The
/// error's text is never sent. The future's error is stored in the response's extensions as an `Arc<E>`.
impl<E: Send + Sync + 'static> IntoResponse for CallError<E> {
    fn into_response(self) -> Response {
        match self {
            Self::Guard(error) => error.into_response(),
            Self::Inner(error) => {
                let mut response = rejection(ErrorKind::Failure, None);
                response.extensions_mut().insert(Arc::new(error));
                response.into_response()
            }
        }
    }
}
