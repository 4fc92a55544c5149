//! Answers a request that already has the page with 304, as RFC 9111 has a cache do.

use http::header::{
    CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, TRAILER,
};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};

pub(super) fn is_conditional(request: &HeaderMap) -> bool {
    request.contains_key(IF_NONE_MATCH) || request.contains_key(IF_MODIFIED_SINCE)
}

/// What stands between quotes, which leaves out the mark of a weak tag. A tag may hold a comma.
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
    let date = |value: Option<&HeaderValue>| httpdate::parse_http_date(value?.to_str().ok()?).ok();
    date(request.get(IF_MODIFIED_SINCE)).is_some_and(|since| {
        date(response.headers.get(LAST_MODIFIED).or(response.headers.get(DATE))).is_some_and(|changed| changed <= since)
    })
}

pub(super) fn make_not_modified(head: &mut Parts) {
    head.status = StatusCode::NOT_MODIFIED;
    for name in [CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, TRAILER] {
        head.headers.remove(name);
    }
}
