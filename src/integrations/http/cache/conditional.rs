//! Answers with 304 if the caller already has the stored page, as RFC 9111 asks of a cache.

use http::header::{
    CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, TRAILER,
};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::date;

pub(super) fn is_conditional(request: &HeaderMap) -> bool {
    request.contains_key(IF_NONE_MATCH) || request.contains_key(IF_MODIFIED_SINCE)
}

/// The entity tags in a line, without their quotes or `W/`. It splits at the quotes, because a tag may contain a comma.
fn tags(line: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    line.as_bytes().split(|byte| *byte == b'"').skip(1).step_by(2)
}

pub(super) fn is_not_modified(request: &HeaderMap, response: &Parts) -> bool {
    if !response.status.is_success() {
        return false;
    }
    if request.contains_key(IF_NONE_MATCH) {
        let etag = response.headers.get(ETAG);
        let matches = |line| etag.is_some_and(|etag| etag == line || tags(line).any(|tag| tags(etag).eq([tag])));
        return request.get_all(IF_NONE_MATCH).iter().any(|line| line == "*" || matches(line));
    }
    request.get(IF_MODIFIED_SINCE).and_then(date).is_some_and(|since| {
        let changed = response.headers.get(LAST_MODIFIED).or(response.headers.get(DATE));
        changed.and_then(date).is_some_and(|changed| changed <= since)
    })
}

pub(super) fn make_not_modified(head: &mut Parts) {
    head.status = StatusCode::NOT_MODIFIED;
    for name in [CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, TRAILER] {
        head.headers.remove(name);
    }
}
