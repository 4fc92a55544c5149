//! A stored response, and the rules for which responses are stored.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AGE, CONNECTION, SET_COOKIE, VARY};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::directives::Directives;
use super::freshness::Freshness;
use super::identity::identity;
use super::query::{Head, Query, Sharing};
use super::{buffer, conditional, members, owned};
use crate::error::Error;
use crate::integrations::http::Body;
use crate::protocol::{Audience, Copied, cast};

const UNSTATED: &str = "it does not state its freshness, so it may be one user's own; send `Cache-Control: max-age=..`, \
                        or call `CacheLayer::assume_public`";
const NOT_PUBLIC: &str = "its request has a cookie, so it may be one user's own; send `Cache-Control: public`, or call \
                          `CacheLayer::assume_public`";

#[derive(Debug)]
pub struct Stored {
    sharing: Sharing,
    /// The [`identity`] of the request that this answered.
    identity: Box<[u8]>,
    /// The request headers that the answer says it depends on.
    vary: Vec<HeaderName>,
    freshness: Freshness,
    answer: Result<(Parts, Bytes, Option<HeaderMap>), Error>,
}

impl Stored {
    pub(super) fn vary(&self) -> &[HeaderName] {
        &self.vary
    }

    /// A request with a cookie may need a page of its own, so it gets this one only if this one is public.
    pub(super) fn is_shareable_with(&self, request: Head<'_>) -> bool {
        self.freshness.is_public || !request.has_cookie()
    }

    pub(super) fn is_for(&self, request: Head<'_>) -> bool {
        self.is_shareable_with(request) && *self.identity == identity(request, self.sharing, &self.vary)
    }

    pub(super) fn answer<E: 'static>(
        &self,
        request: Head<'_>,
        age: Duration,
        has_failed: bool,
    ) -> Option<Result<Response<Body>, E>> {
        if !self.is_for(request) || !self.freshness.allows(&Directives::of(request.headers), age, has_failed) {
            return None;
        }
        let (head, data, trailers) = match &self.answer {
            Ok(response) => response,
            Err(error) => return cast(error.clone()).ok().map(Err),
        };
        let mut head = head.clone();
        if self.sharing.follows_rfc_9111() {
            if let age @ 1.. = self.freshness.age(age).as_secs() {
                head.headers.insert(AGE, age.into());
            }
            if conditional::is_not_modified(request.headers, &head) {
                conditional::make_not_modified(&mut head);
                return Some(Ok(Response::from_parts(head, Body::empty())));
            }
        }
        Some(Ok(Response::from_parts(head, Body::buffered(data.clone(), trailers.clone()))))
    }

    fn into_copied(self) -> Copied<Self> {
        let response = self.answer.as_ref().map_or(0, |(head, data, trailers)| {
            owned::bytes(&head.headers) + data.len() + trailers.as_ref().map_or(0, owned::bytes)
        });
        // The entry's key usually repeats most of the identity.
        let bytes = size_of::<Self>() + 2 * self.identity.len() + response;
        Copied::Yes { bytes, lifetime: self.freshness.lifetime(), copy: self }
    }
}

pub(super) async fn copy<E: 'static>(
    answer: Result<Response<Body>, E>,
    query: Arc<Query>,
    max_body: u64,
) -> (Result<Response<Body>, E>, Copied<Stored>) {
    let (sharing, is_private) = (query.sharing, query.sharing.is_private());
    let store = |vary: Vec<_>, freshness, answer| {
        let identity = identity(query.head(), sharing, &vary).as_slice().into();
        Stored { sharing, identity, vary, freshness, answer }.into_copied()
    };
    let (head, mut body) = match answer {
        Ok(response) => response.into_parts(),
        Err(error) => {
            // An error may be caused by one caller's request, and may quote it. So only the request cache keeps one.
            let own = (&error as &dyn Any).downcast_ref::<Error>().filter(|_| is_private).cloned();
            return (Err(error), own.map_or(Copied::No, |own| store(Vec::new(), Freshness::UNLIMITED, Err(own))));
        }
    };
    let copied = match (freshness(sharing, &head), vary(&head)) {
        (Some(freshness), Some(_)) if !freshness.is_stated && !sharing.assumes_public() => Copied::Undeclared(UNSTATED),
        (Some(freshness), Some(_)) if !freshness.is_public && query.head().has_cookie() => {
            Copied::Undeclared(NOT_PUBLIC)
        }
        (Some(freshness), Some(vary)) => match buffer::read(&head.headers, &mut body, max_body).await {
            Some((data, trailers)) if !sharing.is_grpc || is_private || is_ok(&head, trailers.as_ref()) => {
                store(vary, freshness, Ok((head_to_keep(&head, sharing), data, trailers.as_ref().map(owned::headers))))
            }
            _ => Copied::No,
        },
        _ => Copied::No,
    };
    (Ok(Response::from_parts(head, body)), copied)
}

/// How long other callers may use this response. `None` if they may not.
fn freshness(sharing: Sharing, head: &Parts) -> Option<Freshness> {
    match sharing.audience {
        Audience::OneRequest => Some(Freshness::UNLIMITED),
        _ if head.headers.contains_key(SET_COOKIE) || head.extensions.get::<Error>().is_some() => None,
        _ if sharing.is_grpc => Some(Freshness::UNLIMITED),
        Audience::Everyone { assume_public } => Freshness::of(head, assume_public),
    }
}

fn is_ok(head: &Parts, trailers: Option<&HeaderMap>) -> bool {
    trailers.unwrap_or(&head.headers).get("grpc-status").is_some_and(|status| status == "0")
}

/// The headers that `Vary` names. `None` if it is `*` or invalid, since no request can then be known to match.
fn vary(head: &Parts) -> Option<Vec<HeaderName>> {
    members(&head.headers, VARY).map(|name| name.parse().ok().filter(|_| name != "*")).collect()
}

/// Copies the head. A shared cache leaves out what belongs to one connection, and the extensions, which may belong to
/// one caller.
fn head_to_keep(head: &Parts, sharing: Sharing) -> Parts {
    let (mut kept, ()) = Response::new(()).into_parts();
    (kept.status, kept.version) = (head.status, head.version);
    if sharing.is_private() {
        (kept.headers, kept.extensions) = (owned::headers(&head.headers), head.extensions.clone());
        return kept;
    }
    let is_hop_by_hop =
        |name| matches!(name, "connection" | "transfer-encoding" | "keep-alive" | "proxy-connection" | "upgrade");
    kept.headers = owned::headers(head.headers.iter().filter(|(name, _)| !is_hop_by_hop(name.as_str())));
    for name in members(&head.headers, CONNECTION) {
        kept.headers.remove(name);
    }
    if sharing.follows_rfc_9111() {
        // A hit then only has to replace this value, and does not grow its copy of the map.
        kept.headers.insert(AGE, HeaderValue::from_static("0"));
    }
    kept
}
