//! The `Cache-Control` header of a request or a response.

use std::num::IntErrorKind;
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
            // A malformed line, such as `private; max-age=0`, may hide any directive, so it counts as the strictest.
            if line.to_str().ok().and_then(|line| directives.add_line(line)).is_none() {
                directives.no_store = true;
            }
        }
        directives
    }

    /// `None` if the line is malformed.
    fn add_line(&mut self, mut line: &str) -> Option<()> {
        loop {
            let (name, rest) = split_word(line)?;
            let (argument, rest) = rest.strip_prefix('=').map_or(Some(("", rest)), split_word)?;
            self.add(name, argument);
            if rest.is_empty() {
                return Some(());
            }
            line = rest.strip_prefix(',')?;
        }
    }

    /// A number that is invalid counts as zero. If a directive comes twice, the first counts.
    fn add(&mut self, name: &str, argument: &str) {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let seconds = || seconds(argument).unwrap_or_default();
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

/// Splits off a token or the text of a quoted string, and drops the space around it. `None` if a quote is not closed.
fn split_word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let (token, rest) = text.split_at(text.find([',', '=', ';', '"', ' ', '\t']).unwrap_or(text.len()));
        return Some((token, rest.trim_ascii_start()));
    };
    let mut is_escaped = false;
    let end = quoted.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    })?;
    Some((&quoted[..end], quoted[end + 1..].trim_ascii_start()))
}

/// A number that is too large counts as the largest, as RFC 9111 asks in section 1.2.2.
pub(super) fn seconds(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(error) => (*error.kind() == IntErrorKind::PosOverflow).then_some(Duration::from_secs(u64::MAX)),
    }
}
