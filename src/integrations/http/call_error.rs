use std::sync::Arc;

use axum::response::{IntoResponse, Response};

use super::status::rejection;
use crate::error::{CallError, ErrorKind};

/// The guard's error is answered as an [`Error`](crate::Error) is, and the future's own with a 500. Neither sends any
/// of the error's text. The future's error is among the response's extensions, as an `Arc<E>`.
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
