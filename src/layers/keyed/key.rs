//! The ways to find a request's key.

use std::borrow::Cow;
use std::fmt;

pub trait KeyOf<Request> {
    fn key<'a>(&self, request: &'a Request) -> Option<Cow<'a, str>>;
}

/// The key of [`KeyedLayer::new`](super::KeyedLayer::new).
#[derive(Clone)]
pub struct ByClosure<F>(pub(super) F);

impl<F: Fn(&Request) -> Option<K>, K: fmt::Display, Request> KeyOf<Request> for ByClosure<F> {
    fn key<'a>(&self, request: &'a Request) -> Option<Cow<'a, str>> {
        Some((self.0)(request)?.to_string().into())
    }
}

impl<F> fmt::Debug for ByClosure<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByClosure").finish_non_exhaustive()
    }
}

/// The key of [`KeyedLayer::per_route`](super::KeyedLayer::per_route).
#[cfg(feature = "axum")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByRoute;

#[cfg(feature = "axum")]
impl<B> KeyOf<http::Request<B>> for ByRoute {
    fn key<'a>(&self, request: &'a http::Request<B>) -> Option<Cow<'a, str>> {
        Some(request.extensions().get::<axum::extract::MatchedPath>()?.as_str().into())
    }
}

/// The key of [`KeyedLayer::per_method`](super::KeyedLayer::per_method).
#[cfg(feature = "tonic")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByMethod;

#[cfg(feature = "tonic")]
impl<B> KeyOf<http::Request<B>> for ByMethod {
    fn key<'a>(&self, request: &'a http::Request<B>) -> Option<Cow<'a, str>> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
        };
        let key = request.uri().path().strip_prefix('/')?;
        let (service, method) = key.split_once('/')?;
        (is_name(service) && is_name(method)).then_some(key.into())
    }
}

/// The key of [`KeyedLayer::per_host`](super::KeyedLayer::per_host).
#[cfg(feature = "http")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByHost;

#[cfg(feature = "http")]
impl<B> KeyOf<http::Request<B>> for ByHost {
    fn key<'a>(&self, request: &'a http::Request<B>) -> Option<Cow<'a, str>> {
        let host = crate::integrations::http::host(request.uri(), request.headers())?;
        Some(if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            host.to_ascii_lowercase().into()
        } else {
            host.into()
        })
    }
}
