use std::any::type_name;
use std::future;
use std::time::Duration;

use super::{Audience, Copied, FallbackFitsResponse, Fallible, Judge, Protocol, Receive, Reuse, Role, Rules};
use crate::error::{Error, ErrorKind};
use crate::outcome::{Outcome, Verdict};

/// The protocol of [`Registry::command`](crate::Registry::command): `Err` is a failure, and every layer
/// returns [`Error`].
///
/// An HTTP response is judged by its status, as on an HTTP client's command. This needs the feature `http`, or
/// `reqwest` for reqwest's responses. If the command cannot see the status, it logs one warning and counts each
/// response as a success. A verdict from [`classify_answers`](crate::Command::classify_answers) takes precedence over
/// all this.
#[derive(Clone, Copy, Debug)]
pub enum Plain {}

type AnswerClassifier<T> = Box<dyn Fn(&T) -> Option<Verdict> + Send + Sync>;

impl Plain {
    pub(crate) fn classify_answers<T: 'static>(
        rules: &Rules,
        classify: impl Fn(&T) -> Option<Verdict> + Send + Sync + 'static,
    ) {
        rules.answers.set::<T>(Box::new(classify) as AnswerClassifier<T>);
    }
}

/// This compares the type's name, because the body can be any type and the `http` feature may be off. Only a warning
/// depends on the result, which the compiler folds to a constant.
#[inline]
fn looks_like_http_response<T>() -> bool {
    let name = type_name::<T>();
    name.starts_with("http::response::Response<") || (name.starts_with("reqwest::") && name.ends_with("::Response"))
}

impl Role for Plain {}

impl<Request> Receive<Request> for Plain {}

impl<S: Fallible<Request>, Request> Protocol<S, Request> for Plain {
    type Response = S::Response;
    type Error = Error;

    #[inline]
    fn adopt(rules: &Rules, result: Result<S::Response, S::Error>) -> Result<S::Response, Error> {
        match result {
            Ok(response) => Ok(response),
            Err(error) => Err(rules.adopt_error(error, |_| ErrorKind::Failure)),
        }
    }
}

impl<T: 'static> Judge<Result<T, Error>> for Plain {
    #[inline]
    fn judge(rules: &Rules, answer: &Result<T, Error>) -> Outcome {
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => return error.kind().into(),
        };
        if let Some(verdict) = rules.answers.ask(|classify: &AnswerClassifier<T>| classify(answer)) {
            return verdict.into();
        }
        #[cfg(feature = "http")]
        if let Some(outcome) = crate::integrations::http::plain::judge_answer(answer) {
            return outcome;
        }
        if looks_like_http_response::<T>() {
            rules.warn_of_unseen_status(type_name::<T>());
        }
        Outcome::Success
    }

    #[inline]
    fn reject(_: &Rules, error: Error) -> Result<T, Error> {
        Err(error)
    }

    #[inline]
    fn cause(answer: &Result<T, Error>) -> Option<&Error> {
        answer.as_ref().err()
    }

    #[cfg(feature = "http")]
    fn status(answer: &Result<T, Error>) -> Option<String> {
        crate::integrations::http::plain::status(answer.as_ref().ok()?)
    }

    #[inline]
    fn error_mut(answer: &mut Result<T, Error>) -> Option<&mut Error> {
        answer.as_mut().err()
    }
}

impl<T> FallbackFitsResponse<T, T> for Plain {
    #[inline]
    fn substitute(answer: T) -> T {
        answer
    }
}

#[diagnostic::do_not_recommend]
impl<Request, T: Clone + Send + Sync + 'static> Reuse<Request, Result<T, Error>> for Plain {
    type Query = ();
    type Copy = Result<T, Error>;

    fn query(_: &Request, _: Audience) {}

    fn copy(answer: Self::Copy, (): (), _: u64) -> impl Future<Output = (Self::Copy, Copied<Self::Copy>)> + Send {
        let copy = answer.clone();
        let heap_bytes = copy.as_ref().map_or(0, |value| {
            let value: &dyn std::any::Any = value;
            value.downcast_ref().map(String::len).or_else(|| value.downcast_ref().map(Vec::<u8>::len)).unwrap_or(0)
        });
        future::ready((answer, Copied::Yes { copy, bytes: size_of::<Self::Copy>() + heap_bytes, lifetime: u64::MAX }))
    }

    #[inline]
    fn hit(copy: &Self::Copy, _: &Request, _: Duration) -> Option<Result<T, Error>> {
        Some(copy.clone())
    }

    fn reuse(copy: &Self::Copy, (): &(), _: Duration, _: bool) -> Option<Result<T, Error>> {
        Some(copy.clone())
    }
}
