//! What a request asks of a cache, and whether two requests ask the same.

use http::header::{
    AUTHORIZATION, CONTENT_TYPE, COOKIE, FORWARDED, HOST, IF_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, PROXY_AUTHORIZATION,
    RANGE, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};

use super::freshness::Demands;
use super::key::{is_grpc, whole_uri};
use super::owned;
use crate::protocol::{Access, Audience};

/// Headers that change an answer whether or not it has a `Vary` to say so.
static ALWAYS_VARY: [HeaderName; 7] = [
    HOST,
    CONTENT_TYPE,
    HeaderName::from_static("x-forwarded-host"),
    HeaderName::from_static("x-forwarded-port"),
    HeaderName::from_static("x-forwarded-prefix"),
    HeaderName::from_static("x-forwarded-proto"),
    HeaderName::from_static("grpc-accept-encoding"),
];

/// Headers that gRPC and W3C Trace Context define to differ from call to call, with no bearing on the answer.
const PER_CALL: [&str; 4] = ["grpc-timeout", "grpc-trace-bin", "traceparent", "tracestate"];

/// Headers that ask for something other than the whole of what is there now.
static PARTIAL: [HeaderName; 5] = [RANGE, IF_RANGE, IF_MATCH, IF_UNMODIFIED_SINCE, UPGRADE];

/// A request's head, borrowed from the request itself or from a [`Query`].
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub(super) method: &'a Method,
    pub(super) uri: &'a Uri,
    pub(super) headers: &'a HeaderMap,
}

impl<'a> Head<'a> {
    pub(super) fn of<B>(request: &'a Request<B>) -> Self {
        Self { method: request.method(), uri: whole_uri(request), headers: request.headers() }
    }

    /// Whether it may come from a user that the service knows.
    pub(super) fn has_cookie(self) -> bool {
        self.headers.contains_key(COOKIE)
    }

    fn user(self) -> Option<&'a str> {
        Some(self.uri.authority()?.as_str().rsplit_once('@')?.0)
    }
}

/// Whether HTTP itself, or the code that made the request, says that a header proves who asks.
fn is_credential(name: &HeaderName, value: &HeaderValue) -> bool {
    name == AUTHORIZATION || name == PROXY_AUTHORIZATION || (value.is_sensitive() && name != COOKIE)
}

pub(super) fn access<B: http_body::Body>(request: &Request<B>, audience: Audience, speaks_grpc: bool) -> Access {
    let head = Head::of(request);
    if speaks_grpc && is_grpc(head.headers) {
        return Access::Read;
    }
    if !head.method.is_safe() {
        return Access::Write;
    }
    let is_shared = audience != Audience::OneRequest;
    let is_bypassed = !matches!(*head.method, Method::GET | Method::HEAD)
        || !request.body().is_end_stream()
        || head.headers.iter().any(|(name, value)| PARTIAL.contains(name) || (is_shared && is_credential(name, value)))
        || (is_shared && head.user().is_some())
        || Demands::forbids_storing(head.headers);
    if is_bypassed { Access::Bypass } else { Access::Read }
}

/// What `Forwarded` says of the URL. The rest of it differs from caller to caller.
fn forwarded(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let pairs = headers.get_all(FORWARDED).into_iter().flat_map(|line| line.as_bytes().split(|at| b",;".contains(at)));
    let starts = |pair: &[u8], name: &[u8]| pair.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name));
    pairs.map(<[u8]>::trim_ascii).filter(move |pair| !starts(pair, b"for=") && !starts(pair, b"by="))
}

/// The head of a request that missed.
#[derive(Debug)]
pub struct Query {
    pub(super) audience: Audience,
    pub(super) is_grpc: bool,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
}

impl Query {
    pub(super) fn new(head: Head<'_>, audience: Audience, speaks_grpc: bool) -> Self {
        let Head { method, uri, headers } = head;
        let is_grpc = speaks_grpc && is_grpc(headers);
        Self { audience, is_grpc, method: method.clone(), uri: uri.clone(), headers: headers.clone() }
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head { method: &self.method, uri: &self.uri, headers: &self.headers }
    }

    pub(super) fn follows_rfc_9111(&self) -> bool {
        self.audience != Audience::OneRequest && !self.is_grpc
    }

    pub(super) fn assumes_public(&self) -> bool {
        self.audience == Audience::Everyone { assume_public: true }
    }

    /// Whether the answer may depend on a header. Where no `Vary` has to say so, it may depend on any.
    fn depends_on(&self, name: &HeaderName, value: &HeaderValue, vary: &[HeaderName]) -> bool {
        match (self.follows_rfc_9111(), self.assumes_public()) {
            _ if ALWAYS_VARY.contains(name) || vary.contains(name) => true,
            (true, _) => false,
            (false, true) => is_credential(name, value) || name == COOKIE,
            (false, false) => !PER_CALL.contains(&name.as_str()),
        }
    }

    /// Whether an answer to this, which names `vary`, is also one to `other`.
    pub(super) fn is_same(&self, other: Head<'_>, vary: &[HeaderName]) -> bool {
        let this = self.head();
        let mut relevant =
            this.headers.iter().chain(other.headers).filter(|(name, value)| self.depends_on(name, value, vary));
        // `Uri` compares authorities without regard to case, and a password is in there.
        (this.method, this.uri, this.user()) == (other.method, other.uri, other.user())
            && relevant.all(|(name, _)| this.headers.get_all(name) == other.headers.get_all(name))
            && forwarded(this.headers).eq(forwarded(other.headers))
    }

    /// What [`is_same`](Self::is_same) needs of this, in memory of its own.
    pub(super) fn to_keep(&self, vary: &[HeaderName]) -> Self {
        let relevant =
            self.headers.iter().filter(|(name, value)| *name == FORWARDED || self.depends_on(name, value, vary));
        Self { method: self.method.clone(), uri: owned::uri(&self.uri), headers: owned::headers(relevant), ..*self }
    }

    pub(super) fn bytes(&self) -> usize {
        let uri = self.uri.authority().map_or(0, |at| at.as_str().len())
            + self.uri.path_and_query().map_or(0, |path| path.as_str().len());
        // The entry's key usually holds the URL once more.
        2 * uri + owned::bytes(&self.headers)
    }
}
