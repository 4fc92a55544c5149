//! A response as a cache keeps it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AGE, CONNECTION, SET_COOKIE, VARY};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::freshness::{Demands, Freshness};
use super::query::{Head, Query};
use super::{buffer, conditional, members, owned};
use crate::error::Error;
use crate::integrations::http::{Body, cast};
use crate::protocol::{Audience, Copied};

const UNSTATED: &str = "it does not state its freshness, so it may be one user's own; send `Cache-Control: max-age=..`, \
                        or call `CacheLayer::assume_public`";
const NOT_PUBLIC: &str = "its request has a cookie, so it may be one user's own; send `Cache-Control: public`, or call \
                          `CacheLayer::assume_public`";

#[derive(Debug)]
pub struct Stored {
    query: Query,
    /// The request headers that the answer says it depends on.
    vary: Vec<HeaderName>,
    freshness: Freshness,
    answer: Result<(Parts, Bytes, Option<HeaderMap>), Error>,
}

impl Stored {
    pub(super) fn vary(&self) -> &[HeaderName] {
        &self.vary
    }

    /// A request with a cookie may be owed a page of its own, unless this one is public.
    pub(super) fn admits(&self, request: Head<'_>) -> bool {
        self.freshness.is_public || !request.has_cookie()
    }

    pub(super) fn is_for(&self, request: Head<'_>) -> bool {
        self.admits(request) && self.query.is_same(request, &self.vary)
    }

    pub(super) fn answer<E: 'static>(
        &self,
        request: Head<'_>,
        age: Duration,
        has_failed: bool,
    ) -> Option<Result<Response<Body>, E>> {
        if !self.is_for(request) || !self.freshness.allows(&Demands::of(request.headers), age, has_failed) {
            return None;
        }
        let (head, data, trailers) = match &self.answer {
            Ok(response) => response,
            Err(error) => return cast(error.clone()).ok().map(Err),
        };
        let mut head = head.clone();
        if self.query.follows_rfc_9111() {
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
        let bytes = size_of::<Self>() + self.query.bytes() + response;
        Copied::Yes { bytes, lifetime: self.freshness.lifetime(), copy: self }
    }
}

pub(super) async fn copy<E: 'static>(
    answer: Result<Response<Body>, E>,
    query: Arc<Query>,
    max_body: u64,
) -> (Result<Response<Body>, E>, Copied<Stored>) {
    let is_private = query.audience == Audience::OneRequest;
    let store =
        |vary: Vec<_>, freshness, answer| Stored { query: query.to_keep(&vary), vary, freshness, answer }.into_copied();
    let (head, mut body) = match answer {
        Ok(response) => response.into_parts(),
        Err(error) => {
            // An error may be down to one caller's request, and may quote it.
            let own = (&error as &dyn Any).downcast_ref::<Error>().filter(|_| is_private).cloned();
            return (Err(error), own.map_or(Copied::No, |own| store(Vec::new(), Freshness::UNLIMITED, Err(own))));
        }
    };
    let copied = match (freshness(&query, &head), vary(&head)) {
        (Some(freshness), Some(_)) if !freshness.is_stated && !query.assumes_public() => Copied::Undeclared(UNSTATED),
        (Some(freshness), Some(_)) if !freshness.is_public && query.head().has_cookie() => {
            Copied::Undeclared(NOT_PUBLIC)
        }
        (Some(freshness), Some(vary)) => match buffer::read(&head.headers, &mut body, max_body).await {
            Some((data, trailers)) if !query.is_grpc || is_private || is_ok(&head, trailers.as_ref()) => {
                store(vary, freshness, Ok((head_to_keep(&head, &query), data, trailers.as_ref().map(owned::headers))))
            }
            _ => Copied::No,
        },
        _ => Copied::No,
    };
    (Ok(Response::from_parts(head, body)), copied)
}

/// For how long others may have this response, if at all.
fn freshness(query: &Query, head: &Parts) -> Option<Freshness> {
    match query.audience {
        Audience::OneRequest => Some(Freshness::UNLIMITED),
        _ if head.headers.contains_key(SET_COOKIE) || head.extensions.get::<Error>().is_some() => None,
        _ if query.is_grpc => Some(Freshness::UNLIMITED),
        Audience::Everyone { assume_public } => Freshness::of(head, assume_public),
    }
}

fn is_ok(head: &Parts, trailers: Option<&HeaderMap>) -> bool {
    trailers.unwrap_or(&head.headers).get("grpc-status").is_some_and(|status| status == "0")
}

/// `None` if the response depends on more than a request's headers can show.
fn vary(head: &Parts) -> Option<Vec<HeaderName>> {
    members(&head.headers, VARY).map(|name| name.parse().ok().filter(|_| name != "*")).collect()
}

/// For other requests, the head goes without what belongs to one connection or one caller.
fn head_to_keep(head: &Parts, query: &Query) -> Parts {
    let (mut kept, ()) = Response::new(()).into_parts();
    (kept.status, kept.version, kept.headers) = (head.status, head.version, owned::headers(&head.headers));
    if query.audience == Audience::OneRequest {
        kept.extensions = head.extensions.clone();
        return kept;
    }
    let always = ["connection", "transfer-encoding", "keep-alive", "proxy-connection", "upgrade"];
    for name in members(&head.headers, CONNECTION).chain(always) {
        kept.headers.remove(name);
    }
    if query.follows_rfc_9111() {
        // A hit then has room for its age.
        kept.headers.insert(AGE, HeaderValue::from_static("0"));
    }
    kept
}
