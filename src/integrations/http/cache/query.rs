//! Whether a request may use a cache, and what is remembered of one that missed.

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};

use super::directives::Directives;
use super::key::{is_grpc, whole_uri};
use crate::protocol::{Access, Audience};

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

    /// A request with a cookie may come from a user whom the service knows.
    pub(super) fn has_cookie(self) -> bool {
        self.headers.contains_key(COOKIE)
    }
}

/// Whether a header proves who is asking, according to HTTP or to the code that marked it as sensitive.
pub(super) fn is_credential(name: &HeaderName, value: &HeaderValue) -> bool {
    match name.as_str() {
        "authorization" | "proxy-authorization" => true,
        name => value.is_sensitive() && name != "cookie",
    }
}

/// Whether a header asks for something other than the whole of the current page.
fn is_partial(name: &HeaderName) -> bool {
    matches!(name.as_str(), "range" | "if-range" | "if-match" | "if-unmodified-since" | "upgrade")
}

pub(super) fn access<B: http_body::Body>(request: &Request<B>, audience: Audience, speaks_grpc: bool) -> Access {
    let (method, headers) = (request.method(), request.headers());
    if speaks_grpc && is_grpc(headers) {
        return Access::Read;
    }
    if !method.is_safe() {
        return Access::Write;
    }
    let is_shared = audience != Audience::OneRequest;
    let has_user = || request.uri().authority().is_some_and(|authority| authority.as_str().contains('@'));
    let is_bypassed = !matches!(*method, Method::GET | Method::HEAD)
        || !request.body().is_end_stream()
        || headers.iter().any(|(name, value)| is_partial(name) || (is_shared && is_credential(name, value)))
        || (is_shared && has_user())
        || Directives::of(headers).no_store;
    if is_bypassed { Access::Bypass } else { Access::Read }
}

/// Who may share an answer, and whether it is gRPC's. Together they decide which rules apply.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sharing {
    pub(super) audience: Audience,
    pub(super) is_grpc: bool,
}

impl Sharing {
    pub(super) fn is_private(self) -> bool {
        self.audience == Audience::OneRequest
    }

    pub(super) fn follows_rfc_9111(self) -> bool {
        !self.is_private() && !self.is_grpc
    }

    pub(super) fn assumes_public(self) -> bool {
        self.audience == Audience::Everyone { assume_public: true }
    }
}

/// The head of a request that missed.
#[derive(Debug)]
pub struct Query {
    pub(super) sharing: Sharing,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
}

impl Query {
    pub(super) fn new(head: Head<'_>, audience: Audience, speaks_grpc: bool) -> Self {
        let Head { method, uri, headers } = head;
        let sharing = Sharing { audience, is_grpc: speaks_grpc && is_grpc(headers) };
        Self { sharing, method: method.clone(), uri: uri.clone(), headers: headers.clone() }
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head { method: &self.method, uri: &self.uri, headers: &self.headers }
    }
}
