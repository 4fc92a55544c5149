//! What RFC 9111 lets a shared cache store, and for how long.

use std::time::{Duration, SystemTime};

use http::header::{CACHE_CONTROL, EXPIRES, PRAGMA};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_cache_semantics::{CacheOptions, CachePolicy};

use super::members;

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
    pub(super) no_store: bool,
    max_age: Option<Duration>,
    min_fresh: Duration,
}

impl Demands {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let seconds = |name| directive(headers, name)?.parse().ok().map(Duration::from_secs);
        Self {
            no_store: has_any(headers, &["no-store"]),
            max_age: if says_no_cache(headers) { Some(Duration::ZERO) } else { seconds("max-age") },
            min_fresh: seconds("min-fresh").unwrap_or_default(),
        }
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
}

impl Freshness {
    /// The response does not say, so the layer's time to live decides alone.
    pub(super) const UNSTATED: Self = Self { initial_age: Duration::ZERO, left: Duration::MAX, must_revalidate: false };

    /// `None` if the response may not be stored, or not be used again without asking the service.
    pub(super) fn of(head: &Parts) -> Option<Self> {
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers.clone());
        // Directives ignore case, but the library knows them in lower case only, and skips a line that is not text.
        for (_, line) in response.headers_mut().iter_mut().filter(|(name, _)| *name == CACHE_CONTROL) {
            *line = HeaderValue::try_from(line.to_str().ok()?.to_ascii_lowercase()).ok()?;
        }
        // The wall clock only places `Expires`. From here on, age is counted on tokio's.
        let now = SystemTime::now();
        let policy = CachePolicy::new_options(&Request::new(()), &response, now, CacheOptions::default());

        let headers = response.headers();
        let is_stated = headers.contains_key(EXPIRES) || has_any(headers, &["max-age", "s-maxage"]);
        let freshness = Self {
            initial_age: policy.age(now),
            left: if is_stated { policy.time_to_live(now) } else { Duration::MAX },
            must_revalidate: has_any(headers, &["must-revalidate", "proxy-revalidate", "s-maxage"]),
        };
        (policy.is_storable() && !says_no_cache(headers) && !freshness.left.is_zero()).then_some(freshness)
    }

    /// The response's age once it has been kept this long.
    pub(super) fn age(&self, kept: Duration) -> Duration {
        self.initial_age.saturating_add(kept)
    }

    /// `on_error` says that the service has just failed, and that the layer accepts a stale answer.
    pub(super) fn allows(&self, demands: &Demands, kept: Duration, on_error: bool) -> bool {
        let is_fresh = kept.saturating_add(demands.min_fresh) < self.left;
        demands.max_age.is_none_or(|max_age| self.age(kept) < max_age)
            && (is_fresh || (on_error && !self.must_revalidate))
    }
}
