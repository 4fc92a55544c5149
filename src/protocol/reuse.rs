//! How a protocol's answers are copied for the caches.

use std::time::Duration;

use super::Judge;

/// Who may be handed a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Only calls made for the same incoming request.
    OneRequest,
    /// Any caller. `assume_public` is the user's word that an answer which does not say so is the same for all.
    Everyone { assume_public: bool },
}

/// What a request means for a cache.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// A copy that fits may answer it.
    Read,
    /// It goes to the service, and nothing is kept or shared.
    Bypass,
    /// It goes to the service, and outdates what is kept under its key.
    Write,
}

/// Whether the answer of a call in flight will do for another request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    No,
    /// Only the answer will tell.
    Unknown,
    Likely,
}

/// Whether others may have an answer.
#[derive(Debug)]
pub enum Copied<C> {
    /// The copy takes about `bytes` of memory, and by its own word is fresh for `lifetime` nanoseconds.
    Yes {
        copy: C,
        bytes: usize,
        lifetime: u64,
    },
    No,
    /// They might, but nothing says so. This is the advice for the log.
    Undeclared(&'static str),
}

#[diagnostic::on_unimplemented(
    message = "a cache on a `{Self}` command cannot copy the response in `{Answer}`",
    note = "a cached response must be `Clone + Send + Sync + 'static`: wrap it in an `Arc` if it is not"
)]
pub trait Reuse<Request, Answer>: Judge<Answer> {
    /// What, besides the user's key, decides whether a copy fits a request. Only a miss makes one.
    type Query: Clone + Send + Sync + 'static;
    type Copy: Send + Sync + 'static;

    #[inline]
    fn access(_request: &Request, _audience: Audience) -> Access {
        Access::Read
    }

    fn query(request: &Request, audience: Audience) -> Self::Query;

    /// Gives the answer back as good as it was, with a copy if others may have one.
    fn copy(
        answer: Answer,
        query: Self::Query,
        max_body: u64,
    ) -> impl Future<Output = (Answer, Copied<Self::Copy>)> + Send;

    /// An answer from a copy of this age, if it fits the request.
    fn hit(copy: &Self::Copy, request: &Request, age: Duration) -> Option<Answer>;

    /// The same for a request that has missed. `has_failed` says that the service has just failed it.
    fn reuse(copy: &Self::Copy, query: &Self::Query, age: Duration, has_failed: bool) -> Option<Answer>;

    /// Whether the answer to `first` will do for `query`. `earlier` is an old one under the same key.
    fn fit(_first: &Self::Query, _query: &Self::Query, _earlier: Option<&Self::Copy>) -> Fit {
        Fit::Likely
    }

    /// Whether the copy is for this query, however old, so that a new one takes its place.
    fn answers(_copy: &Self::Copy, _query: &Self::Query) -> bool {
        true
    }

    /// Whether an answer that is no failure outdates earlier ones, even if it is not kept itself.
    fn supersedes(_answer: &Answer) -> bool {
        true
    }
}
