//! A stack for each of axum's routes.

use std::borrow::Cow;

use axum::extract::MatchedPath;
use http::Request;

use super::HttpServer;
use crate::command::Command;
use crate::command::registry::Registry;
use crate::layers::keyed::KeyedLayer;
use crate::layers::keyed::key::KeyOf;

/// The key of [`KeyedLayer::per_route`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByRoute;

impl<B> KeyOf<Request<B>> for ByRoute {
    fn key<'a>(&self, request: &'a Request<B>) -> Option<Cow<'a, str>> {
        Some(request.extensions().get::<MatchedPath>()?.as_str().into())
    }
}

/// The key of [`KeyedLayer::per_endpoint`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByEndpoint;

impl<B> KeyOf<Request<B>> for ByEndpoint {
    fn key<'a>(&self, request: &'a Request<B>) -> Option<Cow<'a, str>> {
        let method = match request.method().as_str() {
            // axum answers `HEAD` with the route's `GET` handler, so `HEAD` must not bypass that handler's limit.
            "HEAD" => "GET",
            known @ ("GET" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS" | "TRACE" | "CONNECT" | "QUERY") => known,
            // A caller can make up any number of methods, and a route that accepts any method would get a key for each.
            _ => "OTHER",
        };
        Some([method, " ", &ByRoute.key(request)?].concat().into())
    }
}

impl<L> KeyedLayer<ByRoute, L, HttpServer> {
    /// A stack for each of axum's routes, whatever the method, with keys such as `/users/{id}`.
    ///
    /// Mount it with `Router::layer` or `route_layer`. If it wraps a whole router, it runs before a route is matched,
    /// and so finds no key.
    #[must_use]
    pub fn per_route(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<HttpServer>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, ByRoute, stack)
    }
}

impl<L> KeyedLayer<ByEndpoint, L, HttpServer> {
    /// A stack for each method of each of axum's routes, with keys such as `GET /users/{id}`.
    ///
    /// `HEAD` counts as `GET`, and methods that HTTP does not define as `OTHER`. Mount it as you would
    /// [`per_route`](Self::per_route).
    #[must_use]
    pub fn per_endpoint(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<HttpServer>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, ByEndpoint, stack)
    }
}
