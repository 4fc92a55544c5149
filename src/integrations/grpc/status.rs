//! What a gRPC status says of a call, whether it comes in the head or in the trailers.

use std::fmt;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tonic::Code;

use super::web::WebReader;
use crate::integrations::http::Side;
use crate::outcome::{Outcome, Verdict};
use crate::protocol::Rules;

pub(super) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

pub(super) type Classifier = Arc<dyn Fn(Code, &HeaderMap) -> Option<Verdict> + Send + Sync>;

/// How tonic and prost begin the `INTERNAL` status of a message that they cannot read.
const MALFORMED: [&str; 6] = [
    "failed to decode Protobuf message",
    "protocol error: received message",
    "Error decompressing",
    "Unexpected EOF decoding stream",
    "Missing request message",
    "More than one request message",
];

/// What tonic adds to some of those when the message was a response, which a handler may pass on.
const OF_A_RESPONSE: &str = "while receiving response";

/// What gRPC's other implementations say in the `RESOURCE_EXHAUSTED` of a message or metadata that is too large.
const TOO_LARGE: [&str; 4] =
    ["larger than max", "exceeds maximum size", "exceeds the maximum configured message size", "metadata size exceeds"];

/// tonic's message when it enforces a deadline itself, which it calls `CANCELLED`.
const TONIC_EXPIRY: &str = "Timeout expired";

const SLOW_SERVICE: &str = "the%20stream%20came%20too%20slowly";
const SLOW_READER: &str = "the%20stream%20was%20read%20too%20slowly";

/// A gRPC call has few headers, and comparing their names is quicker than hashing a name that HTTP does not know.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    headers.iter().find_map(|(known, value)| (known == name).then_some(value))
}

pub(super) fn code(headers: &HeaderMap) -> Option<Code> {
    header(headers, &GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes()))
}

/// The code and the message.
pub(super) fn text(headers: &HeaderMap) -> Option<String> {
    // Only these two, since tonic would also decode the details and copy the metadata.
    let wanted =
        [GRPC_STATUS, GRPC_MESSAGE].into_iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone())));
    let status = tonic::Status::from_header_map(&wanted.collect())?;
    let colon = if status.message().is_empty() { "" } else { ": " };
    Some(format!("gRPC {:?}{colon}{}", status.code(), status.message()))
}

/// Enough of the status's message to know it by. Some servers escape spaces, and some do not.
pub(super) fn message(headers: &HeaderMap) -> String {
    header(headers, &GRPC_MESSAGE)
        .map(|text| String::from_utf8_lossy(text.as_bytes()).replace("%20", " "))
        .unwrap_or_default()
}

pub(super) fn by_default(code: Code, message: &str, side: Side) -> Outcome {
    let says = |start: &str| message.starts_with(start);
    let is_malformed = || MALFORMED.into_iter().any(says) && !message.contains(OF_A_RESPONSE);
    let is_too_large = || TOO_LARGE.into_iter().any(|words| message.contains(words));
    match code {
        Code::Ok => Outcome::Success,
        Code::Internal if side == Side::Server && is_malformed() => Outcome::BadRequest,
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Outcome::Failure,
        Code::ResourceExhausted if side == Side::Client && !is_too_large() => Outcome::Failure,
        Code::DeadlineExceeded if says(&SLOW_READER.replace("%20", " ")) => Outcome::Cancelled,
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
    web: Option<Box<WebReader>>,
}

impl Trailers {
    /// `None` unless the head leaves the call's status to the trailers.
    pub(super) fn awaited(rules: &Rules, status: StatusCode, headers: &HeaderMap, side: Side) -> Option<Self> {
        let suffix = headers.get(CONTENT_TYPE).and_then(|media| media.as_bytes().strip_prefix(b"application/grpc"));
        // A server may have plain routes beside its services.
        let is_grpc = suffix.is_some() || side == Side::Client;
        (is_grpc && status == StatusCode::OK && code(headers).is_none()).then(|| {
            let web = suffix.and_then(|suffix| suffix.strip_prefix(b"-web"));
            Self {
                side,
                classifier: rules.answers.ask(|classify: &Classifier| Some(classify.clone())),
                web: web.map(|suffix| Box::new(WebReader::new(suffix.starts_with(b"-text")))),
            }
        })
    }

    #[inline]
    pub(crate) fn read(&mut self, data: &[u8]) {
        if let Some(web) = &mut self.web {
            web.read(data);
        }
    }

    /// HTTP's trailers, or else those that were in the data.
    pub(super) fn or_web<'a>(&'a self, trailers: Option<&'a HeaderMap>) -> Option<&'a HeaderMap> {
        trailers.or_else(|| self.web.as_ref()?.trailers())
    }

    /// A stream that ends with no status was cut short.
    pub(crate) fn judge(&self, trailers: Option<&HeaderMap>) -> Outcome {
        let trailers = self.or_web(trailers);
        let Some((code, trailers)) = trailers.and_then(code).zip(trailers) else { return Outcome::Failure };
        let verdict = self.classifier.as_ref().and_then(|classify| classify(code, trailers));
        verdict.map_or_else(|| by_default(code, &message(trailers), self.side), Outcome::from)
    }

    /// The trailers of a stream that passed a limit. They tell layers further out whose fault that was. A reader of
    /// gRPC-Web would not see them.
    pub(crate) fn of_overrun(&self, outcome: Outcome) -> Option<HeaderMap> {
        let message = if outcome == Outcome::Timeout { SLOW_SERVICE } else { SLOW_READER };
        self.web.is_none().then(|| {
            HeaderMap::from_iter([
                (GRPC_STATUS, HeaderValue::from(Code::DeadlineExceeded as i32)),
                (GRPC_MESSAGE, HeaderValue::from_static(message)),
            ])
        })
    }
}

impl fmt::Debug for Trailers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trailers").field("side", &self.side).finish_non_exhaustive()
    }
}
