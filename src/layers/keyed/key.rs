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
