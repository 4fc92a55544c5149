//! What RFC 9111 lets a shared cache store, and for how long.

use std::time::{Duration, SystemTime};

use http::header::{CACHE_CONTROL, EXPIRES, PRAGMA};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_cache_semantics::{CacheOptions, CachePolicy};

use super::members;
use crate::runtime::clock;

/// The argument of a `Cache-Control` directive, which is empty if it has none.
fn directive<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    members(headers, CACHE_CONTROL).find_map(|member| {
        let (name, argument) = member.split_once('=').unwrap_or((member, ""));
        name.trim().eq_ignore_ascii_case(wanted).then(|| argument.trim().trim_matches('"'))
    })
}

fn has_any(headers: &HeaderMap, directives: &[&str]) -> bool {
    directives.iter().any(|name| directive(headers, name).is_some())
}

fn says_no_cache(headers: &HeaderMap) -> bool {
    has_any(headers, &["no-cache"])
        || (!headers.contains_key(CACHE_CONTROL)
            && members(headers, PRAGMA).any(|member| member.eq_ignore_ascii_case("no-cache")))
}

/// What a request's own directives ask for.
#[derive(Debug, Default)]
pub(super) struct Demands {
    max_age: Option<Duration>,
    min_fresh: Duration,
}

impl Demands {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        if !headers.contains_key(CACHE_CONTROL) && !headers.contains_key(PRAGMA) {
            return Self::default();
        }
        let seconds = |name| directive(headers, name)?.parse().ok().map(Duration::from_secs);
        Self {
            max_age: if says_no_cache(headers) { Some(Duration::ZERO) } else { seconds("max-age") },
            min_fresh: seconds("min-fresh").unwrap_or_default(),
        }
    }

    pub(super) fn forbids_storing(headers: &HeaderMap) -> bool {
        has_any(headers, &["no-store"])
    }

    /// Whether any fresh response will do.
    pub(super) fn is_lax(&self) -> bool {
        self.max_age.is_none() && self.min_fresh.is_zero()
    }
}

#[derive(Debug)]
pub(super) struct Freshness {
    /// How old the response was when it came.
    initial_age: Duration,
    /// For how long it is fresh from then.
    left: Duration,
    must_revalidate: bool,
    /// Whether the response says for how long it is fresh.
    pub(super) is_stated: bool,
    /// Whether it is meant for a shared cache, whatever cookies a request has.
    pub(super) is_public: bool,
}

impl Freshness {
    /// Where RFC 9111 does not apply, the layer's time to live decides alone.
    pub(super) const UNLIMITED: Self = Self {
        initial_age: Duration::ZERO,
        left: Duration::MAX,
        must_revalidate: false,
        is_stated: true,
        is_public: true,
    };

    /// `None` if the response may not be stored, or not be used again without asking the service.
    pub(super) fn of(head: &Parts, assume_public: bool) -> Option<Self> {
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers.clone());
        // Directives ignore case, but the library knows them in lower case only, and skips a line that is not text.
        // It also takes `proxy-revalidate` to forbid a fresh response, though that only concerns a stale one.
        for (_, line) in response.headers_mut().iter_mut().filter(|(name, _)| *name == CACHE_CONTROL) {
            *line = HeaderValue::try_from(
                line.to_str().ok()?.to_ascii_lowercase().replace("proxy-revalidate", "must-revalidate"),
            )
            .ok()?;
        }
        // The wall clock only places `Expires`. From here on, age is counted on tokio's.
        let now = SystemTime::now();
        let policy = CachePolicy::new_options(&Request::new(()), &response, now, CacheOptions::default());

        let headers = response.headers();
        let is_stated = headers.contains_key(EXPIRES) || has_any(headers, &["max-age", "s-maxage"]);
        let freshness = Self {
            initial_age: policy.age(now),
            left: if is_stated { policy.time_to_live(now) } else { Duration::MAX },
            must_revalidate: has_any(headers, &["must-revalidate", "s-maxage"]),
            is_stated,
            is_public: assume_public || has_any(headers, &["public", "s-maxage"]),
        };
        (policy.is_storable() && !says_no_cache(headers) && !freshness.left.is_zero()).then_some(freshness)
    }

    /// The nanoseconds for which it is fresh.
    pub(super) fn lifetime(&self) -> u64 {
        clock::nanos(self.left)
    }

    /// The response's age once it has been kept this long.
    pub(super) fn age(&self, kept: Duration) -> Duration {
        self.initial_age.saturating_add(kept)
    }

    /// `has_failed` says that the service has just failed, and that the layer accepts a stale answer.
    pub(super) fn allows(&self, demands: &Demands, kept: Duration, has_failed: bool) -> bool {
        let is_fresh = kept.saturating_add(demands.min_fresh) < self.left;
        demands.max_age.is_none_or(|max_age| self.age(kept) < max_age)
            && (is_fresh || (has_failed && !self.must_revalidate))
    }
}
