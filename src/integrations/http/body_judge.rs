//! Decides a call's outcome from how its response body ends.

use std::error::Error as StdError;
use std::sync::LazyLock;
use std::{fmt, io, iter};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use tower::BoxError;

use crate::outcome::Outcome;

/// Checks a body against what the response's head promised.
#[derive(Clone, Debug, Default)]
pub struct BodyJudge {
    /// The address of the rules of the command that judges the body, or zero if no command does.
    pub(crate) rules_id: usize,
    /// Whether the response has a `Content-Length`.
    pub(crate) is_sized: bool,
    /// How many more bytes `Content-Length` promises.
    pub(crate) remaining: u64,
    #[cfg(feature = "tonic")]
    pub(crate) grpc: Option<crate::integrations::grpc::Trailers>,
}

impl BodyJudge {
    #[inline]
    pub(crate) fn count(&mut self, frame: &Frame<Bytes>) {
        let Some(data) = frame.data_ref() else { return };
        self.remaining = self.remaining.saturating_sub(data.len() as u64);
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
        if self.remaining == 0 { Outcome::Success } else { Outcome::Failure }
    }

    /// Returns the outcome of a body error. It searches the sources, because an inner layer may have timed the body
    /// out, and middleware may have wrapped that error.
    pub(super) fn at_error(error: &(dyn StdError + 'static)) -> Outcome {
        let mut chain = iter::successors(Some(error), |&error| error.source());
        chain.find_map(|error| error.downcast_ref()).map_or(Outcome::Failure, |&BodyTimeout(outcome)| outcome)
    }

    /// Returns the last frame, or the error, for a body that has exceeded a time limit.
    #[cfg_attr(not(feature = "tonic"), expect(clippy::unused_self))]
    pub(super) fn cut(&self, outcome: Outcome) -> Result<Frame<Bytes>, BoxError> {
        #[cfg(feature = "tonic")]
        if let Some(trailers) = self.grpc.as_ref().and_then(|grpc| grpc.of_overrun(outcome)) {
            return Ok(Frame::trailers(trailers));
        }
        Err(Box::new(BodyTimeout(outcome)))
    }
}

/// The error of an HTTP body that exceeded [`body_idle`](crate::TimeoutLayer::body_idle) or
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
