//! The URL of a request, as a cache's key.

use http::header::{CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderMap, Request, Uri};

/// The key for an HTTP cache: the request's host, path and query, as in `example.com/search?q=rust`.
///
/// It returns `None` for a gRPC call, whose answer depends on its message.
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
    (!is_grpc(request.headers())).then(|| {
        let mut key = [host, path].concat();
        key[..host.len()].make_ascii_lowercase();
        key
    })
}

/// The host and port, without any user or password.
pub(crate) fn host<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> Option<&'a str> {
    uri.authority().map(Authority::as_str).or_else(|| headers.get(HOST)?.to_str().ok())?.rsplit('@').next()
}

/// The URI as the caller sent it. A nested axum router sees only the end of the path, which other routers may share.
pub(super) fn whole_uri<B>(request: &Request<B>) -> &Uri {
    // If a proxy has rewritten the URI, the original no longer says what is being fetched.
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

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|media| media.as_bytes().starts_with(b"application/grpc"))
}
