//! What a gRPC status says of a call, whether it comes in the head or in the trailers.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use tonic::Code;

use crate::integrations::http::Side;
use crate::outcome::{Outcome, Verdict};
use crate::protocol::Rules;

pub(super) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

pub(super) type Classifier = Arc<dyn Fn(Code, &HeaderMap) -> Option<Verdict> + Send + Sync>;

/// How tonic and prost begin the `INTERNAL` status of a request that they cannot read, as on the wire.
const MALFORMED: [&str; 6] = [
    "failed%20to%20decode%20Protobuf%20message",
    "protocol%20error:%20received%20message",
    "Error%20decompressing",
    "Unexpected%20EOF%20decoding%20stream",
    "Missing%20request%20message",
    "More%20than%20one%20request%20message",
];

/// tonic's message when it enforces a deadline itself, which it calls `CANCELLED`.
const TONIC_EXPIRY: &str = "Timeout%20expired";

const SLOW_SERVICE: &str = "the%20stream%20came%20too%20slowly";
const SLOW_READER: &str = "the%20stream%20was%20read%20too%20slowly";

pub(super) fn code(headers: &HeaderMap) -> Option<Code> {
    headers.get(GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes()))
}

/// `headers` are those that the code came in.
pub(super) fn by_default(code: Code, headers: &HeaderMap, side: Side) -> Outcome {
    let says =
        |start: &str| headers.get(GRPC_MESSAGE).is_some_and(|text| text.as_bytes().starts_with(start.as_bytes()));
    match code {
        Code::Ok => Outcome::Success,
        Code::Internal if side == Side::Server && MALFORMED.into_iter().any(says) => Outcome::BadRequest,
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Outcome::Failure,
        Code::ResourceExhausted if side == Side::Client => Outcome::Failure,
        Code::DeadlineExceeded if says(SLOW_READER) => Outcome::Cancelled,
        Code::DeadlineExceeded => Outcome::Timeout,
        Code::Cancelled if says(TONIC_EXPIRY) => Outcome::Timeout,
        Code::Cancelled
        | Code::InvalidArgument
        | Code::NotFound
        | Code::AlreadyExists
        | Code::PermissionDenied
        | Code::ResourceExhausted
        | Code::FailedPrecondition
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unimplemented
        | Code::Unauthenticated => Outcome::BadRequest,
    }
}

pub(super) fn by_classifier(rules: &Rules, code: Code, headers: &HeaderMap) -> Option<Outcome> {
    rules.answers.ask(|classify: &Classifier| classify(code, headers)).map(Outcome::from)
}

/// Judges the end of a gRPC body.
#[derive(Clone)]
pub(crate) struct Trailers {
    side: Side,
    classifier: Option<Classifier>,
}

impl Trailers {
    pub(super) fn new(rules: &Rules, side: Side) -> Self {
        Self { side, classifier: rules.answers.ask(|classify: &Classifier| Some(classify.clone())) }
    }

    /// A stream that ends with no status was cut short.
    pub(crate) fn judge(&self, trailers: Option<&HeaderMap>) -> Outcome {
        let Some((code, trailers)) = trailers.and_then(code).zip(trailers) else { return Outcome::Failure };
        let verdict = self.classifier.as_ref().and_then(|classify| classify(code, trailers));
        verdict.map_or_else(|| by_default(code, trailers, self.side), Outcome::from)
    }

    /// The trailers of a stream that passed a limit. They tell layers further out whose fault that was.
    pub(crate) fn of_overrun(outcome: Outcome) -> HeaderMap {
        let message = if outcome == Outcome::Timeout { SLOW_SERVICE } else { SLOW_READER };
        HeaderMap::from_iter([
            (GRPC_STATUS, HeaderValue::from(Code::DeadlineExceeded as i32)),
            (GRPC_MESSAGE, HeaderValue::from_static(message)),
        ])
    }
}

impl fmt::Debug for Trailers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trailers").field("side", &self.side).finish_non_exhaustive()
    }
}
