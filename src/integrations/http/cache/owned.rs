//! Copies of headers that own their bytes. A parsed header is a slice of its connection's buffer, and keeps that alive.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

/// About how many bytes a header's slot in a map takes.
const HEADER_OVERHEAD: usize = 128;

/// The values of the copy share one allocation.
pub(super) fn headers<'a>(headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> HeaderMap {
    let headers: SmallVec<[_; 16]> = headers.into_iter().collect();
    let mut values = Vec::with_capacity(headers.iter().map(|(_, value)| value.len()).sum());
    for (_, value) in &headers {
        values.extend_from_slice(value.as_bytes());
    }
    // `with_capacity` panics near a map's largest size, which `append` can still reach.
    let (mut values, mut copies) =
        (Bytes::from(values), HeaderMap::try_with_capacity(headers.len()).unwrap_or_default());
    for (name, value) in headers {
        let mut copy = HeaderValue::from_maybe_shared(values.split_to(value.len())).unwrap_or_else(|_| value.clone());
        copy.set_sensitive(value.is_sensitive());
        copies.append(name, copy);
    }
    copies
}

/// About how much memory the headers take.
pub(super) fn bytes(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len()).sum()
}
