//! How a protocol's answers are copied for the caches.

use std::time::Duration;

use super::Judge;

/// Who may be handed a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Only calls made for the same incoming request.
    OneRequest,
    /// Any caller. With `assume_public`, the user promises that answers are the same for all callers, even unmarked
    /// ones.
    Everyone { assume_public: bool },
}

/// What a request means for a cache.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// A matching copy may answer the request.
    Read,
    /// The request goes to the service, and nothing is kept or shared.
    Bypass,
    /// The request goes to the service, and invalidates what is cached under its key.
    Write,
}

/// Whether the answer of a call in flight can also be used for another request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    No,
    /// This is not known until the answer arrives.
    Unknown,
    Likely,
}

/// Whether an answer may be reused for other calls.
#[derive(Debug)]
pub enum Copied<C> {
    /// The copy takes about `bytes` of memory, and says that it stays fresh for `lifetime` nanoseconds.
    Yes {
        copy: C,
        bytes: usize,
        lifetime: u64,
    },
    No,
    /// The answer does not say whether it may be shared. The text is the advice to log.
    Undeclared(&'static str),
}

#[diagnostic::on_unimplemented(
    message = "a cache on a `{Self}` command cannot copy the response in `{Answer}`",
    note = "a cached response must be `Clone + Send + Sync + 'static`: wrap it in an `Arc` if it is not"
)]
pub trait Reuse<Request, Answer>: Judge<Answer> {
    /// The parts of a request, besides the user's key, that decide whether a copy matches. It is made only on a miss.
    type Query: Clone + Send + Sync + 'static;
    type Copy: Send + Sync + 'static;

    #[inline]
    fn access(_request: &Request, _audience: Audience) -> Access {
        Access::Read
    }

    fn query(request: &Request, audience: Audience) -> Self::Query;

    /// Returns an equivalent answer, and a copy of it if the answer may be reused.
    fn copy(
        answer: Answer,
        query: Self::Query,
        max_body: u64,
    ) -> impl Future<Output = (Answer, Copied<Self::Copy>)> + Send;

    /// An answer from a copy of this age, if it fits the request.
    fn hit(copy: &Self::Copy, request: &Request, age: Duration) -> Option<Answer>;

    /// As `hit`, for a request that has already missed. `has_failed` means that the service has just failed it.
    fn reuse(copy: &Self::Copy, query: &Self::Query, age: Duration, has_failed: bool) -> Option<Answer>;

    /// Whether the answer to `first` can be used for `query`. `earlier` is an older answer under the same key.
    fn fit(_first: &Self::Query, _query: &Self::Query, _earlier: Option<&Self::Copy>) -> Fit {
        Fit::Likely
    }

    /// Whether the copy matches this query, whatever its age. If so, a new answer to the query replaces the copy.
    fn answers(_copy: &Self::Copy, _query: &Self::Query) -> bool {
        true
    }

    /// Whether an answer that is not a failure invalidates earlier answers, even if it is not cached itself.
    fn supersedes(_answer: &Answer) -> bool {
        true
    }
}
