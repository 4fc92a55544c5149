//! Maps a gRPC status, in the head or in the trailers, to the call's outcome.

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

/// How the text of an `INTERNAL` status begins when tonic or prost cannot decode a message.
const MALFORMED: [&str; 6] = [
    "failed to decode Protobuf message",
    "protocol error: received message",
    "Error decompressing",
    "Unexpected EOF decoding stream",
    "Missing request message",
    "More than one request message",
];

/// tonic adds this to some of those texts if the undecodable message was a response. A handler may pass such a status
/// on.
const OF_A_RESPONSE: &str = "while receiving response";

/// Phrases that other gRPC implementations put in a `RESOURCE_EXHAUSTED` status when a message or metadata is too
/// large.
const TOO_LARGE: [&str; 4] =
    ["larger than max", "exceeds maximum size", "exceeds the maximum configured message size", "metadata size exceeds"];

/// The text of the `CANCELLED` status that tonic returns when it enforces a deadline itself.
const TONIC_EXPIRY: &str = "Timeout expired";

const SLOW_SERVICE: &str = "the%20stream%20came%20too%20slowly";
const SLOW_READER: &str = "the%20stream%20was%20read%20too%20slowly";

/// Finds a header by a linear search. A gRPC call has few headers, so this is faster than hashing a non-standard name.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    headers.iter().find_map(|(known, value)| (known == name).then_some(value))
}

pub(super) fn code(headers: &HeaderMap) -> Option<Code> {
    header(headers, &GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes()))
}

/// Formats the status's code and message for people to read.
pub(super) fn text(headers: &HeaderMap) -> Option<String> {
    // Pass only these two headers, because tonic would also decode the details and copy the metadata.
    let wanted =
        [GRPC_STATUS, GRPC_MESSAGE].into_iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone())));
    let status = tonic::Status::from_header_map(&wanted.collect())?;
    let colon = if status.message().is_empty() { "" } else { ": " };
    Some(format!("gRPC {:?}{colon}{}", status.code(), status.message()))
}

/// Returns the status's message, decoded only enough to match known texts. Some servers escape spaces, and some do not.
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
    /// Returns `None` unless the head shows that the call's status will come in the trailers.
    pub(super) fn awaited(rules: &Rules, status: StatusCode, headers: &HeaderMap, side: Side) -> Option<Self> {
        let suffix = headers.get(CONTENT_TYPE).and_then(|media| media.as_bytes().strip_prefix(b"application/grpc"));
        // A server may have plain HTTP routes beside its gRPC services.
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

    /// Returns the HTTP trailers if there are any, or else the gRPC-Web trailers found in the data.
    pub(super) fn or_web<'a>(&'a self, trailers: Option<&'a HeaderMap>) -> Option<&'a HeaderMap> {
        trailers.or_else(|| self.web.as_ref()?.trailers())
    }

    /// Returns the call's outcome. A stream that ends without a status was cut short, which is a failure.
    pub(crate) fn judge(&self, trailers: Option<&HeaderMap>) -> Outcome {
        let trailers = self.or_web(trailers);
        let Some((code, trailers)) = trailers.and_then(code).zip(trailers) else { return Outcome::Failure };
        let verdict = self.classifier.as_ref().and_then(|classify| classify(code, trailers));
        verdict.map_or_else(|| by_default(code, &message(trailers), self.side), Outcome::from)
    }

    /// Returns the trailers for a stream that exceeded a time limit. Their message tells outer layers who was too slow.
    /// Returns `None` for gRPC-Web, whose readers would not see HTTP trailers.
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
