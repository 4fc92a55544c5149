//! Answers that do not come from the service: rejections, errors that a handler returns, and fallbacks.

use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};
use tonic::{Code, Status};

use super::Grpc;
use super::status::GRPC_STATUS;
use crate::error::{Error, ErrorKind, UseFallback};
use crate::integrations::http::{Body, Payload, Reply};

pub(crate) const PUSHBACK: &str = "grpc-retry-pushback-ms";

pub(super) fn status_for(error: &Error) -> Status {
    let code = match error.kind() {
        ErrorKind::Failure => Code::Internal,
        ErrorKind::BadRequest => error.downcast_ref().map_or(Code::InvalidArgument, Status::code),
        ErrorKind::Timeout => Code::DeadlineExceeded,
        ErrorKind::SemaphoreFull | ErrorKind::PoolFull | ErrorKind::RateLimited => Code::ResourceExhausted,
        ErrorKind::CircuitOpen | ErrorKind::FallbackRequested => Code::Unavailable,
    };
    let mut status = Status::new(code, error.kind().to_string());
    // Only a rate limit sends a pushback, because a client that is told to wait does not try another replica meanwhile.
    if let Some(wait) = error.retry_after().filter(|_| error.kind() == ErrorKind::RateLimited) {
        // The header is a signed 32-bit count.
        let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
        status.metadata_mut().insert(PUSHBACK, millis.into());
    }
    status
}

/// Converts an error to the status that a server sends for its kind. The error's text is never sent. The error is kept
/// as the status's source, which does not leave the process.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut status = status_for(&error);
        status.set_source(Arc::new(error));
        status
    }
}

/// Requests the method's fallback. If the method has none, the status is `UNAVAILABLE`.
impl From<UseFallback> for Status {
    fn from(request: UseFallback) -> Self {
        let mut status = Self::unavailable(ErrorKind::FallbackRequested.to_string());
        status.set_source(Arc::new(request));
        status
    }
}

impl Reply<Grpc> for Status {
    fn into_reply(self) -> Response<Body> {
        self.into_http()
    }
}

impl<B: Payload> Reply<Grpc> for Response<B> {
    fn into_reply(self) -> Response<Body> {
        self.map(Body::new)
    }
}

/// Builds a successful response for a fallback from one encoded message, such as the result of prost's `encode_to_vec`.
///
/// # Panics
///
/// Panics if the message is 4 GiB or more, which gRPC cannot frame.
#[must_use]
pub fn message(encoded: impl AsRef<[u8]>) -> Response<Body> {
    const UNCOMPRESSED: u8 = 0;
    let encoded = encoded.as_ref();
    let mut data = BytesMut::with_capacity(5 + encoded.len());
    data.put_u8(UNCOMPRESSED);
    data.put_u32(encoded.len().try_into().expect("a gRPC message is under 4 GiB"));
    data.put_slice(encoded);

    let trailers = HeaderMap::from_iter([(GRPC_STATUS, HeaderValue::from(Code::Ok as i32))]);
    let mut response = Response::new(Body::buffered(data.freeze(), Some(trailers)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
