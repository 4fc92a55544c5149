//! Copies that own their bytes. A parsed header or URL is a slice of its connection's buffer, and keeps that alive.

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

/// About what a header's place in a map takes.
const HEADER_OVERHEAD: usize = 128;

pub(super) fn headers<'a>(headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> HeaderMap {
    let copy = |(name, value): (&HeaderName, &HeaderValue)| {
        let mut copy = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
        copy.set_sensitive(value.is_sensitive());
        (name.clone(), copy)
    };
    headers.into_iter().map(copy).collect()
}

pub(super) fn uri(uri: &Uri) -> Uri {
    uri.to_string().parse().unwrap_or_else(|_| uri.clone())
}

pub(super) fn bytes(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len()).sum()
}
