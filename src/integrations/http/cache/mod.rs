//! How HTTP and gRPC answers are copied for the caches.

mod buffer;
mod conditional;
mod directives;
mod freshness;
mod identity;
mod key;
mod owned;
mod query;
mod stored;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};

use self::directives::Directives;
use self::identity::identity;
pub use self::key::by_url;
pub(crate) use self::key::host;
use self::query::{Head, Query};
use self::stored::Stored;
use super::{Body, Dialect, HasDialect};
use crate::layers::cache::shared::CacheLayer;
use crate::protocol::{Access, Audience, Copied, Fit, Judge, Reuse};

impl<F, K, P: HasDialect> CacheLayer<F, K, P> {
    /// Declares that a response is the same for every request with its key, unless the response says otherwise.
    ///
    /// An HTTP response is then stored even if it does not say how long it stays fresh, and is shared with requests
    /// that have cookies. A gRPC answer is shared between calls whose metadata differs. Requests with different
    /// credentials still never share an answer.
    #[must_use]
    pub fn assume_public(self) -> Self {
        self.with_audience(Audience::Everyone { assume_public: true })
    }
}

impl<P, B, E> Reuse<Request<B>, Result<Response<Body>, E>> for P
where
    P: HasDialect + Judge<Result<Response<Body>, E>>,
    B: http_body::Body,
    E: Send + 'static,
{
    type Query = Arc<Query>;
    type Copy = Stored;

    fn access(request: &Request<B>, audience: Audience) -> Access {
        query::access(request, audience, P::Dialect::IS_GRPC)
    }

    fn query(request: &Request<B>, audience: Audience) -> Arc<Query> {
        Arc::new(Query::new(Head::of(request), audience, P::Dialect::IS_GRPC))
    }

    fn copy(
        answer: Result<Response<Body>, E>,
        query: Arc<Query>,
        max_body: u64,
    ) -> impl Future<Output = (Result<Response<Body>, E>, Copied<Stored>)> + Send {
        stored::copy(answer, query, max_body)
    }

    fn hit(copy: &Stored, request: &Request<B>, age: Duration) -> Option<Result<Response<Body>, E>> {
        copy.answer(Head::of(request), age, false)
    }

    fn reuse(copy: &Stored, query: &Arc<Query>, age: Duration, has_failed: bool) -> Option<Result<Response<Body>, E>> {
        copy.answer(query.head(), age, has_failed)
    }

    fn fit(first: &Arc<Query>, query: &Arc<Query>, earlier: Option<&Stored>) -> Fit {
        let (sharing, first, head) = (first.sharing, first.head(), query.head());
        let vary = earlier.map_or(&[][..], Stored::vary);
        if identity(first, sharing, vary) != identity(head, sharing, vary)
            || !Directives::of(head.headers).accepts_any_fresh()
            || (sharing.follows_rfc_9111() && conditional::is_conditional(first.headers))
        {
            return Fit::No;
        }
        let was_shared =
            earlier.is_some_and(|earlier| earlier.is_shareable_with(head) && earlier.is_shareable_with(first));
        if was_shared || sharing.assumes_public() || !sharing.follows_rfc_9111() { Fit::Likely } else { Fit::Unknown }
    }

    fn answers(copy: &Stored, query: &Arc<Query>) -> bool {
        copy.is_for(query.head())
    }

    fn supersedes(answer: &Result<Response<Body>, E>) -> bool {
        // These statuses are about one caller's request, and say nothing of the page.
        answer.as_ref().is_ok_and(|response| !matches!(response.status().as_u16(), 304 | 400 | 408 | 429 | 431))
    }
}

fn date(value: &HeaderValue) -> Option<SystemTime> {
    httpdate::parse_http_date(value.to_str().ok()?).ok()
}

/// The members of a header that is a comma-separated list. A line that is not text counts as `*`.
fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().map(|line| line.to_str().unwrap_or("*"));
    lines.flat_map(|line| line.split(',')).map(str::trim_ascii).filter(|member| !member.is_empty())
}
