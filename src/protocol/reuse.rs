//! How a protocol's answers are copied for the caches.

use std::time::Duration;

use super::Judge;

/// Who may be handed a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Only calls made for the same incoming request.
    OneRequest,
    /// Any caller.
    Everyone,
}

/// What a request means for a cache.
#[derive(Debug)]
pub enum Asked<Question> {
    /// A copy that fits this question may answer it.
    Reads(Question),
    /// It goes to the service, and nothing is kept or shared.
    Bypasses,
    /// It goes to the service, and outdates what is kept under its key.
    Writes,
}

#[diagnostic::on_unimplemented(
    message = "a cache on a `{Self}` command cannot copy the response in `{Answer}`",
    note = "a cached response must be `Clone + Send + Sync + 'static`: wrap it in an `Arc` if it is not"
)]
pub trait Reuse<Request, Answer>: Judge<Answer> {
    /// What, besides the user's key, decides whether a copy fits a request.
    type Question: Clone + Send + Sync + 'static;
    type Copy: Send + Sync + 'static;

    fn ask(request: &Request, audience: Audience) -> Asked<Self::Question>;

    /// Gives the answer back as good as it was, with a copy if others may have one.
    fn copy(
        answer: Answer,
        question: Self::Question,
        max_body: u64,
    ) -> impl Future<Output = (Answer, Option<Self::Copy>)> + Send;

    /// An answer from a copy of this age, if it fits. `on_error` says that the service has just failed.
    fn reuse(copy: &Self::Copy, question: &Self::Question, age: Duration, on_error: bool) -> Option<Answer>;

    /// Whether the answer to `first` is worth waiting for. `earlier` is an old one under the same key.
    fn may_share(_first: &Self::Question, _question: &Self::Question, _earlier: Option<&Self::Copy>) -> bool {
        true
    }

    /// Whether the copy is for this question, however old, so that a new one takes its place.
    fn answers(copy: &Self::Copy, question: &Self::Question) -> bool;
}
