//! How HTTP and gRPC answers are copied for the caches.

mod buffer;
mod freshness;
mod question;

use std::any::Any;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AGE, CONNECTION, IF_MODIFIED_SINCE, IF_NONE_MATCH, SET_COOKIE, VARY};
use http::response::Parts;
use http::{HeaderMap, HeaderName, Request, Response, StatusCode};

use self::freshness::Freshness;
use self::question::Question;
pub use self::question::by_url;
pub(crate) use self::question::host;
use super::{Body, Dialect, Speaks, cast};
use crate::error::Error;
use crate::protocol::{Asked, Audience, Judge, Reuse};

#[derive(Debug)]
pub struct Copy {
    question: Question,
    /// The request headers that the answer depends on.
    vary: Vec<HeaderName>,
    freshness: Freshness,
    answer: Result<(Parts, Bytes, Option<HeaderMap>), Error>,
}

impl<P, B, E> Reuse<Request<B>, Result<Response<Body>, E>> for P
where
    P: Speaks + Judge<Result<Response<Body>, E>>,
    B: http_body::Body,
    E: Send + 'static,
{
    type Question = Question;
    type Copy = Copy;

    fn ask(request: &Request<B>, audience: Audience) -> Asked<Question> {
        Question::of(request, audience, P::Dialect::IS_GRPC)
    }

    fn copy(
        answer: Result<Response<Body>, E>,
        question: Question,
        max_body: u64,
    ) -> impl Future<Output = (Result<Response<Body>, E>, Option<Copy>)> + Send {
        copy(answer, question, max_body)
    }

    fn reuse(copy: &Copy, question: &Question, age: Duration, on_error: bool) -> Option<Result<Response<Body>, E>> {
        if !copy.question.is_same(question, &copy.vary) || !copy.freshness.allows(question.demands(), age, on_error) {
            return None;
        }
        let (head, data, trailers) = match &copy.answer {
            Ok(response) => response,
            Err(error) => return cast(error.clone()).ok().map(Err),
        };
        let mut head = head.clone();
        if question.follows_rfc_9111() {
            head.headers.insert(AGE, copy.freshness.age(age).as_secs().into());
        }
        Some(Ok(Response::from_parts(head, Body::buffered(data.clone(), trailers.clone()))))
    }

    fn may_share(first: &Question, question: &Question, earlier: Option<&Copy>) -> bool {
        question.demands().is_lax() && first.is_same(question, earlier.map_or(&[], |copy| &copy.vary))
    }

    fn answers(copy: &Copy, question: &Question) -> bool {
        copy.question.is_same(question, &copy.vary)
    }
}

async fn copy<E: 'static>(
    answer: Result<Response<Body>, E>,
    question: Question,
    max_body: u64,
) -> (Result<Response<Body>, E>, Option<Copy>) {
    let is_private = question.audience() == Audience::OneRequest;
    let (head, mut body) = match answer {
        Ok(response) => response.into_parts(),
        Err(error) => {
            // An error may be down to one caller's request, and may quote it.
            let answer = (&error as &dyn Any).downcast_ref::<Error>().filter(|_| is_private).cloned().map(Err);
            let copy = answer.map(|answer| Copy { question, vary: Vec::new(), freshness: Freshness::UNSTATED, answer });
            return (Err(error), copy);
        }
    };
    let Some((freshness, vary)) = terms(&question, &head).zip(vary(&head)) else {
        return (Ok(Response::from_parts(head, body)), None);
    };
    let whole = buffer::read(&head.headers, &mut body, max_body).await;
    let whole = whole.filter(|(_, trailers)| !question.is_grpc() || is_private || is_ok(&head, trailers.as_ref()));
    let copy = whole.map(|(data, trailers)| {
        let head = if is_private { head.clone() } else { for_everyone(&head) };
        Copy { question, vary, freshness, answer: Ok((head, data, trailers)) }
    });
    (Ok(Response::from_parts(head, body)), copy)
}

/// For how long others may have this response, if at all.
fn terms(question: &Question, head: &Parts) -> Option<Freshness> {
    match question.audience() {
        Audience::OneRequest => Some(Freshness::UNSTATED),
        Audience::Everyone if head.headers.contains_key(SET_COOKIE) || head.extensions.get::<Error>().is_some() => None,
        Audience::Everyone if question.is_grpc() => Some(Freshness::UNSTATED),
        Audience::Everyone => Freshness::of(head),
    }
}

fn is_ok(head: &Parts, trailers: Option<&HeaderMap>) -> bool {
    trailers.unwrap_or(&head.headers).get("grpc-status").is_some_and(|status| status == "0")
}

/// The members of a header that is a list. Bytes that are not text come out as `*`.
fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().map(|line| line.to_str().unwrap_or("*"));
    lines.flat_map(|line| line.split(',')).map(str::trim).filter(|member| !member.is_empty())
}

/// `None` if the response depends on more than a request's headers can show.
fn vary(head: &Parts) -> Option<Vec<HeaderName>> {
    let named = members(&head.headers, VARY).map(|name| name.parse().ok().filter(|_| name != "*"));
    let conditions = (head.status == StatusCode::NOT_MODIFIED).then_some([IF_NONE_MATCH, IF_MODIFIED_SINCE]);
    named.chain(conditions.into_iter().flatten().map(Some)).collect()
}

/// The head without what belongs to one connection or one caller.
fn for_everyone(head: &Parts) -> Parts {
    let (mut kept, ()) = Response::new(()).into_parts();
    (kept.status, kept.version, kept.headers) = (head.status, head.version, head.headers.clone());
    let always = ["connection", "transfer-encoding", "keep-alive", "proxy-connection", "upgrade"];
    for name in members(&head.headers, CONNECTION).chain(always) {
        kept.headers.remove(name);
    }
    kept
}
