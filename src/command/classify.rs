//! The classifiers of errors and of plain answers. Those of HTTP and gRPC are with their protocols.

use std::error::Error as StdError;

use super::Command;
use crate::outcome::Verdict;
use crate::protocol::Plain;

/// The first `E` among an error and its sources.
fn find<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(<dyn StdError>::downcast_ref)
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "they act on the shared state")]
impl<P> Command<P> {
    /// Classifies the service's errors of type `E`. See [Classifiers](Self#classifiers).
    ///
    /// The error may be anywhere in a chain of sources, or inside an `anyhow::Error`. By default an error is a failure.
    /// If five errors in a row have a type that no classifier takes, a plain command logs that type once.
    #[track_caller]
    pub fn classify_errors<E: StdError + 'static, V: Into<Option<Verdict>>>(
        self,
        classify: impl Fn(&E) -> V + Send + Sync + 'static,
    ) -> Self {
        if self.claim_closure::<E, _>("classify_errors", &classify) {
            self.state
                .rules
                .classify_errors::<E>(|error| find::<E>(error).is_some(), move |error| classify(find(error)?).into());
        }
        self
    }

    /// Classifies errors whose type cannot be named, such as boxed strings. See [Classifiers](Self#classifiers).
    #[track_caller]
    pub fn classify_dyn_errors<V: Into<Option<Verdict>>>(
        self,
        classify: impl Fn(&(dyn StdError + 'static)) -> V + Send + Sync + 'static,
    ) -> Self {
        if self.claim_closure::<dyn StdError, _>("classify_dyn_errors", &classify) {
            self.state.rules.classify_errors::<dyn StdError>(|_| true, move |error| classify(error).into());
        }
        self
    }
}

#[allow(clippy::return_self_not_must_use, clippy::must_use_candidate, reason = "it acts on the shared state")]
impl Command {
    /// Classifies the service's answers of type `T`, for a service that reports failure in an `Ok`. See
    /// [Classifiers](Self#classifiers).
    ///
    /// By default an answer is a success, and an HTTP response is judged by its status.
    #[track_caller]
    pub fn classify_answers<T: 'static, V: Into<Option<Verdict>>>(
        self,
        classify: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        if self.claim_closure::<T, _>("classify_answers", &classify) {
            Plain::classify_answers(&self.state.rules, move |answer| classify(answer).into());
        }
        self
    }
}
