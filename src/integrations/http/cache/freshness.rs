//! What RFC 9111 lets a shared cache store, and for how long.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{AGE, DATE, EXPIRES};
use http::response::Parts;

use super::directives::{Directives, seconds};
use super::{date, members};
use crate::runtime::clock;

#[derive(Debug)]
pub(super) struct Freshness {
    /// How old the response was when it arrived.
    initial_age: Duration,
    /// How long it stays fresh after it arrived.
    remaining: Duration,
    must_revalidate: bool,
    /// Whether the response says how long it stays fresh.
    pub(super) is_stated: bool,
    /// Whether it may be shared with requests that have cookies.
    pub(super) is_public: bool,
}

impl Freshness {
    /// For answers that RFC 9111 does not cover. Only the layer's time to live limits them.
    pub(super) const UNLIMITED: Self = Self {
        initial_age: Duration::ZERO,
        remaining: Duration::MAX,
        must_revalidate: false,
        is_stated: true,
        is_public: true,
    };

    /// `None` if the response may not be stored, or may not be used again without asking the service.
    pub(super) fn of(head: &Parts, assume_public: bool) -> Option<Self> {
        let directives = Directives::of(&head.headers);
        let lifetime = directives.s_maxage.or(directives.max_age).or_else(|| until_expiry(&head.headers));
        let is_storable = match head.status.as_u16() {
            // RFC 9110 makes these cacheable by default, in section 15.1. It also lists 206, which is not a whole page.
            200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501 => true,
            302 | 303 | 307 => lifetime.is_some() || directives.public,
            _ => false,
        };
        let initial_age = members(&head.headers, AGE).next().and_then(seconds).unwrap_or_default();
        let remaining = lifetime.map_or(Duration::MAX, |lifetime| lifetime.saturating_sub(initial_age));
        let is_forbidden = directives.no_store || directives.no_cache || directives.private;
        (is_storable && !is_forbidden && !remaining.is_zero()).then_some(Self {
            initial_age,
            remaining,
            must_revalidate: directives.must_revalidate || directives.s_maxage.is_some(),
            is_stated: lifetime.is_some(),
            is_public: assume_public || directives.public || directives.s_maxage.is_some(),
        })
    }

    /// How many nanoseconds it stays fresh.
    pub(super) fn lifetime(&self) -> u64 {
        clock::nanos(self.remaining)
    }

    /// The response's age once it has been stored for this long.
    pub(super) fn age(&self, stored_for: Duration) -> Duration {
        self.initial_age.saturating_add(stored_for)
    }

    /// Whether the response may answer a request with these directives. `has_failed` says that the service has just
    /// failed, and that the layer accepts a stale answer.
    pub(super) fn allows(&self, request: &Directives, stored_for: Duration, has_failed: bool) -> bool {
        let is_fresh = stored_for.saturating_add(request.min_fresh.unwrap_or_default()) < self.remaining;
        !request.no_cache
            && request.max_age.is_none_or(|max_age| self.age(stored_for) < max_age)
            && (is_fresh || (has_failed && !self.must_revalidate))
    }
}

/// The time from the response's `Date` to its `Expires`, if it has one. An invalid `Expires` is in the past.
///
/// This is the only use of the wall clock. Once a response is stored, its age is counted on tokio's clock.
fn until_expiry(headers: &HeaderMap) -> Option<Duration> {
    let expires = date(headers.get(EXPIRES)?);
    let sent = headers.get(DATE).and_then(date).unwrap_or_else(SystemTime::now);
    Some(expires.and_then(|expires| expires.duration_since(sent).ok()).unwrap_or_default())
}
