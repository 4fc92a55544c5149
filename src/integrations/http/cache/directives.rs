//! The `Cache-Control` header of a request or a response.

use std::time::Duration;

use http::HeaderMap;
use http::header::{CACHE_CONTROL, PRAGMA};

/// The directives that matter to a shared cache. RFC 9111 defines them in section 5.2.
#[derive(Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a directive")]
pub(super) struct Directives {
    pub(super) no_store: bool,
    pub(super) no_cache: bool,
    pub(super) private: bool,
    pub(super) public: bool,
    /// `must-revalidate` or `proxy-revalidate`, which mean the same to a shared cache.
    pub(super) must_revalidate: bool,
    pub(super) max_age: Option<Duration>,
    pub(super) s_maxage: Option<Duration>,
    pub(super) min_fresh: Option<Duration>,
}

impl Directives {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let mut directives = Self::default();
        let mut lines = headers.get_all(CACHE_CONTROL).into_iter().peekable();
        if lines.peek().is_none() {
            let is_no_cache = |text: &[u8]| text.eq_ignore_ascii_case(b"no-cache");
            directives.no_cache =
                headers.get_all(PRAGMA).iter().any(|line| line.as_bytes().windows(8).any(is_no_cache));
        }
        for line in lines {
            // A line that is not text may hide any directive, so it counts as the strictest.
            line.to_str().unwrap_or("no-store").split(',').for_each(|directive| directives.add(directive));
        }
        directives
    }

    /// A number that is invalid counts as zero. If a directive comes twice, the first counts.
    fn add(&mut self, directive: &str) {
        let (name, argument) = directive.split_once('=').unwrap_or((directive, ""));
        let name = name.trim_ascii();
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let seconds = || Duration::from_secs(argument.trim_ascii().trim_matches('"').parse().unwrap_or(0));
        self.no_store |= is("no-store");
        self.no_cache |= is("no-cache");
        self.private |= is("private");
        self.public |= is("public");
        self.must_revalidate |= is("must-revalidate") || is("proxy-revalidate");
        self.max_age = self.max_age.or_else(|| is("max-age").then(seconds));
        self.s_maxage = self.s_maxage.or_else(|| is("s-maxage").then(seconds));
        self.min_fresh = self.min_fresh.or_else(|| is("min-fresh").then(seconds));
    }

    /// Whether a request with these directives accepts every response that is fresh.
    pub(super) fn accepts_any_fresh(&self) -> bool {
        !self.no_cache && self.max_age.is_none() && self.min_fresh.unwrap_or_default().is_zero()
    }
}
