//! What the end of a body says of its call.

use std::error::Error as StdError;
use std::sync::LazyLock;
use std::{fmt, io, iter};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use tower::BoxError;

use crate::outcome::Outcome;

/// What a response's head has promised of its body.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// The command whose rules these are, or zero.
    pub(crate) judge: usize,
    /// Whether it has a `Content-Length`.
    pub(crate) is_sized: bool,
    /// The bytes still owed to `Content-Length`.
    pub(crate) owed: u64,
    #[cfg(feature = "tonic")]
    pub(crate) grpc: Option<crate::integrations::grpc::Trailers>,
}

impl Ending {
    #[inline]
    pub(crate) fn count(&mut self, frame: &Frame<Bytes>) {
        let Some(data) = frame.data_ref() else { return };
        self.owed = self.owed.saturating_sub(data.len() as u64);
        #[cfg(feature = "tonic")]
        if let Some(grpc) = &mut self.grpc {
            grpc.read(data);
        }
    }

    #[cfg_attr(not(feature = "tonic"), expect(unused_variables))]
    pub(super) fn at_end(&self, trailers: Option<&HeaderMap>) -> Outcome {
        #[cfg(feature = "tonic")]
        if let Some(grpc) = &self.grpc {
            return grpc.judge(trailers);
        }
        if self.owed == 0 { Outcome::Success } else { Outcome::Failure }
    }

    /// A layer further in may have cut the body, and something in between may have wrapped its error.
    pub(super) fn at_error(error: &(dyn StdError + 'static)) -> Outcome {
        let mut chain = iter::successors(Some(error), |&error| error.source());
        chain.find_map(|error| error.downcast_ref()).map_or(Outcome::Failure, |&BodyTimeout(outcome)| outcome)
    }

    /// The last frame of a body that has passed a limit.
    #[cfg_attr(not(feature = "tonic"), expect(clippy::unused_self))]
    pub(super) fn cut(&self, outcome: Outcome) -> Result<Frame<Bytes>, BoxError> {
        #[cfg(feature = "tonic")]
        if let Some(trailers) = self.grpc.as_ref().and_then(|grpc| grpc.of_overrun(outcome)) {
            return Ok(Frame::trailers(trailers));
        }
        Err(Box::new(BodyTimeout(outcome)))
    }
}

/// The error of an HTTP body that passed [`body_idle`](crate::TimeoutLayer::body_idle) or
/// [`body_total`](crate::TimeoutLayer::body_total), or that stalled on a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyTimeout(Outcome);

impl fmt::Display for BodyTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0 == Outcome::Timeout {
            "the body came too slowly; `TimeoutLayer::body_idle` and `body_total` set how long it may take"
        } else {
            "the body was read too slowly"
        })
    }
}

impl StdError for BodyTimeout {
    // reqwest's `is_timeout` looks for this among an error's sources.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        static TIMED_OUT: LazyLock<io::Error> = LazyLock::new(|| io::ErrorKind::TimedOut.into());
        Some(&*TIMED_OUT)
    }
}
