//! What a request asks of a cache, and whether two requests ask the same.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, FORWARDED, HOST, IF_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, RANGE, UPGRADE};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};

use super::freshness::Demands;
use crate::protocol::{Asked, Audience};

/// Parts of a header's name that mark it as saying who asks, as in `cookie` or `x-api-key`.
const CREDENTIALS: [&str; 17] = [
    "account",
    "auth",
    "cert",
    "cookie",
    "credential",
    "email",
    "identity",
    "jwt",
    "key",
    "password",
    "principal",
    "secret",
    "session",
    "signature",
    "tenant",
    "token",
    "user",
];

/// Headers that every browser sends, and that only look like credentials.
const ANONYMOUS: [&str; 2] = ["user-agent", "sec-fetch-user"];

/// Headers that change an answer whether or not it has a `Vary` to say so.
const ALWAYS_VARY: [&str; 7] = [
    "host",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-forwarded-proto",
    "content-type",
    "grpc-accept-encoding",
];

#[derive(Clone, Debug)]
pub struct Question(Arc<Asking>);

#[derive(Debug)]
struct Asking {
    audience: Audience,
    is_grpc: bool,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    /// The names of the headers that say who asks.
    credentials: Vec<HeaderName>,
    demands: Demands,
}

/// The key for an HTTP cache: the request's host, path and query, as in `example.com/search?q=rust`.
///
/// It gives none for a gRPC call, whose answer depends on its message.
///
/// ```
/// # use std::time::Duration;
/// # use tower_hystrix::{CacheLayer, Registry, http};
/// # let pages = Registry::new().http_server("pages");
/// let cache = CacheLayer::new(&pages, Duration::from_secs(60), http::by_url::<http::Body>);
/// cache.invalidate(&"example.com/news".to_owned());
/// ```
pub fn by_url<B>(request: &Request<B>) -> Option<String> {
    let uri = whole_uri(request);
    let host = host(uri, request.headers()).unwrap_or_default();
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    (!is_grpc(request.headers())).then(|| host.to_ascii_lowercase() + path)
}

/// The host and port, without any user or password.
pub(crate) fn host<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> Option<&'a str> {
    uri.authority().map(Authority::as_str).or_else(|| headers.get(HOST)?.to_str().ok())?.rsplit('@').next()
}

/// A nested axum router sees only the end of the path, which other routers may share.
fn whole_uri<B>(request: &Request<B>) -> &Uri {
    // A proxy that has given the request a new authority means that one.
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(original)) = request.extensions().get()
        && original.authority() == request.uri().authority()
        && original.query() == request.uri().query()
        && (original.path().ends_with(request.uri().path()) || request.uri().path() == "/")
    {
        return original;
    }
    request.uri()
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|media| media.as_bytes().starts_with(b"application/grpc"))
}

fn is_credential((name, value): &(&HeaderName, &HeaderValue)) -> bool {
    let name = name.as_str();
    value.is_sensitive() || (!ANONYMOUS.contains(&name) && CREDENTIALS.iter().any(|part| name.contains(part)))
}

/// What `Forwarded` says of the URL. The rest of it differs from caller to caller.
fn forwarded(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let pairs = headers.get_all(FORWARDED).into_iter().flat_map(|line| line.as_bytes().split(|at| b",;".contains(at)));
    let starts = |pair: &[u8], name: &[u8]| pair.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name));
    pairs.map(<[u8]>::trim_ascii).filter(move |pair| !starts(pair, b"for=") && !starts(pair, b"by="))
}

impl Question {
    pub(super) fn of<B: http_body::Body>(request: &Request<B>, audience: Audience, speaks_grpc: bool) -> Asked<Self> {
        let (method, uri, headers) = (request.method(), whole_uri(request), request.headers());
        let is_grpc = speaks_grpc && is_grpc(headers);
        let credentials: Vec<_> = headers.iter().filter(is_credential).map(|(name, _)| name.clone()).collect();
        let mut demands = Demands::default();
        if !is_grpc {
            if !method.is_safe() {
                return Asked::Writes;
            }
            demands = Demands::of(headers);
            let is_whole_read = [Method::GET, Method::HEAD].contains(method)
                && request.body().is_end_stream()
                && ![RANGE, IF_RANGE, IF_MATCH, IF_UNMODIFIED_SINCE, UPGRADE]
                    .iter()
                    .any(|name| headers.contains_key(name));
            let is_personal = !credentials.is_empty() || uri.authority().is_some_and(|at| at.as_str().contains('@'));
            if !is_whole_read || demands.no_store || (is_personal && audience == Audience::Everyone) {
                return Asked::Bypasses;
            }
        }
        let (method, uri, headers) = (method.clone(), uri.clone(), headers.clone());
        Asked::Reads(Self(Arc::new(Asking { audience, is_grpc, method, uri, headers, credentials, demands })))
    }

    pub(super) fn audience(&self) -> Audience {
        self.0.audience
    }

    pub(super) fn is_grpc(&self) -> bool {
        self.0.is_grpc
    }

    pub(super) fn follows_rfc_9111(&self) -> bool {
        self.0.audience == Audience::Everyone && !self.0.is_grpc
    }

    pub(super) fn demands(&self) -> &Demands {
        &self.0.demands
    }

    /// Whether one answer fits both, if it depends on the headers in `vary`.
    pub(super) fn is_same(&self, other: &Self, vary: &[HeaderName]) -> bool {
        let (this, other) = (&*self.0, &*other.0);
        let named = vary.iter().chain(&this.credentials).chain(&other.credentials).map(HeaderName::as_str);
        // `Uri` compares authorities without regard to case, and a password is in there.
        let user = |uri: &Uri| uri.authority().and_then(|at| Some(at.as_str().rsplit_once('@')?.0.to_owned()));
        (this.is_grpc, &this.method, &this.uri) == (other.is_grpc, &other.method, &other.uri)
            && user(&this.uri) == user(&other.uri)
            && forwarded(&this.headers).eq(forwarded(&other.headers))
            && named.chain(ALWAYS_VARY).all(|name| this.headers.get_all(name) == other.headers.get_all(name))
    }
}
