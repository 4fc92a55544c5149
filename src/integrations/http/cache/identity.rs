//! Whether two requests ask for the same answer.

use http::header::{COOKIE, FORWARDED};
use http::{HeaderMap, HeaderName, Uri};
use smallvec::SmallVec;

use super::query::{Head, Sharing, is_credential};

/// Enough for most requests, so that writing one takes a single allocation.
const USUAL_LENGTH: usize = 512;

/// Writes out every part of a request that an answer with this `vary` may depend on. Two requests may share that answer
/// only if these bytes are equal.
///
/// Each part is one line. No method, URL or header can contain a line break, so no part can pass for another.
pub(super) fn identity(head: Head<'_>, sharing: Sharing, vary: &[HeaderName]) -> Vec<u8> {
    let Head { method, uri, headers } = head;
    let mut text = Vec::with_capacity(USUAL_LENGTH);
    write_line(&mut text, method.as_str().as_bytes());
    write_uri(&mut text, uri);

    let mut relevant = SmallVec::<[_; 16]>::new();
    for (name, value) in headers {
        if vary.contains(name) || may_depend_on(name, headers, sharing) {
            relevant.push((name.as_str(), value));
        }
    }
    // The order of the headers does not matter. That of one header's lines does, and this sort is stable.
    relevant.sort_by_key(|(name, _)| (name.len(), *name));
    for (name, value) in relevant {
        write_line(&mut text, name.as_bytes());
        write_line(&mut text, value.as_bytes());
    }
    // No header has an empty name, so this ends the headers.
    write_line(&mut text, b"");
    forwarded(headers).for_each(|pair| write_line(&mut text, pair));
    text
}

fn write_line(text: &mut Vec<u8>, line: &[u8]) {
    text.extend_from_slice(line);
    text.push(b'\n');
}

/// The case of the host does not matter, but that of a user or a password does.
fn write_uri(text: &mut Vec<u8>, uri: &Uri) {
    write_line(text, uri.scheme_str().unwrap_or_default().as_bytes());
    write_line(text, uri.authority().map_or("", |authority| authority.as_str()).as_bytes());
    let host = text.iter_mut().rev().skip(1).take_while(|byte| !matches!(byte, b'@' | b'\n'));
    host.for_each(u8::make_ascii_lowercase);
    write_line(text, uri.path().as_bytes());
    text.extend(uri.query().map(|_| b'?'));
    write_line(text, uri.query().unwrap_or_default().as_bytes());
}

/// Whether an answer may depend on a header that its `Vary` does not name.
#[allow(clippy::match_same_arms, reason = "each arm has a reason of its own")]
fn may_depend_on(name: &HeaderName, headers: &HeaderMap, sharing: Sharing) -> bool {
    match name.as_str() {
        // These change an answer, and services do not list them in `Vary`.
        "host" | "content-type" | "grpc-accept-encoding" => true,
        "x-forwarded-host" | "x-forwarded-port" | "x-forwarded-prefix" | "x-forwarded-proto" => true,
        // An HTTP response has to list any other header.
        _ if sharing.follows_rfc_9111() => false,
        _ if sharing.assumes_public() => {
            name == COOKIE || headers.get_all(name).iter().any(|line| is_credential(name, line))
        }
        // gRPC and W3C Trace Context define these to differ from call to call, with no effect on the answer.
        "grpc-timeout" | "grpc-trace-bin" | "traceparent" | "tracestate" => false,
        _ => true,
    }
}

/// The parts of `Forwarded` that describe the URL. `for` and `by` differ from caller to caller, and are left out.
fn forwarded(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let pairs = headers.get_all(FORWARDED).into_iter().flat_map(|line| line.as_bytes().split(|at| b",;".contains(at)));
    let starts = |pair: &[u8], name: &[u8]| pair.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name));
    pairs.map(<[u8]>::trim_ascii).filter(move |pair| !starts(pair, b"for=") && !starts(pair, b"by="))
}
