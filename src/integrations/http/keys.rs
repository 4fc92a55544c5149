//! Keys from HTTP requests: the host for a keyed layer, and a header's value for a rate limit.

use std::borrow::Cow;

use http::{HeaderValue, Request};

use super::{HttpClient, host};
use crate::command::Command;
use crate::command::registry::Registry;
use crate::layers::keyed::KeyedLayer;
use crate::layers::keyed::key::KeyOf;
use crate::layers::limit::rate_limit::Key;

impl From<&HeaderValue> for Key {
    #[inline]
    fn from(value: &HeaderValue) -> Self {
        value.as_bytes().into()
    }
}

impl From<HeaderValue> for Key {
    #[inline]
    fn from(value: HeaderValue) -> Self {
        (&value).into()
    }
}

/// The key of [`KeyedLayer::per_host`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ByHost;

impl<B> KeyOf<Request<B>> for ByHost {
    fn key<'a>(&self, request: &'a Request<B>) -> Option<Cow<'a, str>> {
        let host = host(request.uri(), request.headers())?;
        Some(if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            host.to_ascii_lowercase().into()
        } else {
            host.into()
        })
    }
}

impl<L> KeyedLayer<ByHost, L, HttpClient> {
    /// A stack for each host that a client calls, with keys such as `example.com` or `127.0.0.1:8080`.
    #[must_use]
    pub fn per_host(
        registry: &Registry,
        name: &str,
        stack: impl Fn(Command<HttpClient>, Option<&str>) -> L + Send + Sync + 'static,
    ) -> Self {
        Self::with(registry, name, ByHost, stack)
    }
}
